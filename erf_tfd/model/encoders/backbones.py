"""What the frozen parts of encoders share: their stream, and any pretrained network."""

from abc import abstractmethod
from threading import Lock

import numpy as np
import torch
from scipy.ndimage import binary_opening
from torch import nn

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.media.blocks import Block, Stream
from erf_tfd.media.picture import Picture
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.settings.section import Section

SHORTEST_FRAMES = 5
SILENCE = 3 / 2**15
"""Anything quieter is the dither of 16-bit sound."""

_loading = Lock()
_loaded: dict[tuple[Section, str, torch.device], nn.Module] = {}


class PictureBackbone(Encoder):
    modality = "visual"
    steps_per_frame = 1
    frame_size: int
    longest_still_frames: int | None = None

    def open(self, source: Source) -> Stream:
        return Picture(source, self.frame_size, self.longest_still_frames)


class SoundBackbone(Encoder):
    modality = "audio"

    def open(self, source: Source) -> Stream:
        return Sound(source)

    def evidence(self, window: Block) -> np.ndarray:
        """Mark the frames with evidence: all but digital silence that is long, or all there is."""
        silent = np.ptp(window.values, axis=1) < SILENCE
        nothing = silent.all() or len(window) < SHORTEST_FRAMES
        return window.present & ~(binary_opening(silent, np.ones(FRAME_RATE_HZ)) | nothing)


class Pretrained(Encoder):
    """A pretrained network, loaded on first use. It is no submodule, so it is never saved."""

    @property
    def variant(self) -> str:
        """What, beside the settings, decides the weights that `load` gives."""
        return ""

    @abstractmethod
    def load(self) -> nn.Module: ...

    def pretrained(self) -> nn.Module:
        with _loading:
            if (key := (self.settings, self.variant, self.device)) not in _loaded:
                with torch.random.fork_rng(devices=[]):  # Only a first use would draw on it.
                    _loaded[key] = self.load().requires_grad_(False).eval().to(self.device)
            return _loaded[key]
