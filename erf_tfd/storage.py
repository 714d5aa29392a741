"""Paths that may be local or remote, and writes that are never seen half done."""

import os
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4

from upath import UPath

from erf_tfd.errors import UsageError

Location = str | Path | UPath
"""A local path, or a URL such as `s3://bucket/key`."""


def locate(location: Location) -> UPath:
    """Make a location absolute. A link keeps its own name, which is the one that users know."""
    try:
        path = UPath(location)
    except (ValueError, ImportError) as error:
        raise UsageError(f"{location} is not a path or a URL that can be read: {error}") from error
    return UPath(os.path.abspath(os.path.expanduser(str(path)))) if is_local(path) else path  # noqa: PTH100, PTH111


def is_local(path: UPath) -> bool:
    return not path.protocol


def write_atomically(path: UPath, content: bytes) -> None:
    if not is_local(path):
        path.write_bytes(content)  # An object store shows an upload only once it is complete.
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(str(path)).with_name(f".{uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(str(path))
    finally:
        draft.unlink(missing_ok=True)


def printable(path: UPath | str) -> str:
    """A name for tables and messages, with any bytes that are not UTF-8 written as escapes."""
    return os.fsencode(str(path)).decode(errors="backslashreplace")


def locate_existing(location: Location) -> UPath:
    if not (path := locate(location)).exists():
        raise UsageError(f"{path} does not exist")
    return path


def prepare_cache(choice: Location | None, out: UPath) -> UPath | None:
    return None if choice == "none" else prepare_folder(choice or out / "cache")


def prepare_folder(location: Location) -> UPath:
    """Make a folder to write in, so that a wrong one shows before the work and not after it."""
    if is_local(folder := locate(location)):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=str(folder)).close()
        except OSError as error:
            raise UsageError(f"cannot write in {folder}: {error.strerror}") from error
    return folder
