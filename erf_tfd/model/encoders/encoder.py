"""What all encoders share: streaming in windows, rounding, and an identity for the cache."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality
from erf_tfd.core.features import Features
from erf_tfd.core.tracks import Track
from erf_tfd.errors import DecoderProcessError, MediaError, TransientError
from erf_tfd.media.blocks import Block, Stream, join, windows
from erf_tfd.media.isolation import decode_in_subprocess
from erf_tfd.media.picture import Picture, RecordedFaces
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.window_batches import encode_window
from erf_tfd.model.version_1 import describe
from erf_tfd.runtime.gpu_server import GpuClient
from erf_tfd.runtime.hardware import gpu_memory_errors
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.settings.section import Section

N_FACES_AT_ONCE = 4
"""They share one decoding, and each holds a window of frames in memory."""


class Encoder(nn.Module, ABC):
    """Turns a stream into steps on the clock. The first is centred half a step after time zero."""

    settings: Any
    modality: Modality
    steps_per_frame: int
    width: int
    window_frames: int
    context_frames: int
    anchor: Tensor
    remote: GpuClient | None = None
    """The process that computes for this one, on its GPU."""

    def __init__(self, settings: Section) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.anchor.device

    @property
    def device_type(self) -> str:
        """The kind of device that does its computing, here or in another process."""
        return "cuda" if self.remote else self.device.type

    @property
    def rate_hz(self) -> int:
        return self.steps_per_frame * FRAME_RATE_HZ

    @abstractmethod
    def open(self, source: Source) -> Stream: ...

    @abstractmethod
    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        """One window's block to [steps, width]."""

    def encode_batch(self, values: Tensor, present: Tensor, lengths: Sequence[int]) -> Tensor:
        """Windows [clips, frames, ...], padded after their `lengths`, to [clips, steps, width].

        Each gets what `encode` gives it, and then any finite values. Padding is never `present`.
        """
        n_steps = present.shape[1] * self.steps_per_frame
        found = [self.encode(values[row, :n], present[row, :n]) for row, n in enumerate(lengths)]
        return torch.stack([F.pad(steps, (0, 0, 0, n_steps - len(steps))) for steps in found])

    def evidence(self, window: Block) -> np.ndarray:
        """The frames that there is anything to judge in."""
        return window.present

    def extract(self, source: Source, stopwatch: Stopwatch | None = None) -> Features:
        """Encode the main track and, unless it is filtered for training, every further one."""
        stopwatch = stopwatch or Stopwatch()
        main, waiting = self._extract_track(source, stopwatch)
        others, notes = list[Features](), [*main.notes]
        n_at_once = N_FACES_AT_ONCE if self.modality == "visual" else 1
        while waiting and not source.filters:
            tracks, waiting = waiting[:n_at_once], waiting[n_at_once:]
            try:
                if self.modality == "visual":
                    others += self._extract_faces(source, tracks, stopwatch)
                else:
                    other, found = self._extract_track(replace(source, track=tracks[0]), stopwatch)
                    others, waiting = [*others, other], waiting + found
            except (TransientError, DecoderProcessError):
                raise
            except MediaError as error:
                kind = "sound " * (self.modality == "audio")
                notes += [
                    f"{kind}{t.name(self.modality)} was not examined: {error}" for t in tracks
                ]
        return replace(main, others=tuple(others), notes=tuple(notes))

    def _extract_track(self, source: Source, stopwatch: Stopwatch) -> tuple[Features, list[Track]]:
        """Encode one track, and list the further ones that reading it has found."""
        stream = self.open(replace(source, filters=()))
        blocks: Iterable[Block] = decode_in_subprocess(stream, stopwatch.stop)
        for change in source.filters:
            blocks = change(self.modality, blocks)
        encoded = join(self.transform(_reporting(blocks, stopwatch), stopwatch))
        stopwatch.seconds["decoding"] += stream.cost_seconds
        facts = stream.end_seconds, stream.damaged, stream.track
        features = Features(
            self._as_steps(encoded), encoded.present, *facts, notes=(*stream.notes,)
        )
        return features, stream.others

    def _extract_faces(
        self, source: Source, tracks: list[Track], stopwatch: Stopwatch
    ) -> list[Features]:
        """Encode further faces side by side, from one decoding."""
        stream = RecordedFaces(cast(Picture, self.open(source)), tracks)
        faces = stream.split(_reporting(decode_in_subprocess(stream, stopwatch.stop), stopwatch))
        rows = [*zip(*(self.transform(face, stopwatch) for face in faces), strict=True)]
        stopwatch.seconds["decoding"] += stream.cost_seconds
        encoded = [join(row[index] for row in rows) for index in range(len(tracks))]
        return [
            Features(self._as_steps(own), own.present, stream.end_seconds, stream.damaged, track)
            for own, track in zip(encoded, tracks, strict=True)
        ]

    def transform(self, decoded: Iterable[Block], stopwatch: Stopwatch) -> Iterator[Block]:
        """Decoded blocks to features [frames, steps, width], rounded as the cache rounds."""
        return self._in_windows(decoded, stopwatch)

    def _in_windows(
        self, blocks: Iterable[Block], stopwatch: Stopwatch, *before: "Encoder"
    ) -> Iterator[Block]:
        """Encode each window, after taking it through the encoders `before`."""
        encoders = *before, self
        encode = partial(self.remote.call, encode_window) if self.remote else encode_window
        for window, owned in windows(blocks, self.window_frames, self.context_frames):
            with stopwatch.time(f"{self.modality} encoder"), gpu_memory_errors():
                present = encoders[0].evidence(window)
                if present.any():
                    values = encode(Block(window.values, present), *encoders)
                else:
                    values = np.zeros((len(window), self.steps_per_frame, self.width), np.float16)
            yield Block(values, present)[owned]

    def _as_steps(self, encoded: Block) -> np.ndarray:
        return encoded.values.astype(np.float16, copy=False).reshape(-1, self.width)

    def fingerprint(self) -> str:
        """Hash everything about this encoder that would change its features."""
        return digest(describe(self.settings), self.state_dict())[:16]


class TrainedEncoder(Encoder):
    """Trained layers on a frozen backbone, whose output training can cache and use many times."""

    whole_width = 0
    """So many of its first features learn from wholly forged clips, which the others then skip."""

    def __init__(self, settings: Section, backbone: Encoder) -> None:
        if "backbone" in type(settings).model_fields:  # It has pinned its revision by now.
            settings = settings.model_copy(update={"backbone": backbone.settings})
        super().__init__(settings)
        self.backbone = backbone
        self.modality, self.steps_per_frame = backbone.modality, backbone.steps_per_frame

    @abstractmethod
    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        """The backbone's output [clips, steps, its width] to [clips, steps, width]."""

    def augment(self, wide: Tensor, rng: np.random.Generator) -> Tensor:
        """Change one clip's backbone output [steps, its width] for training, keeping its labels."""
        return wide

    def open(self, source: Source) -> Stream:
        return self.backbone.open(source)

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        return self.encode_batch(values[None], present[None], [len(present)])[0]

    def encode_batch(self, values: Tensor, present: Tensor, lengths: Sequence[int]) -> Tensor:
        return self(values.flatten(1, 2), present.repeat_interleave(self.steps_per_frame, dim=1))

    def transform(self, decoded: Iterable[Block], stopwatch: Stopwatch) -> Iterator[Block]:
        """Take a stream that fits one window through both parts at once: a GPU then keeps it."""
        most = min(part.window_frames + part.context_frames for part in (self.backbone, self))
        blocks, first, n_frames = iter(decoded), [], 0
        while n_frames <= most and (block := next(blocks, None)) is not None:
            first.append(block)
            n_frames += len(block)
        if n_frames <= most:
            return self._in_windows(first, stopwatch, self.backbone)
        return self._in_windows(
            self.backbone.transform(chain(iter(first), blocks), stopwatch), stopwatch
        )

    def adapt(self, wide: Features) -> Features:
        """Compute exactly what `extract` would give, from the backbone's cached features."""
        return wide.with_values(self._adapt_track)

    def _adapt_track(self, wide: Features) -> np.ndarray:
        by_frame = wide.values.reshape(-1, self.steps_per_frame, self.backbone.width)
        encoded = join(self._in_windows([Block(by_frame, wide.present)], Stopwatch()))
        return self._as_steps(encoded)


def _reporting(blocks: Iterable[Block], stopwatch: Stopwatch) -> Iterator[Block]:
    for block in blocks:
        yield block
        stopwatch.on_decoded(len(block) / FRAME_RATE_HZ)


def digest(description: str, weights: Mapping[str, Tensor]) -> str:
    """Hash weights a tensor at a time: a copy of all of a large model takes seconds."""
    found = hashlib.sha256(description.encode())
    for name, tensor in sorted(weights.items()):
        found.update(name.encode() + tensor.cpu().numpy().tobytes())
    return found.hexdigest()


def mask_of(lengths: Sequence[int], n_padded: int, device: torch.device) -> Tensor:
    """Mark what is no padding, as [clips, n_padded], without waiting for a GPU."""
    ends = torch.tensor(lengths).to(device, non_blocking=True)
    return torch.arange(n_padded, device=device) < ends[:, None]


def at_present_steps(values: Tensor, present: Tensor) -> Tensor:
    """Put [present steps, width] back into [clips, steps, width], with zeros between."""
    return values.new_zeros(*present.shape, values.shape[-1]).index_put((present,), values)


def step_by_step(layers: nn.Module, values: Tensor, present: Tensor) -> Tensor:
    """Apply layers to [clips, steps, width]. In training, batch norm must not see the gaps."""
    if layers.training:
        return at_present_steps(layers(values[present]), present)
    return layers(values.flatten(0, 1)).unflatten(0, present.shape) * present[..., None]
