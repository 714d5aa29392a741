"""Keep a second run out of a folder. A killed run's lock blocks nobody."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from uuid import uuid4

from filelock import FileLock, Timeout
from upath import UPath

from erf_tfd.errors import ErfTfdError, UsageError
from erf_tfd.storage.paths import STORAGE_ERRORS, is_local, remove, writing

LOCK_FILE = ".erf-tfd.lock"
RENEWAL_SECONDS = 3.0
N_MISSED_RENEWALS = 7
"""After these, a lease is taken for a killed run's."""


@contextmanager
def lock_folder(folder: UPath) -> Iterator[Callable[[], None]]:
    """Hold the folder, or refuse. The function that it gives raises if the lock was lost since."""
    path = folder / LOCK_FILE
    lock = FileLock(str(path), blocking=False) if is_local(folder) else _Lease(path)
    with writing(path):
        try:
            lock.acquire()
        except (Timeout, FileExistsError) as error:
            raise UsageError(
                f"another run is writing to {folder}: wait for it to end, or name another folder"
            ) from error
    try:
        yield lock.confirm if isinstance(lock, _Lease) else lambda: None
    finally:
        lock.release()


class _Lease:
    """A lock for a bucket: an object that only one run can create, and that it rewrites.

    Others watch it for a change, so that no two machines' clocks need agree.
    """

    def __init__(self, path: UPath) -> None:
        self._path, self._owner, self._ended = path, uuid4().hex.encode(), Event()
        self._renewing = Thread(target=self._renew, daemon=True)

    def acquire(self) -> None:
        first = self._read()
        for _ in range(N_MISSED_RENEWALS if first is not None else 0):
            time.sleep(RENEWAL_SECONDS)
            if (now := self._read()) is None:
                break
            if now != first:
                raise FileExistsError
        else:
            if first is not None:
                remove(self._path)
        with suppress(FileExistsError):  # A request that was sent twice finds its own object.
            self._write("create")
        if not self._is_held():
            raise FileExistsError
        self._renewing.start()

    def confirm(self) -> None:
        with writing(self._path):
            if not self._is_held():
                raise ErfTfdError(f"another run took over {self._path.parent} while this stalled")

    def release(self) -> None:
        self._ended.set()
        self._renewing.join()
        with suppress(*STORAGE_ERRORS):
            if self._is_held():
                remove(self._path)

    def _renew(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            with suppress(*STORAGE_ERRORS):
                if self._is_held():
                    self._write("overwrite")

    def _is_held(self) -> bool:
        return (self._read() or b"").startswith(self._owner)

    def _read(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._path.fs.cat_file(self._path.path)
        return None

    def _write(self, mode: str) -> None:
        self._path.fs.pipe_file(self._path.path, self._owner + uuid4().bytes, mode=mode)
