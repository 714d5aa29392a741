"""What a user names on the command line becomes a list of videos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from upath import UPath

from erf_tfd.datasets.file_filter import FileFilter, Reasons
from erf_tfd.datasets.files import pair_sidecars, walk_names
from erf_tfd.datasets.layouts import Layout, Split, find_splits, split_listed_by
from erf_tfd.datasets.lists import LIST_SUFFIXES, locate_listed, read_list
from erf_tfd.errors import UsageError
from erf_tfd.media.source import FaceMode, Source
from erf_tfd.storage.inventory import Inventory
from erf_tfd.storage.paths import Location, is_local, locate_existing, printable

Provenance = tuple[str | None, Split | None]
"""A file's name in the list or the split that it came from, and that split."""


@dataclass(frozen=True)
class Video:
    source: Source
    name: str
    """Its path below the inputs' common root."""
    listed_name: str
    """As its list has it, or below its split's folder; otherwise its name."""
    layout: Layout | None
    """Of the data set that it is in."""
    lost_a_decoder: bool = False
    """In the last run."""


@dataclass(frozen=True)
class Listing:
    inputs: list[UPath]
    videos: list[Video]
    skipped: dict[UPath, str]
    """The other files in the input folders, each with the reason."""
    reasons: Reasons
    """For the next listing, which need not open those files again."""


def list_videos(
    inputs: Sequence[Location],
    split: str | None = None,
    face: FaceMode = "auto",
    is_output: Callable[[str], bool] = lambda path: False,
    earlier: Reasons | None = None,
) -> Listing:
    """List the videos in files, folders, data sets' roots, and text or CSV lists."""
    file_filter, places = FileFilter(is_output, earlier or {}), [*map(locate_input, inputs)]
    inventory = Inventory([given for given in places if given.is_dir()])
    found: dict[UPath, Provenance] = {}
    roots: list[UPath] = []
    for given in places:
        paths = _expand(given, split, file_filter, inventory)
        if not paths:
            raise UsageError(f"{given} has no video or sound files")
        found |= paths
        roots += [given] if given.is_dir() else {path.parent for path in paths}
    if not roots:
        raise UsageError("there is no input")
    levels = zip(*(root.parts for root in roots), strict=False)
    n_shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    skipped = {path: why for path, why in file_filter.skipped.items() if path not in found}
    videos = []
    for source in pair_sidecars(found, inventory):
        path = source.path
        name = printable("/".join(path.parts[n_shared:]) if n_shared else path)
        listed_name, home = found[path]
        if (own_face := home.face if home and face == "auto" else face) != source.face:
            source = replace(source, face=own_face)
        layout = home.layout if home else None
        videos.append(Video(source, name, printable(listed_name or name), layout))
    return Listing(places, videos, skipped, file_filter.reasons)


def locate_input(location: Location) -> UPath:
    """Refuse a missing path or an empty folder, without listing all of a large one."""
    given = locate_existing(location)
    if is_local(given) and given.is_dir() and next(walk_names(given), None) is None:
        raise UsageError(f"{given} has no video or sound files")
    return given


def _expand(
    given: UPath, split_name: str | None, file_filter: FileFilter, inventory: Inventory
) -> dict[UPath, Provenance]:
    if own := split_listed_by(given):
        given, split_name = given.parent, split_name or own
    if given.suffix.lower() in LIST_SUFFIXES and given.is_file() and split_name is None:
        return {locate_listed(name, given.parent): (name, None) for name in read_list(given)}
    if splits := find_splits(given, split_name):
        return {split.locate(name): (name, split) for split in splits for name in split.videos()}
    return dict.fromkeys(
        file_filter.find_media(given, inventory) if given.is_dir() else [given], (None, None)
    )
