"""What a cache holds, and what of it can go. Files of any other name or format are never seen."""

import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from upath import UPath

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.feature_cache import memo
from erf_tfd.feature_cache.liveness import Liveness
from erf_tfd.feature_cache.memo import DigestRecord
from erf_tfd.feature_cache.parquet import (
    UNREADABLE,
    RowHeader,
    copy_rows,
    list_shards,
    read_headings,
)
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.storage.paths import N_READERS, RANDOM_NAME, is_local, list_folder, remove

FOLDER_NAME = re.compile(rf"({'|'.join(MODALITIES)})-[0-9a-f]{{16}}")
DRAFT_AGE_SECONDS = 3600
"""A younger draft may be a running job's."""


@dataclass(frozen=True)
class Prunable:
    path: UPath
    cause: str
    n_bytes: int
    n_orphans: int = 0
    rewrite: Callable[[], None] | None = None
    """Writes the rows that are kept to a new file."""

    def remove(self) -> None:
        if self.rewrite:
            self.rewrite()
        remove(self.path)


@dataclass
class Folder:
    name: str
    n_videos: int = 0
    n_bytes: int = 0
    waste: list[Prunable] = field(default_factory=list)


def inspect(root: UPath, in_use: Collection[str] | None = None) -> list[Folder]:
    """Find what can be pruned. With `in_use`, that includes all other encoders' folders."""
    folders = sorted((p for p in root.iterdir() if FOLDER_NAME.fullmatch(p.name)), key=str)
    paths = list_shards(root / memo.FOLDER)
    files = dict(
        zip(paths, map_in_threads(memo.read_digest_records, paths, N_READERS), strict=True)
    )
    liveness = Liveness([record for records in files.values() for record in records])
    found = [_inspect(path, liveness, in_use is None or path.name in in_use) for path in folders]
    return [*found, _inspect_memo(files, liveness)] if files else found


def _inspect(path: UPath, liveness: Liveness, is_used: bool) -> Folder:
    folder, keys, videos = Folder(path.name), set(), set()
    modality, _, fingerprint = path.name.partition("-")
    statuses = {shard: shard.stat() for shard in list_shards(path)}
    shards = sorted(statuses, key=lambda shard: -statuses[shard].st_mtime)
    for shard, headings in zip(shards, map_in_threads(_read, shards, N_READERS), strict=True):
        if headings == []:
            continue
        folder.n_bytes += (n_bytes := statuses[shard].st_size)
        if headings is None:
            folder.waste.append(Prunable(shard, "damaged", n_bytes))
            continue
        kept = []
        for row, heading in enumerate(headings):
            is_live = liveness.is_live(heading, cast(Modality, modality), fingerprint)
            if is_live and heading.key not in keys:
                keys.add(heading.key)
                videos.add(heading.source)
                kept.append(row)
        if not is_used:
            folder.waste.append(Prunable(shard, "of another model", n_bytes))
        elif n_orphans := len(headings) - len(kept):
            cause = f"{n_orphans} of {len(headings)} rows are orphans"
            share = n_bytes * n_orphans // len(headings)
            rewrite = partial(copy_rows, shard, kept) if kept else None
            folder.waste.append(Prunable(shard, cause, share, n_orphans, rewrite))
    folder.n_videos = len(videos)
    for draft in list_folder(path, f".{RANDOM_NAME}.draft") if is_local(path) else ():
        if (status := draft.stat()).st_mtime < time.time() - DRAFT_AGE_SECONDS:
            folder.waste.append(Prunable(draft, "left by a killed run", status.st_size))
    return folder


def _read(shard: UPath) -> list[RowHeader] | None:
    """Read a shard, or give None if it is damaged. One that cannot be fetched raises."""
    content = shard.read_bytes()
    try:
        return read_headings(content)
    except UNREADABLE:
        return None if b"PAR1".startswith(content[:4]) else []


def _inspect_memo(files: dict[UPath, list[DigestRecord]], liveness: Liveness) -> Folder:
    folder, videos = Folder(memo.FOLDER), set()
    for path, records in files.items():
        folder.n_bytes += (n_bytes := path.stat().st_size)
        kept = [record for record in records if liveness.needs(record)]
        videos |= {record.source for record in kept}
        if n_orphans := len(records) - len(kept):
            cause = f"{n_orphans} of {len(records)} digests are out of date"
            rewrite = partial(memo.write_digest_records, path.parent, kept) if kept else None
            share = n_bytes * n_orphans // len(records)
            folder.waste.append(Prunable(path, cause, share, n_orphans, rewrite))
    folder.n_videos = len(videos)
    return folder
