"""The labelled clips of a data set."""

from dataclasses import dataclass

from upath import UPath

from erf_tfd.clock import FRAME_RATE_HZ, MODALITIES, Modality, Span
from erf_tfd.datasets.files import find_sidecar
from erf_tfd.datasets.labels import Label
from erf_tfd.datasets.layouts import Layout, find_splits
from erf_tfd.errors import UsageError
from erf_tfd.media.source import Source


@dataclass(frozen=True)
class Example:
    source: Source
    label: Label
    layout: Layout

    def spans_within(self, modality: Modality, frames: range) -> list[Span]:
        """The forged parts of a stretch of the clip, timed from that stretch's start."""
        first, last = frames.start / FRAME_RATE_HZ, frames.stop / FRAME_RATE_HZ
        clipped = ((max(a, first), min(b, last)) for a, b in self.label.segments(modality))
        return [(start - first, end - first) for start, end in clipped if end > start]


def read_examples(root: UPath, split_name: str) -> list[Example]:
    [split] = find_splits(root, split_name)
    examples = []
    for label in split.labels():
        path = split.media / label.file
        if not path.exists():
            raise UsageError(f"{split.metadata} lists {label.file}, which is not in {split.media}")
        if label.is_fake and not any(label.segments(modality) for modality in MODALITIES):
            raise UsageError(f"{label.file} is fake, but has no audio or visual fake segments")
        examples.append(Example(Source(path, find_sidecar(path), "whole"), label, split.layout))
    if not examples:
        raise UsageError(f"the {split_name} split of {root} has no labelled clips")
    return examples
