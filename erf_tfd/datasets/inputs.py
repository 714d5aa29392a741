"""What a user names on the command line becomes a list of videos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from upath import UPath

from erf_tfd.datasets.files import pair_sidecars, walk_names
from erf_tfd.datasets.inventory import Inventory
from erf_tfd.datasets.layouts import Layout, Split, find_splits, split_listed_by
from erf_tfd.datasets.lists import LIST_SUFFIXES, locate_listed, read_list
from erf_tfd.datasets.sifting import Sifter
from erf_tfd.errors import UsageError
from erf_tfd.media.source import FaceMode, Source
from erf_tfd.storage import Location, is_local, locate_existing, printable

Listing = tuple[str | None, Split | None]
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


def list_videos(
    inputs: Sequence[Location],
    split: str | None = None,
    face: FaceMode = "auto",
    sifter: Sifter | None = None,
) -> list[Video]:
    """Each input is a file, a folder, a data set's root, or a text or CSV list.

    `sifter` gathers the files of folders that were skipped.
    """
    sifter, places = sifter or Sifter(), [*map(locate_input, inputs)]
    inventory = Inventory([given for given in places if given.is_dir()])
    found: dict[UPath, Listing] = {}
    roots: list[UPath] = []
    for given in places:
        paths = _expand(given, split, sifter, inventory)
        if not paths:
            raise UsageError(f"{given} has no video or sound files")
        found |= paths
        roots += [given] if given.is_dir() else {path.parent for path in paths}
    if not roots:
        raise UsageError("there is no input")
    levels = zip(*(root.parts for root in roots), strict=False)
    n_shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    sifter.skipped = {path: why for path, why in sifter.skipped.items() if path not in found}
    videos = []
    for source in pair_sidecars(found, inventory):
        path = source.path
        name = printable("/".join(path.parts[n_shared:]) if n_shared else path)
        listed_name, home = found[path]
        if (own_face := home.face if home and face == "auto" else face) != source.face:
            source = replace(source, face=own_face)
        layout = home.layout if home else None
        videos.append(Video(source, name, printable(listed_name or name), layout))
    return videos


def locate_input(location: Location) -> UPath:
    """Refuse a missing path or an empty folder, without listing all of a large one."""
    given = locate_existing(location)
    if is_local(given) and given.is_dir() and next(walk_names(given), None) is None:
        raise UsageError(f"{given} has no video or sound files")
    return given


def _expand(
    given: UPath, split_name: str | None, sifter: Sifter, inventory: Inventory
) -> dict[UPath, Listing]:
    if own := split_listed_by(given):
        given, split_name = given.parent, split_name or own
    if given.suffix.lower() in LIST_SUFFIXES and given.is_file() and split_name is None:
        return {locate_listed(name, given.parent): (name, None) for name in read_list(given)}
    if splits := find_splits(given, split_name):
        return {split.locate(name): (name, split) for split in splits for name in split.videos()}
    return dict.fromkeys(
        sifter.find_media(given, inventory) if given.is_dir() else [given], (None, None)
    )
