"""Encode one window: at once on a CPU, and on a GPU in a batch with other threads' windows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from erf_tfd.media.blocks import Block
from erf_tfd.runtime.gpu_owner import OWNERS
from erf_tfd.runtime.hardware import fast_precision

if TYPE_CHECKING:
    from erf_tfd.model.encoders.encoder import Encoder

PADDING_FRAMES = 32
"""A batch's length is a multiple of this, since cuDNN and cuFFT plan again for each new shape."""


def encode_window(window: Block, *encoders: "Encoder") -> np.ndarray:
    """Take a window through encoders in turn, each rounded as the cache rounds."""
    device = encoders[0].device
    values, present = torch.from_numpy(window.values), torch.from_numpy(window.present)
    if owner := OWNERS.get(device.type):
        # Pinned here, by many threads, so that the owner's copy does not have to wait.
        item = _Item(values.pin_memory() if device.type == "cuda" else values, window.present)
        values, copied = owner.call_in_batch(_Encoding(encoders), item, len(window))
        if copied:
            copied.synchronize()
        return values.numpy().copy()  # Or a long video would keep each of its batches.
    with torch.inference_mode(), fast_precision(device):
        for encoder in encoders:
            values = encoder.encode(values, present).half().unflatten(0, (len(window), -1))
    return values.numpy()


class _Item(NamedTuple):
    values: Tensor
    present: np.ndarray


@dataclass(frozen=True)
class _Encoding:
    encoders: tuple["Encoder", ...]

    @property
    def name(self) -> str:
        return " and ".join(type(encoder).__name__ for encoder in self.encoders)

    @torch.inference_mode()
    def __call__(self, items: list[_Item]) -> list[tuple[Tensor, torch.cuda.Event | None]]:
        """Start a batch. Each result is on the host once its event has passed."""
        device, lengths = self.encoders[0].device, [len(item.present) for item in items]
        longest = min(e.window_frames + 2 * e.context_frames for e in self.encoders)
        n_frames = max(*lengths, min(longest, max(lengths) + -max(lengths) % PADDING_FRAMES))
        first, known = items[0].values, np.zeros((len(items), n_frames), bool)
        values = torch.zeros(*known.shape, *first.shape[1:], dtype=first.dtype, device=device)
        for row, (item, n) in enumerate(zip(items, lengths, strict=True)):
            values[row, :n].copy_(item.values, non_blocking=True)
            known[row, :n] = item.present
        present = torch.from_numpy(known).to(device, non_blocking=True)
        with fast_precision(device):
            for encoder in self.encoders:
                steps = encoder.encode_batch(values, present, lengths)
                values = steps.half().unflatten(1, (n_frames, -1))
        found, copied = values.contiguous().to("cpu", non_blocking=True), None
        if device.type == "cuda":
            copied = torch.cuda.Event(blocking=True)  # Or each waiting thread would spin.
            copied.record(torch.cuda.current_stream(device))
        return [(found[row, :n], copied) for row, n in enumerate(lengths)]
