"""A round trip through an ordinary lossy codec, which is no forgery."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import av
import numpy as np
from torch import Tensor

from erf_tfd.core.clock import SAMPLE_RATE_HZ
from erf_tfd.forge.filters import equalise
from erf_tfd.forge.footage import as_bytes, as_tensor
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.encoding import sound_frame


@dataclass(frozen=True)
class SoundCodec:
    name: str
    container: str
    rates_hz: tuple[int, ...]
    kilobits_per_second: tuple[int, ...]
    share: float


SOUND_CODECS = (
    SoundCodec("libopus", "ogg", (48_000, 48_000, 16_000), (12, 16, 16, 20, 24, 32), 0.55),
    SoundCodec("aac", "mp4", (16_000, 22_050, 32_000, 44_100), (12, 16, 24, 32, 48), 0.25),
    SoundCodec("libmp3lame", "mp4", (16_000, 22_050, 24_000), (24, 32, 48, 64), 0.2),
)
MU_LAW = SoundCodec("pcm_mulaw", "wav", (8000,), (64,), 1.0)


def recode_sound(
    samples: np.ndarray, rng: np.random.Generator, codecs: Sequence[SoundCodec] = SOUND_CODECS
) -> np.ndarray:
    """Encode and decode a sound. It keeps its number of samples, and their times."""
    codec = codecs[rng.choice(len(codecs), p=[codec.share for codec in codecs])]
    options = {"application": str(rng.choice(["voip", "audio"]))} if codec.name == "libopus" else {}
    file, scale = io.BytesIO(), rng.uniform(1.1, 3) * abs(samples).max() + 1e-9
    with av.open(file, "w", format=codec.container) as container:
        stream = container.add_stream(codec.name, int(rng.choice(codec.rates_hz)), options)
        assert isinstance(stream, av.AudioStream)
        stream.cctx.layout = "mono"
        stream.cctx.bit_rate = 1000 * int(rng.choice(codec.kilobits_per_second))
        container.mux(stream.encode(sound_frame(samples / scale)) + stream.encode(None))
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE_HZ)
    with av.open(io.BytesIO(file.getvalue()), "r") as container:
        frames = [*container.decode(audio=0), None]
        runs = [run.to_ndarray()[0] for frame in frames for run in resampler.resample(frame)]
    decoded = np.concatenate([*runs, np.zeros(len(samples), np.float32)])
    return (scale * decoded[: len(samples)]).astype(np.float32)


def telephone(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Send a sound down a line at 8 kHz, which may also cut what is outside 300 to 3400 Hz."""
    if rng.random() < 0.5:
        samples = equalise(samples, np.array([-40, 0, 0, -40]), [100, 300, 3400, 3900])
    return recode_sound(samples, rng, [MU_LAW])


def recode_frames(frames: Tensor, crf: int) -> Tensor:
    content = encode_mp4(as_bytes(frames), None, crf=crf)
    with av.open(io.BytesIO(content), "r") as container:
        decoded = np.stack([f.to_ndarray(format="rgb24") for f in container.decode(video=0)])
    return as_tensor(decoded).permute(0, 3, 1, 2).contiguous()
