"""A round trip through an ordinary lossy codec, which is no forgery."""

import io

import av
import numpy as np
import soundfile
import torch
from torch import Tensor

from erf_tfd.clock import SAMPLE_RATE_HZ
from erf_tfd.forge.footage import as_bytes
from erf_tfd.forge.writer import encode_mp4

SOUND_CODECS = (("OGG", "OPUS"), ("OGG", "VORBIS"), ("MP3", "MPEG_LAYER_III"))


def recode_sound(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same number of samples, at the same times."""
    container, codec = SOUND_CODECS[rng.integers(len(SOUND_CODECS))]
    # The scale runs from the best quality, and Opus reaches 32 kbit/s only at 0.9.
    level = rng.uniform(0.8, 0.96) if codec == "OPUS" else rng.uniform(0.3, 0.9)
    file, scale = io.BytesIO(), 2 * abs(samples).max() + 1e-9
    soundfile.write(
        file, samples / scale, SAMPLE_RATE_HZ, codec, format=container, compression_level=level
    )
    file.seek(0)
    return scale * soundfile.read(file, len(samples), fill_value=0, dtype="float32")[0]


def recode_frames(frames: Tensor, rng: np.random.Generator) -> Tensor:
    content = encode_mp4(as_bytes(frames), None, crf=int(rng.integers(18, 33)))
    with av.open(io.BytesIO(content), "r") as container:
        decoded = np.stack([f.to_ndarray(format="rgb24") for f in container.decode(video=0)])
    return torch.from_numpy(decoded).permute(0, 3, 1, 2).contiguous().float()
