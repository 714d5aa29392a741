"""A run whose worker processes leave their computing to the flow's process, as on a GPU."""

import sys

import pytest

from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.runtime.gpu_owner import OWNERS, GpuOwner
from tests.flows.runs import assert_same_results


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
def test_a_shared_owner_gives_an_ordinary_runs_results(
    flows, model, many, unbroken, tmp_path, monkeypatch
):
    monkeypatch.setitem(OWNERS, "cpu", owner := GpuOwner())
    monkeypatch.setattr(Encoder, "device_type", "cuda")
    monkeypatch.setattr("erf_tfd.tasks.runners.MOST_THREADS", 0)
    monkeypatch.setattr("erf_tfd.tasks.runners.FEWEST_VIDEOS_A_PROCESS", 24)
    flows.score([many], tmp_path, model)
    assert_same_results(tmp_path, unbroken)
    assert [sum(sizes.elements()) for sizes in owner.batch_sizes.values()] == [24, 24]
