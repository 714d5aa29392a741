"""Sort a folder's files into those to score and those to skip, each with its reason."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from joblib import cpu_count
from upath import UPath

from erf_tfd.datasets.files import MEDIA_SUFFIXES, is_hidden, walk_names
from erf_tfd.errors import DecoderProcessError, MediaError
from erf_tfd.feature_cache.keys import file_key
from erf_tfd.media.isolation import call_in_subprocess
from erf_tfd.media.sniffing import reason_to_skip
from erf_tfd.media.source import Source
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.storage.inventory import Inventory
from erf_tfd.storage.paths import is_local, with_read_ahead

Reasons = dict[str, str | None]
"""Why to skip a file, or None for video or sound, by its `file_key`."""


@dataclass
class FileFilter:
    is_output: Callable[[str], bool]
    """Whether a path is of the run's own files, which are neither scored nor counted."""
    earlier: Reasons
    """What the last run found, so that an unchanged file is not opened again."""
    reasons: Reasons = field(default_factory=dict)
    skipped: dict[UPath, str] = field(default_factory=dict)

    def find_media(self, folder: UPath, inventory: Inventory) -> list[UPath]:
        """The files with a suffix of video or sound, and any others that hold either."""
        found, doubted, endings = list[UPath](), list[UPath](), tuple(MEDIA_SUFFIXES)
        prefix = folder.path.rstrip("/") + "/"
        for name in walk_names(folder):
            if self.is_output(prefix + name):
                continue
            if is_hidden(name):
                self.skipped[folder / name] = "hidden"
            else:
                (found if name.lower().endswith(endings) else doubted).append(folder / name)
        judged = map_in_threads(lambda path: self._judge(path, inventory), doubted, cpu_count())
        for path, reason in zip(doubted, judged, strict=True):
            if reason:
                self.skipped[path] = reason
            else:
                found.append(path)
        return sorted(found, key=str)

    def _judge(self, path: UPath, inventory: Inventory) -> str | None:
        if is_local(path) and not os.path.isfile(path.path):  # noqa: PTH113
            return "not a regular file, or out of reach"
        key = file_key(Source(path, stamp=inventory.stamp(path)))
        try:
            is_known = key in self.earlier
            reason = (
                self.earlier[key]
                if is_known
                else call_in_subprocess(reason_to_skip, with_read_ahead(path))
            )
        except DecoderProcessError:
            return None  # It may be a video, and so gets a row.
        except MediaError as error:
            return str(error)
        self.reasons[key] = reason
        return reason
