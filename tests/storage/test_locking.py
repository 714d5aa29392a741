"""The lock on a disk, and the lease in a bucket, for which a file system in memory stands in."""

import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial
from types import SimpleNamespace

import pytest
from upath import UPath

from erf_tfd import ErfTfdError, UsageError
from erf_tfd.outputs.own_files import own_files
from erf_tfd.storage import locking


@pytest.fixture
def out(tmp_path):
    return UPath(f"memory://{tmp_path.name}")


@pytest.fixture
def waits(monkeypatch):
    """No lease is renewed, and a wait is only counted."""
    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 10**6)
    monkeypatch.setattr(locking, "time", SimpleNamespace(sleep=(waits := []).append))
    return waits


def test_a_locked_folder_is_refused_until_its_holder_is_killed(tmp_path):
    hold = "import filelock, sys; (x := filelock.FileLock(sys.argv[1])).acquire(); input('+')"
    arguments = [sys.executable, "-c", hold, tmp_path / locking.LOCK_FILE]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.read(1) == b"+"
        with pytest.raises(UsageError, match="another run"), locking.lock_folder(UPath(tmp_path)):
            pass
        holder.kill()
    with locking.lock_folder(UPath(tmp_path)):
        pass


@pytest.mark.parametrize("other_has_ended", [False, True])
def test_a_run_that_lost_its_lease_stops_and_leaves_the_others(out, waits, other_has_ended):
    with ExitStack() as other:
        with locking.lock_folder(out) as confirm:
            other.enter_context(locking.lock_folder(out))
            assert len(waits) == locking.N_MISSED_RENEWALS
            if other_has_ended:
                other.close()
            before = out.fs.cat(out.fs.find(out.path))
            with pytest.raises(ErfTfdError, match="took over"):
                confirm()
        assert out.fs.cat(out.fs.find(out.path)) == before


def test_an_earlier_runs_requests_may_arrive_late_and_twice(out, waits, monkeypatch):
    def record(method, *arguments, **options):
        requests.append(partial(method, *arguments, **options))
        requests[-1]()

    def repeat(request):
        with suppress(FileExistsError, FileNotFoundError):
            request()

    requests = []
    with monkeypatch.context() as patch:
        for name in ("pipe_file", "rm_file"):
            patch.setattr(out.fs, name, partial(record, getattr(out.fs, name)))
        with locking.lock_folder(out):
            requests.append(partial(requests[0], mode="overwrite"))  # A renewal.
    assert len(requests) > 2
    for request in requests:
        repeat(request)
        with locking.lock_folder(out) as confirm:
            repeat(request)
            confirm()
    assert not waits
    [left] = out.fs.find(out.path)
    assert own_files(out, None)(left)


def test_a_lease_that_the_server_cannot_find_is_not_lost(out, waits):
    with locking.lock_folder(out) as confirm:
        out.fs.rm(out.path, recursive=True)
        confirm()


def test_a_run_that_waits_follows_one_that_ends(out, waits, monkeypatch):
    with ExitStack() as first:
        first.enter_context(locking.lock_folder(out))
        monkeypatch.setattr(locking.time, "sleep", lambda _: waits.append(first.close()))
        with locking.lock_folder(out) as confirm:
            confirm()
    assert len(waits) == 1
