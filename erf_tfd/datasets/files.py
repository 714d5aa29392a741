"""Find the media files in a folder, and pair silent videos with their sound."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from upath import UPath

from erf_tfd.errors import MediaError, UsageError
from erf_tfd.media.header import read_header
from erf_tfd.media.isolation import call_in_subprocess
from erf_tfd.media.source import FaceMode, Source
from erf_tfd.storage.inventory import Inventory
from erf_tfd.storage.paths import is_local

VIDEO_SUFFIXES = {
    *(".3g2", ".3gp", ".asf", ".avi", ".dv", ".f4v", ".flv", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"),
}
SOUND_SUFFIXES = {
    *(".aac", ".ac3", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".m4b", ".mka"),
    *(".mp2", ".mp3", ".oga", ".ogg", ".opus", ".wav", ".weba", ".wma"),
}
MEDIA_SUFFIXES = VIDEO_SUFFIXES | SOUND_SUFFIXES
SIDECAR_SUFFIXES = (".wav", ".flac", ".WAV", ".FLAC")


def find_files(folder: UPath, suffixes: Collection[str] = MEDIA_SUFFIXES) -> list[UPath]:
    return sorted(walk_files(folder, suffixes), key=str)


def walk_files(folder: UPath, suffixes: Collection[str] = MEDIA_SUFFIXES) -> Iterator[UPath]:
    """The files at any depth. Hidden ones, such as macOS's `._clip.mp4`, are left out."""
    endings = tuple(suffixes)
    for name in walk_names(folder):
        if name.lower().endswith(endings) and not is_hidden(name):
            yield folder / name


def walk_names(folder: UPath) -> Iterator[str]:
    """Every file's path below the folder. A hidden local folder is named, and not entered."""
    found = _walk_locally(str(folder)) if is_local(folder) else folder.fs.find(folder.path)
    names = (path[len(folder.path) :].lstrip("/" + os.sep) for path in found)
    return (name for name in names if name and not name.endswith("/"))  # A bucket's folder marks.


def is_hidden(name: str) -> bool:
    return bool(re.search(r"(^|[/\\])\.", name))


def _walk_locally(folder: str) -> Iterator[str]:
    """Follow links, which data sets are often put together from, but enter each folder once."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise UsageError(f"cannot list {error.filename}: {error.strerror}") from error

    entered = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (place := os.path.realpath(parent)) in entered:
            folders.clear()
            continue
        entered.add(place)
        names += [name for name in folders if name.startswith(".")]
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (f"{parent}{os.sep}{name}" for name in sorted(names))


def pair_sidecars(paths: Iterable[UPath], inventory: Inventory | None = None) -> list[Source]:
    """Give each input its side-car sound, if it has one. A side-car is not an input of its own."""
    sources = [find_source(path, inventory) for path in paths]
    taken = {str(source.sidecar) for source in sources if source.sidecar}
    return [source for source in sources if str(source.path) not in taken]


def find_source(path: UPath, inventory: Inventory | None = None, face: FaceMode = "auto") -> Source:
    """Pair a file with its side-car. If it cannot be read, it fails later, with its cause."""
    inventory, source = inventory or Inventory(), None
    with suppress(OSError, MediaError):
        source = Source(path, face=face, stamp=inventory.stamp(path))
        is_video = str(path).lower().endswith(tuple(VIDEO_SUFFIXES))
        found = inventory.beside(path, SIDECAR_SUFFIXES) if is_video else None
        if found and "audio" not in call_in_subprocess(read_header, source).modalities:
            suffix, stamp = found
            return replace(source, sidecar=path.with_suffix(suffix), sidecar_stamp=stamp)
    return source or Source(path, face=face)
