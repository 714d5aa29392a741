import pytest


@pytest.fixture(scope="package")
def flows(isolated_services):
    """The flows, with one Prefect server on 127.0.0.1 for all of these tests."""
    from erf_tfd import flows  # isort: skip
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=180):
        yield flows
