"""What a cache holds, and what of it can go. Files of any other name or format are never seen."""

import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from upath import UPath

from erf_tfd.clock import MODALITIES
from erf_tfd.datasets.inventory import Inventory
from erf_tfd.feature_cache.cache import UNREADABLE, list_shards
from erf_tfd.feature_cache.shards import Heading, copy_rows, read_headings
from erf_tfd.parallel import in_threads
from erf_tfd.storage import N_READERS, RANDOM_NAME, is_local, list_folder, locate, remove

FOLDER_NAME = re.compile(rf"({'|'.join(MODALITIES)})-[0-9a-f]{{16}}")
DRAFT_AGE_SECONDS = 3600
"""A younger draft may be a running job's."""


@dataclass(frozen=True)
class Waste:
    path: UPath
    cause: str
    n_bytes: int
    n_orphans: int = 0
    kept_rows: tuple[int, ...] = ()
    """With any, the shard is written again without the rest."""

    def remove(self) -> None:
        if self.kept_rows:
            copy_rows(self.path, self.kept_rows)
        remove(self.path)


@dataclass
class Folder:
    name: str
    n_videos: int = 0
    n_bytes: int = 0
    waste: list[Waste] = field(default_factory=list)


def inspect(root: UPath, in_use: Collection[str] | None = None) -> list[Folder]:
    """With `in_use`, the folders of all other encoders are waste too."""
    folders = sorted((p for p in root.iterdir() if FOLDER_NAME.fullmatch(p.name)), key=str)
    inventory = Inventory([])
    return [_inspect(path, inventory, in_use is None or path.name in in_use) for path in folders]


def _inspect(path: UPath, inventory: Inventory, is_used: bool) -> Folder:
    folder, shards, keys, videos = Folder(path.name), list_shards(path), set(), set()
    for shard, headings in zip(shards, in_threads(_read, shards, N_READERS), strict=True):
        if headings == []:
            continue
        folder.n_bytes += (n_bytes := shard.stat().st_size)
        if headings is None:
            folder.waste.append(Waste(shard, "damaged", n_bytes))
            continue
        kept = []
        for row, heading in enumerate(headings):
            if heading.key not in keys and _is_current(heading, inventory):
                keys.add(heading.key)
                videos.add(heading.source)
                kept.append(row)
        if not is_used:
            folder.waste.append(Waste(shard, "of another model", n_bytes))
        elif n_orphans := len(headings) - len(kept):
            cause = f"{n_orphans} of {len(headings)} rows are orphans"
            share = n_bytes * n_orphans // len(headings)
            folder.waste.append(Waste(shard, cause, share, n_orphans, tuple(kept)))
    folder.n_videos = len(videos)
    for draft in list_folder(path, f".{RANDOM_NAME}.draft") if is_local(path) else ():
        if (status := draft.stat()).st_mtime < time.time() - DRAFT_AGE_SECONDS:
            folder.waste.append(Waste(draft, "left by a killed run", status.st_size))
    return folder


def _read(shard: UPath) -> list[Heading] | None:
    """None for a damaged shard. One that cannot be fetched stops the inspection instead."""
    content = shard.read_bytes()
    try:
        return read_headings(content)
    except UNREADABLE:
        return None if b"PAR1".startswith(content[:4]) else []


def _is_current(heading: Heading, inventory: Inventory) -> bool:
    if "\\x" in heading.source:  # The name was not UTF-8, and its escapes name no file.
        return True
    return inventory.stamp(locate(heading.source)) == heading.stamp
