"""Recognise a run's own files by their paths, since its folder may lie within its input."""

import re
from collections.abc import Callable

from upath import UPath

from erf_tfd.feature_cache import memo, pruning
from erf_tfd.outputs import exports, folder, journal
from erf_tfd.storage.locking import LEASE_FOLDER, LOCK_FILE


def own_files(out: UPath | None, cache: UPath | None) -> Callable[[str], bool]:
    """Make a test of whether a path, with no protocol, is in the run's folder or its cache."""
    stored = r"/[^/]+\.(parquet|draft)"
    patterns = []
    if out:
        names = "|".join(map(re.escape, (*folder.FILES, LOCK_FILE, folder.STAGING)))
        names += rf"|{re.escape(LEASE_FOLDER)}(/\d+)?"
        exported = f"{exports.FOLDER}/.*{exports.OWN_ENDING.pattern}"
        patterns.append(f"{_below(out)}({names}|{journal.FOLDER}{stored}|{exported})")
    if cache:
        patterns.append(f"{_below(cache)}({pruning.FOLDER_NAME.pattern}|{memo.FOLDER}){stored}")
    pattern = re.compile("|".join(patterns))
    return lambda path: bool(pattern.fullmatch(path))


def _below(place: UPath) -> str:
    return re.escape(place.path.rstrip("/") + "/")
