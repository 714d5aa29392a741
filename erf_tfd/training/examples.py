"""Labelled clips, and lists of them that may be millions long."""

import hashlib
import pickle
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from tempfile import TemporaryFile
from threading import Lock
from weakref import finalize

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES, Modality, Span
from erf_tfd.core.features import VideoFeatures
from erf_tfd.datasets.labels import Label
from erf_tfd.media.source import Source


@dataclass(frozen=True)
class Example:
    source: Source
    label: Label
    modalities: tuple[Modality, ...]
    n_frames: int
    """By the file's header, so the stream may be a little shorter."""
    first_frame: int = 0
    """Of the `n_frames` that are trained on, if they are only a part of the file."""
    track: int = 0
    """The face and the sound track that are trained on, if not the main ones."""

    def choose_track(self, video: VideoFeatures) -> VideoFeatures:
        """Take each stream's `track`, or its main one if it has fewer."""
        return {
            m: x.tracks[self.track] if self.track < len(x.tracks) else x for m, x in video.items()
        }

    def spans_within(self, modality: Modality, frames: range) -> list[Span]:
        """The forged parts of a stretch of the clip, timed from that stretch's start."""
        first, last = frames.start / FRAME_RATE_HZ, frames.stop / FRAME_RATE_HZ
        clipped = ((max(a, first), min(b, last)) for a, b in self.label.segments(modality))
        return [(start - first, end - first) for start, end in clipped if end > start]


class Examples:
    """A list of clips in a temporary file. Memory holds only what planning an epoch needs."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._file, self._lock = TemporaryFile(), Lock()  # noqa: SIM115
        finalize(self, self._file.close)
        self._offsets, n_frames, kinds, untimed = array("q"), array("i"), array("b"), array("b")
        digest = hashlib.sha256()
        for example in examples:
            self._offsets.append(self._file.tell())
            pickle.dump(example, self._file)
            n_frames.append(example.n_frames)
            kinds.append(sum(1 << MODALITIES.index(modality) for modality in example.modalities))
            untimed.append(bool(example.label.untimed))
            # No full path and no date, so that a job may copy its data set anew and still resume.
            label, source = example.label, example.source
            n_bytes = source.stamp and source.stamp.n_bytes
            spans = [label.segments(modality) for modality in MODALITIES]
            digest.update(ascii((label.file, spans, n_bytes, source.filters)).encode())
            if label.untimed or example.first_frame or example.track:
                digest.update(ascii((label.untimed, example.first_frame, example.track)).encode())
        self.n_frames, self.kinds = np.array(n_frames), np.array(kinds)
        self.untimed = np.array(untimed, bool)
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> Example:
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[Example]:
        return map(self.__getitem__, range(len(self)))

    def where(self, chosen: np.ndarray) -> "Examples":
        return self if chosen.all() else Examples(self[i] for i in np.flatnonzero(chosen).tolist())

    def has(self, modality: Modality) -> np.ndarray:
        """Tell, for each clip, whether it has this stream."""
        return self.kinds & (1 << MODALITIES.index(modality)) > 0

    def having(self, modality: Modality) -> "Examples":
        return self.where(self.has(modality))

    def at_most(self, n_examples: int, seed: int) -> "Examples":
        return self.where(np.random.default_rng(seed).permutation(len(self)) < n_examples)
