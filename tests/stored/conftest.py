import shutil

import pytest
from upath import UPath

from tests.stored.version_1 import STORED, put_in_place


@pytest.fixture
def stored(tmp_path):
    """A copy of the first release's `model`, `cache` and `run`."""
    put_in_place()
    return UPath(shutil.copytree(STORED, tmp_path / "stored"))
