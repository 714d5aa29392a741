"""Recognise a data set from its root, and read its splits."""

from dataclasses import dataclass
from typing import Literal

from upath import UPath

from erf_tfd.datasets.files import find_files
from erf_tfd.datasets.labels import Label, read_labels
from erf_tfd.errors import UsageError

Layout = Literal["ddl-av", "av1m"]
SPLIT_NAMES = ("train", "val", "test")
DDL_AV_GENUINE = "real_audio_real_visual"


@dataclass(frozen=True)
class Split:
    name: str
    layout: Layout
    media: UPath
    """The folder that the labels' `file` is below."""
    metadata: UPath

    def labels(self) -> list[Label]:
        """One label for each video; none at all for an unlabelled split."""
        if self.layout == "av1m":
            return read_labels(self.metadata) if self.metadata.exists() else []
        return self._ddl_av_labels() if self.metadata.exists() else []

    def _ddl_av_labels(self) -> list[Label]:
        records = find_files(self.metadata, {".json"})
        labels = {label.file: label for path in records for label in read_labels(path)}
        # Only fake videos are sure to have a record.
        for path in find_files(self.media):
            if (file := below(self.media, path)) in labels:
                continue
            if not file.startswith(f"{DDL_AV_GENUINE}/"):
                raise UsageError(f"{path} is not under {DDL_AV_GENUINE}, yet has no label record")
            labels[file] = Label(file=file, modify_type=DDL_AV_GENUINE)
        return sorted(labels.values(), key=lambda label: label.file)


def find_splits(root: UPath, only: str | None = None) -> list[Split]:
    """The splits of a data set. Any other folder has none."""
    splits = [
        Split(name, "ddl-av", root / f"{name}_data", root / f"{name}_metadata_workshop")
        for name in SPLIT_NAMES
    ]
    # A folder that merely has a `test_data` in it is no data set, unless a split is asked for.
    if not any(split.metadata.exists() or (only and split.media.exists()) for split in splits):
        splits = [
            Split(name, "av1m", root / name, root / f"{name}_metadata.json") for name in SPLIT_NAMES
        ]
        if not any(
            path.exists() for path in (root / "test_files.txt", *(s.metadata for s in splits))
        ):
            splits = []
    splits = [split for split in splits if split.media.exists() or split.metadata.exists()]
    if only is None:
        return splits
    if chosen := [split for split in splits if split.name == only]:
        return chosen
    found = (
        f"it has {', '.join(s.name for s in splits)}" if splits else "it is not a data set's root"
    )
    raise UsageError(f"{root} has no split {only!r}: {found}")


def below(root: UPath, path: UPath) -> str:
    return "/".join(path.parts[len(root.parts) :])
