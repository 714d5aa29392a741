import pytest

from tests.flows.runs import write_model, write_videos


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def many(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("many"), range(24))


@pytest.fixture
def unbroken(flows, model, many, tmp_path_factory):
    """The folder of an ordinary run."""
    out = tmp_path_factory.getbasetemp() / "unbroken"
    if not out.exists():
        flows.score([many], out, model)
    return out
