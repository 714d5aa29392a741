"""What a user names on the command line becomes a list of videos."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from upath import UPath

from erf_tfd.datasets.files import find_files, pair_sidecars, walk_files
from erf_tfd.datasets.layouts import Layout, below, find_splits
from erf_tfd.errors import UsageError
from erf_tfd.media.source import FaceMode, Source
from erf_tfd.storage import Location, locate, locate_existing, printable

LIST_SUFFIXES = (".txt", ".csv")
LIST_COLUMNS = ("source", "file", "path", "video")


@dataclass(frozen=True)
class Video:
    source: Source
    name: str
    """Its path below the inputs' common root."""
    listed_name: str
    """Its path below its split's folder, in a data set; otherwise its name."""
    layout: Layout | None
    """Of the data set that it is in."""


def list_videos(
    inputs: Sequence[Location], split: str | None = None, face: FaceMode = "auto"
) -> list[Video]:
    """Each input is a file, a folder, a data set's root, or a text or CSV list."""
    found: dict[UPath, tuple[str, Layout] | None] = {}
    roots: list[UPath] = []
    for given in map(locate_input, inputs):
        paths = _expand(given, split)
        if not paths:
            raise UsageError(f"{given} lists no video or sound files")
        found |= paths
        roots += [given] if given.is_dir() else {path.parent for path in paths}
    if not roots:
        raise UsageError("there is no input")
    levels = zip(*(root.parts for root in roots), strict=False)
    n_shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    videos = []
    for path, sidecar in pair_sidecars(found).items():
        name = printable("/".join(path.parts[n_shared:]) if n_shared else path)
        listed_name, layout = found[path] or (name, None)
        # Public data sets hold face crops, whatever their size.
        source = Source(path, sidecar, "whole" if layout and face == "auto" else face)
        videos.append(Video(source, name, printable(listed_name), layout))
    return videos


def locate_input(location: Location) -> UPath:
    """Refuse a missing path or an empty folder, without listing all of a large one."""
    given = locate_existing(location)
    if given.is_dir() and next(walk_files(given), None) is None:
        raise UsageError(f"{given} has no video or sound files")
    return given


def _expand(given: UPath, split_name: str | None) -> dict[UPath, tuple[str, Layout] | None]:
    if splits := find_splits(given, split_name):
        return {
            path: (below(split.media, path), split.layout)
            for split in splits
            for path in find_files(split.media)
        }
    if given.is_dir():
        return dict.fromkeys(find_files(given))
    return dict.fromkeys(_read_list(given) if given.suffix.lower() in LIST_SUFFIXES else [given])


def _read_list(path: UPath) -> list[UPath]:
    """Relative entries count from the list's own folder."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    entries = text.splitlines()
    if path.suffix.lower() == ".csv":
        rows = [row for row in csv.reader(io.StringIO(text)) if any(map(str.strip, row))]
        header = [cell.strip().lower() for cell in rows[0]] if rows else []
        column = next((header.index(name) for name in LIST_COLUMNS if name in header), None)
        if column is None:
            raise UsageError(
                f"{path} needs a comma-separated header with one of: {', '.join(LIST_COLUMNS)}"
            )
        entries = [row[column] for row in rows[1:] if len(row) > column]
    entries = [entry.strip() for entry in entries if entry.strip()]
    return [locate(entry if "://" in entry else path.parent / entry) for entry in entries]
