"""Files' sizes and versions. A bucket is listed, and not asked about each of its objects."""

import os
from collections.abc import Iterable

from upath import UPath

from erf_tfd.storage.paths import Stamp, is_local, is_s3, read_stamp, stamp_of


class Inventory:
    def __init__(self, folders: Iterable[UPath] | None = None) -> None:
        """`folders` hold most of what will be asked for. Without any list, few files will be."""
        self._lists = folders is not None
        self._stamps: dict[str, Stamp] = {}
        self._trees, self._listed = [], set[str]()
        for folder in filter(is_s3, folders or ()):
            self._trees.append(folder.path.rstrip("/") + "/")
            self._note(folder.fs.find(folder.path, detail=True).values())

    def stamp(self, path: UPath, suffix: str | None = None) -> Stamp | None:
        """Get the stamp of the file, or of the one beside it with another suffix, if it exists."""
        if not is_local(path) and not (is_s3(path) and self._lists):
            return read_stamp(path.with_suffix(suffix) if suffix else path)
        # Plain strings, because path objects would take most of a run that has nothing to score.
        name = path.path
        name = os.path.splitext(name)[0] + suffix if suffix else name  # noqa: PTH122
        if is_local(path):
            return read_stamp(name)
        parent = name.rpartition("/")[0]
        if parent not in self._listed and not name.startswith(tuple(self._trees)):
            try:
                self._note(path.fs.ls(parent, detail=True))
            except FileNotFoundError:
                pass
            except PermissionError:  # Some keys may read a bucket, but not list it.
                self._lists = False
                return self.stamp(path, suffix)
            self._listed.add(parent)
        return self._stamps.get(name)

    def beside(self, path: UPath, suffixes: Iterable[str]) -> tuple[str, Stamp] | None:
        """Find the first of these suffixes that a file of the same stem has, with its stamp."""
        if is_local(path):  # Most have none, which `access` tells without raising.
            stem = os.path.splitext(path.path)[0]  # noqa: PTH122
            suffixes = [suffix for suffix in suffixes if os.access(stem + suffix, os.F_OK)]
        return next(((s, stamp) for s in suffixes if (stamp := self.stamp(path, s))), None)

    def _note(self, objects: Iterable[dict]) -> None:
        self._stamps |= {info["name"]: stamp_of(info) for info in objects}
