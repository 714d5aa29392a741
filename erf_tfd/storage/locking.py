"""Keep a second run out of a folder. A killed run's lock blocks nobody."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from uuid import uuid4

from filelock import FileLock, Timeout
from upath import UPath

from erf_tfd.errors import ErfTfdError, UsageError
from erf_tfd.storage.paths import STORAGE_ERRORS, is_local, list_folder, remove, writing

LOCK_FILE, LEASE_FOLDER = ".erf-tfd.lock", ".erf-tfd-lease"
RELEASED = b"released"
RENEWAL_SECONDS = 3.0
N_MISSED_RENEWALS = 7
"""After these, a lease is taken for a killed run's."""


@contextmanager
def lock_folder(folder: UPath) -> Iterator[Callable[[], None]]:
    """Hold the folder, or refuse. The function that it gives raises if the lock was lost since."""
    path = folder / (LOCK_FILE if is_local(folder) else LEASE_FOLDER)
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
    """A lock for a bucket: a numbered object that only one run can create, and that it rewrites.

    Others watch it for a change, so that no two machines' clocks need agree. The highest number
    counts, and taking or releasing the lock creates the next. No name is used twice, because a
    server may carry out a request long after it timed out, when the next run has the lock.
    """

    def __init__(self, folder: UPath) -> None:
        self._folder, self._owner, self._ended = folder, uuid4().hex.encode(), Event()
        self._number = 0
        self._renewing = Thread(target=self._renew, daemon=True)

    def acquire(self) -> None:
        last = max(self._numbers(), default=0)
        if (first := self._read(last)) not in (None, RELEASED):
            for _ in range(N_MISSED_RENEWALS):
                time.sleep(RENEWAL_SECONDS)
                if (newest := max(self._numbers(), default=last)) != last:
                    if self._read(last := newest) != RELEASED:
                        raise FileExistsError
                    break
                if self._read(last) not in (None, first):
                    raise FileExistsError
        self._create(last + 1, self._owner)
        if self._is_lost():
            raise FileExistsError
        self._remove_earlier()
        self._renewing.start()

    def confirm(self) -> None:
        with writing(self._folder):
            if self._is_lost():
                raise ErfTfdError(f"another run took over {self._folder.parent} while this stalled")

    def release(self) -> None:
        self._ended.set()
        self._renewing.join()
        with suppress(*STORAGE_ERRORS):
            if not self._is_lost():
                self._create(self._number + 1, RELEASED)
                self._remove_earlier()

    def _renew(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            with suppress(*STORAGE_ERRORS):
                if not self._is_lost():
                    self._write(self._owner + uuid4().bytes, "overwrite")

    def _is_lost(self) -> bool:
        """Look for another run's object. That this run's own is missing shows nothing."""
        if not (self._read(self._number) or self._owner).startswith(self._owner):
            return True
        return any(number > self._number for number in self._numbers())

    def _numbers(self) -> list[int]:
        return [int(path.name) for path in list_folder(self._folder, "*") if path.name.isdecimal()]

    def _read(self, number: int) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._folder.fs.cat_file(f"{self._folder.path}/{number}")
        return None

    def _create(self, number: int, content: bytes) -> None:
        self._number = number
        with suppress(FileExistsError):  # A request that was sent twice finds its own object.
            self._write(content, "create")

    def _write(self, content: bytes, mode: str) -> None:
        self._folder.fs.pipe_file(f"{self._folder.path}/{self._number}", content, mode=mode)

    def _remove_earlier(self) -> None:
        for number in self._numbers():
            if number < self._number:
                remove(self._folder / str(number))
