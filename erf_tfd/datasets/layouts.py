"""Recognise a data set from its root, and read its splits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from upath import UPath

from erf_tfd.datasets.files import find_files, walk_files
from erf_tfd.datasets.label_table import SPLITS, is_label_table, read_label_table
from erf_tfd.datasets.labels import DDL_AV_GENUINE, Label, read_labels
from erf_tfd.datasets.lists import TABLE_SUFFIXES, locate_listed, read_list
from erf_tfd.errors import UsageError
from erf_tfd.media.source import FaceMode

Layout = Literal["ddl-av", "av1m", "lav-df"]
"""Also the protocol that a data set is measured by."""
SPLIT_NAMES = ("train", "val", "test")
AV1M_TEST_LISTS = {name: f"{name}_files.txt" for name in ("test", "testA", "testB")}
"""Each unlabelled split's list of videos. AV-Deepfake1M++ has the last two."""
KNOWN_ROOTS = (
    "the root of DDL-AV (with train_metadata_workshop), of AV-Deepfake1M (train_metadata.json) or "
    "of LAV-DF (metadata.min.json), or a CSV file of labels"
)

FaultHandler = Callable[[str], None]


def _refuse(fault: str) -> None:
    raise UsageError(fault)


@dataclass(frozen=True)
class Split(ABC):
    name: str
    media: UPath
    """The folder that the labels' `file` is below."""
    metadata: UPath

    layout: ClassVar[Layout]
    face: ClassVar[FaceMode] = "whole"
    """Public data sets hold face crops, whatever their size."""

    @abstractmethod
    def labels(self, on_unlabelled: FaultHandler = _refuse) -> Iterator[Label]:
        """One label for each video; none at all for an unlabelled split."""

    def videos(self) -> list[str]:
        """List the videos' names below `media`."""
        return [label.file for label in self.labels()]

    def locate(self, name: str) -> UPath:
        return self.media / name


class DdlAv(Split):
    layout = "ddl-av"

    def labels(self, on_unlabelled: FaultHandler = _refuse) -> Iterator[Label]:
        if not self.metadata.exists():
            return
        labelled = set()
        for path in walk_files(self.metadata, {".json"}):
            for label in read_labels(path):
                if label.file not in labelled:
                    labelled.add(label.file)
                    yield label
        # Only fake videos are sure to have a record.
        for path in walk_files(self.media):
            if (file := below(self.media, path)) in labelled:
                continue
            if not file.startswith(f"{DDL_AV_GENUINE}/"):
                on_unlabelled(f"{path} is not under {DDL_AV_GENUINE}, yet has no label record")
                continue
            yield Label(file=file, place=str(self.media), modify_type=DDL_AV_GENUINE)

    def videos(self) -> list[str]:
        return _found(self.media)


class AvDeepfake1M(Split):
    layout = "av1m"

    @classmethod
    def find(cls, root: UPath, name: str) -> Self:
        """Find a split's videos, which AV-Deepfake1M++ unpacks one level deeper, as `val/val`."""
        split = cls(name, root / name, root / f"{name}_metadata.json")
        if not (deeper := split.media / name).is_dir():
            return split
        names = iter(split._listed() or (label.file for label in split.labels()))
        counted_from_above = next(names, "").startswith(f"{name}/")
        return split if counted_from_above else replace(split, media=deeper)

    def labels(self, on_unlabelled: FaultHandler = _refuse) -> Iterator[Label]:
        return read_labels(self.metadata) if self.metadata.exists() else iter(())

    def videos(self) -> list[str]:
        """List the videos, even missing ones: the official scorer wants a row for each."""
        return self._listed() or _found(self.media)

    def _listed(self) -> list[str]:
        if self.name not in AV1M_TEST_LISTS:
            return []
        path = self.metadata.with_name(AV1M_TEST_LISTS[self.name])
        return read_list(path) if path.exists() else []


class LavDf(Split):
    layout = "lav-df"

    def labels(self, on_unlabelled: FaultHandler = _refuse) -> Iterator[Label]:
        return (
            label for label in read_labels(self.metadata) if usual_split(label.split) == self.name
        )


class LabelTable(Split):
    """A user's own clips."""

    layout = "ddl-av"
    face = "auto"

    def labels(self, on_unlabelled: FaultHandler = _refuse) -> Iterator[Label]:
        return (label for label in read_label_table(self.metadata) if label.split == self.name)

    def locate(self, name: str) -> UPath:
        return locate_listed(name, self.media)


def find_splits(root: UPath, only: str | None = None) -> list[Split]:
    """The splits of a data set. Any other folder has none."""
    splits = _recognise(root, only is not None)
    if only is None:
        return splits
    if chosen := [split for split in splits if usual_split(split.name) == usual_split(only)]:
        return chosen
    found = (
        f"it has {', '.join(s.name for s in splits)}" if splits else "it is not a data set's root"
    )
    raise UsageError(f"{root} has no split {only!r}: {found}")


def split_listed_by(path: UPath) -> str | None:
    """Name the split of AV-Deepfake1M whose list this is, if that split's folder is beside it."""
    names = (name for name, listed in AV1M_TEST_LISTS.items() if path.name == listed)
    return next((name for name in names if (path.parent / name).is_dir()), None)


def labelled_fakes(given: UPath) -> set[UPath]:
    """List the files that a data set labels as fake. Any other input has none."""
    return {path for path, is_fake in _read_verdicts(given).items() if is_fake}


def presumed_fakes(given: UPath, listed: Iterable[UPath]) -> set[UPath]:
    """Choose the listed files that an input labels as fake, or all of them if it has no labels."""
    verdicts = _read_verdicts(given)
    return {path for path in listed if verdicts.get(path, not verdicts)}


def _read_verdicts(given: UPath) -> dict[UPath, bool]:
    if given.suffix.lower() in TABLE_SUFFIXES and not is_label_table(given):
        return {}
    return {s.locate(label.file): label.is_fake for s in find_splits(given) for label in s.labels()}


def _recognise(root: UPath, split_is_asked: bool) -> list[Split]:
    if root.suffix.lower() in TABLE_SUFFIXES and root.is_file():
        named = {label.split for label in read_label_table(root)}
        return [LabelTable(name, root.parent, root) for name in SPLIT_NAMES if name in named]
    if not root.is_dir():
        return []
    for metadata in (root / "metadata.min.json", root / "metadata.json"):
        if metadata.is_file() and _is_lav_df(metadata):
            return [LavDf(name, root, metadata) for name in SPLIT_NAMES]
    splits: list[Split] = [
        DdlAv(name, root / f"{name}_data", root / f"{name}_metadata_workshop")
        for name in SPLIT_NAMES
    ]
    # A folder that merely has a `test_data` in it is no data set, unless a split is asked for.
    if not any(s.metadata.exists() or (split_is_asked and s.media.exists()) for s in splits):
        signs = (*AV1M_TEST_LISTS.values(), *(f"{name}_metadata.json" for name in SPLIT_NAMES))
        if not any((root / sign).exists() for sign in signs):
            return []
        splits = [AvDeepfake1M.find(root, name) for name in ("train", "val", *AV1M_TEST_LISTS)]
    return [split for split in splits if split.media.exists() or split.metadata.exists()]


def _is_lav_df(metadata: UPath) -> bool:
    """Tell LAV-DF's metadata.json from the one that many an ordinary folder has."""
    with metadata.open("rb") as file:
        return b'"fake_periods"' in file.read(2**16)


def usual_split(split_name: str | None) -> str | None:
    """Spell a split's name so that `Dev` and `val` are equal."""
    name = split_name and split_name.strip().lower()
    return name and SPLITS.get(name, name)


def _found(folder: UPath) -> list[str]:
    return [below(folder, path) for path in find_files(folder)]


def below(root: UPath, path: UPath) -> str:
    return "/".join(path.parts[len(root.parts) :])
