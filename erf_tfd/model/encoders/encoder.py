"""What all encoders share: streaming in windows, rounding, and an identity for the cache."""

import hashlib
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from erf_tfd.clock import FRAME_RATE_HZ, Modality
from erf_tfd.features import Features
from erf_tfd.hardware import fast_precision
from erf_tfd.media.blocks import Block, Stream, windows
from erf_tfd.media.source import Source
from erf_tfd.settings import Section
from erf_tfd.stages import Stopwatch


class Encoder(nn.Module, ABC):
    """Steps lie on the clock: the first is centred half a step after time zero."""

    modality: Modality
    steps_per_frame: int
    width: int
    window_frames: int
    context_frames: int
    anchor: Tensor

    def __init__(self, settings: Section) -> None:
        super().__init__()
        self._settings = settings
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    @property
    def rate_hz(self) -> int:
        return self.steps_per_frame * FRAME_RATE_HZ

    @abstractmethod
    def open(self, source: Source) -> Stream: ...

    @abstractmethod
    def encode(self, window: Block) -> Tensor:
        """[steps, width]"""

    def extract(self, source: Source, stopwatch: Stopwatch | None = None) -> Features:
        stopwatch = stopwatch or Stopwatch()
        stream = self.open(source)
        values, present = [np.empty((0, self.width), np.float16)], [np.empty(0, bool)]
        decoded = windows(stream, self.window_frames, self.context_frames)
        for window, owned in stopwatch.iterate("decoding", decoded):
            with stopwatch.time(f"{self.modality} encoder"):
                by_frame = self._encode_rounded(window).reshape(len(window), -1)
            values.append(by_frame[owned].reshape(-1, self.width))
            present.append(window.present[owned])
        return Features(
            np.concatenate(values), np.concatenate(present), stream.end_seconds, stream.damaged
        )

    def _encode_rounded(self, window: Block) -> np.ndarray:
        if not window.present.any():
            return np.zeros((len(window) * self.steps_per_frame, self.width), np.float16)
        with torch.inference_mode(), fast_precision(self.device):
            return self.encode(window).half().cpu().numpy()

    def fingerprint(self) -> str:
        """Changes with anything about this encoder that would change its features."""
        digest = hashlib.sha256(self._settings.model_dump_json().encode())
        for name, tensor in sorted(self.state_dict().items()):
            digest.update(name.encode() + tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]
