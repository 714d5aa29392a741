"""Find the media files in a folder, and pair silent videos with their sound."""

import os
from collections.abc import Collection, Iterable, Iterator

from upath import UPath

from erf_tfd.errors import MediaError, UsageError
from erf_tfd.media.container import open_container, sound_stream
from erf_tfd.storage import is_local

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
    walk = _walk_locally(str(folder)) if is_local(folder) else folder.fs.walk(folder.path)
    for parent, folders, names in walk:
        folders[:] = [name for name in folders if not name.startswith(".")]
        below = folder / parent[len(folder.path) :].lstrip("/" + os.sep)
        paths = (below / name for name in sorted(names) if not name.startswith("."))
        yield from (path for path in paths if path.suffix.lower() in suffixes)


def _walk_locally(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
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
        folders.sort()
        yield parent, folders, names


def pair_sidecars(paths: Iterable[UPath]) -> dict[UPath, UPath | None]:
    """Give each input its side-car sound, if it has one. A side-car is not an input of its own."""
    pairs = {path: find_sidecar(path) for path in paths}
    taken = set(pairs.values())
    return {path: sidecar for path, sidecar in pairs.items() if path not in taken}


def find_sidecar(path: UPath) -> UPath | None:
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        return None
    beside = (path.with_suffix(suffix) for suffix in SIDECAR_SUFFIXES)
    if not (sound := next((candidate for candidate in beside if candidate.exists()), None)):
        return None
    try:
        with open_container(path) as container:
            return None if sound_stream(container) else sound
    except MediaError:
        return None  # The video will fail with its cause, and the sound is scored by itself.
