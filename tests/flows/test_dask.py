import os
import signal
import subprocess
from contextlib import ExitStack

import pytest
from distributed import Client

from erf_tfd import UsageError
from tests.commands import command
from tests.flows.runs import assert_previews, assert_same_results, read_run
from tests.servers import free_port, running

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
COUNT_LOADS = "__import__('erf_tfd.tasks.worker', fromlist='*').load_once.cache_info().misses"
DIE_IN_THE_FIRST_SHARD = """
import os, signal
from erf_tfd.outputs.journal import Journal
Journal.add = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_cluster_that_loses_a_worker_gives_a_local_runs_results(
    flows, model, many, unbroken, tmp_path
):
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    quiet = {
        "stderr": subprocess.DEVNULL,
        "cwd": tmp_path,
        "env": os.environ | {"OMP_NUM_THREADS": "1"},
    }
    start_worker = command("worker", address, *LOCAL, "--nthreads=1", "--no-nanny", program="dask")
    with ExitStack() as stack:
        stack.enter_context(
            running(command("scheduler", "--port", port, *LOCAL, program="dask"), **quiet)
        )
        doomed, _ = (stack.enter_context(running(start_worker, **quiet)) for _ in range(2))
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        [name] = [name for name, pid in client.run(os.getpid).items() if pid == doomed.pid]

        out = tmp_path / "out"
        scoring = command("score", many, "--out", out, "--model", model, "--dask", address)
        client.run(exec, DIE_IN_THE_FIRST_SHARD, {}, workers=[name])
        with running(scoring) as process:
            assert process.wait(300) == 0
        assert doomed.poll() == -signal.SIGKILL
        assert list(client.run(eval, COUNT_LOADS).values()) == [1]
    assert read_run(out)["device"] == "dask"
    assert_same_results(out, unbroken)
    assert_previews(out)


def test_a_wrong_address_is_named(flows, model, many, tmp_path):
    with pytest.raises(UsageError, match="no Dask scheduler answers at nonsense://"):
        flows.score([many], tmp_path, model, dask="nonsense://127.0.0.1:1")
