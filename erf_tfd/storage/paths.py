"""Paths that may be local or remote, and writes that are never seen half done."""

import fnmatch
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from botocore.exceptions import BotoCoreError
from upath import UPath

from erf_tfd.errors import ErfTfdError, UsageError, reason

Location = str | Path | UPath
"""A local path, or a URL such as `s3://bucket/key`."""
STORAGE_ERRORS = (OSError, BotoCoreError)
N_READERS = 16
"""Threads for reading many small files, where a bucket's delay is most of the time."""
RANDOM_NAME = "[0-9a-f]" * 32
"""As a pattern."""


class Stamp(NamedTuple):
    """A file's size and version, which change when the file does."""

    n_bytes: int
    version: str
    """Its modification time, or its ETag."""
    changed: str = ""
    """Its inode's change time, which `cp -p` and `rsync -t` cannot set back."""


def locate(location: Location) -> UPath:
    """Make a location absolute. A link keeps its own name, which is the one that users know."""
    if (shown := without_credentials(str(location))) != str(location):
        raise UsageError(
            f"{shown} has a credential in it, which would be stored with the results: use the "
            "standard AWS settings instead"
        )
    try:
        path = UPath(location)
    except (ValueError, ImportError) as error:
        raise UsageError(f"{location} is not a path or a URL that can be read: {error}") from error
    if is_local(path):
        return UPath(os.path.abspath(os.path.expanduser(str(path))))  # noqa: PTH100, PTH111
    return UPath(path, **_s3_options() | dict(path.storage_options)) if is_s3(path) else path


def _s3_options() -> dict[str, Any]:
    # botocore retries passing errors only. Eight attempts span about a minute: a restart. Its
    # "standard" mode shares 35 retries among all readers, who would spend them within a second.
    attempts = int(os.environ.get("AWS_MAX_ATTEMPTS", 8))
    if (mode := os.environ.get("AWS_RETRY_MODE", "legacy")) == "legacy":
        attempts = min(attempts, 10)  # Its waits double without end: twenty would take days.
    retries = {"mode": mode, "total_max_attempts": attempts}
    return {
        "use_listings_cache": False,  # It would hide new objects from a long-lived process.
        "default_cache_type": "none",  # Reading ahead would fetch a whole shard for one row.
        "config_kwargs": {"retries": retries, "max_pool_connections": 2 * N_READERS},
    }


def without_credentials(location: str) -> str:
    """Blank a URL's user and password, and a web address's query, where signatures go."""
    if location.lower().startswith(("http://", "https://")):
        return re.sub(r"\?.*", "?***", re.sub(r"://[^/]*@", "://***@", location))
    # An AWS secret may have slashes in it, and a bucket's name has no colon.
    return re.sub(r"://(?:[^/@]*|[^/@:]+:[^@]*)@", "://***@", location)


def is_local(path: UPath) -> bool:
    return not path.protocol


def is_s3(path: UPath) -> bool:
    return path.protocol in ("s3", "s3a")


def with_read_ahead(path: UPath) -> UPath:
    """Buffer a bucket's file. The decoder reads 32 kB at a time, and each would be a request."""
    buffered: dict[str, Any] = {"default_cache_type": "readahead", "default_block_size": 2**21}
    return UPath(path, **dict(path.storage_options) | buffered) if is_s3(path) else path


def list_folder(folder: UPath, pattern: str) -> list[UPath]:
    """List the names that match. In a bucket, `glob` takes the folder's name for a pattern too."""
    try:
        paths = folder.fs.ls(folder.path, detail=False)
    except FileNotFoundError:
        return []
    names = sorted(path.rpartition("/")[2] for path in paths)
    return [folder / name for name in fnmatch.filter(names, pattern)]


def read_stamp(path: UPath | str) -> Stamp | None:
    """Read a file's stamp, or None if there is no such file. A string is a local path."""
    try:
        if isinstance(path, UPath) and not is_local(path):
            return stamp_of(path.fs.info(path.path))
        status = os.stat(str(path))  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Stamp(status.st_size, str(status.st_mtime), str(status.st_ctime_ns))


def stamp_of(info: dict[str, Any]) -> Stamp:
    version = str(info.get("ETag") or info.get("mtime")).strip('"')
    return Stamp(info["size"], version, str(info.get("created", "")))


@contextmanager
def writing(path: UPath, failure: type[ErfTfdError] = ErfTfdError) -> Iterator[None]:
    try:
        yield
    except STORAGE_ERRORS as error:
        raise failure(f"cannot write {path}: {reason(error)}") from error


def write_atomically(path: UPath, content: bytes | memoryview) -> None:
    with writing(path):
        _replace(path, content)


def _replace(path: UPath, content: bytes | memoryview) -> None:
    if not is_local(path):
        # An object store shows an upload only once it is complete.
        path.fs.pipe_file(path.path, bytes(content))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(str(path)).with_name(f".{uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
        draft.replace(str(path))
    finally:
        draft.unlink(missing_ok=True)


def move(path: UPath, target: UPath) -> None:
    """Replace `target` in one step. Not `rename`, which in a bucket takes names for patterns."""
    with writing(target):
        if is_local(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            Path(str(path)).replace(str(target))
        else:
            path.fs.cp_file(path.path, target.path)
            remove(path)


def remove(path: UPath) -> None:
    """Delete a file if it exists. In a bucket, `unlink` takes the name for a pattern."""
    with suppress(FileNotFoundError):
        path.fs.rm_file(path.path)


def printable(path: UPath | str) -> str:
    """A name for tables and messages, with any bytes that are not UTF-8 written as escapes."""
    return os.fsencode(str(path)).decode(errors="backslashreplace")


def locate_existing(location: Location) -> UPath:
    path = locate(location)
    try:
        path.fs.info(path.path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UsageError(f"{path} does not exist") from error
    except STORAGE_ERRORS as error:
        raise ErfTfdError(f"cannot read {path}: {reason(error)}") from error
    return path


def locate_cache(choice: Location | None, out: UPath) -> UPath | None:
    return None if choice == "none" else locate(choice or out / "cache")


def prepare_cache(choice: Location | None, out: UPath) -> UPath | None:
    return (cache := locate_cache(choice, out)) and prepare_folder(cache)


def prepare_folder(location: Location) -> UPath:
    """Make a folder to write in, so that a wrong one shows before the work and not after it."""
    with writing(folder := locate(location), UsageError):
        _replace(trial := folder / f".{uuid4().hex}.draft", b"trial")
        remove(trial)
    return folder
