"""Pad stretches of videos' features into the network's input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from erf_tfd.core.clock import Modality
from erf_tfd.core.features import VideoFeatures
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.model.steps import Steps


@dataclass(frozen=True, eq=False)
class Excerpt:
    video: VideoFeatures
    frames: range

    def modalities(self) -> tuple[Modality, ...]:
        """List the modalities that it has evidence in."""
        within = slice(self.frames.start, self.frames.stop)
        return tuple(m for m, features in self.video.items() if features.present[within].any())


def collate(
    excerpts: Sequence[Excerpt], encoders: Mapping[Modality, Encoder]
) -> dict[Modality, Steps]:
    return {m: steps.to(encoders[m].device) for m, steps in pad(excerpts, encoders).items()}


def pad(excerpts: Sequence[Excerpt], encoders: Mapping[Modality, Encoder]) -> dict[Modality, Steps]:
    """Pad excerpts, in half precision on the host. A modality with no evidence is left out."""
    n_frames = max(len(excerpt.frames) for excerpt in excerpts)
    batch = {}
    for modality, encoder in encoders.items():
        rate = encoder.steps_per_frame
        values = np.zeros((len(excerpts), n_frames * rate, encoder.width), np.float16)
        mask = np.zeros(values.shape[:2], bool)
        for row, excerpt in enumerate(excerpts):
            if features := excerpt.video.get(modality):
                start, stop = excerpt.frames.start, excerpt.frames.stop
                present = features.present[start:stop].repeat(rate)
                values[row, : len(present)] = features.values[start * rate : stop * rate]
                mask[row, : len(present)] = present
        if mask.any():
            values[~mask] = 0
            batch[modality] = Steps(torch.from_numpy(values), torch.from_numpy(mask))
    return batch
