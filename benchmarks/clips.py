"""The clips that the benchmarks time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from erf_tfd.clock import FRAME_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.sample import PLANTED, make_streams, speech

MEAN_CLIP_SECONDS = 8.6
MIXED_SECONDS = tuple(share * MEAN_CLIP_SECONDS for share in (0.4, 0.7, 1, 1.3, 1.6))


def write_clips(
    folder: Path, n_clips: int, seconds: Sequence[float] = MIXED_SECONDS, picture: bool = True
) -> list[Path]:
    """224x224, 25 fps, H.264 and AAC, of these lengths in turn."""
    lengths = [round(length * FRAME_RATE_HZ) for length in seconds]
    frames, samples = make_streams(PLANTED, np.tile(speech(), 2 + max(lengths) // 350))
    contents = [
        encode_mp4(frames[:n] if picture else None, samples[: n * SAMPLES_PER_FRAME])
        for n in lengths
    ]
    folder.mkdir()
    paths = [folder / f"{number:05}.mp4" for number in range(n_clips)]
    for number, path in enumerate(paths):
        path.write_bytes(contents[number % len(contents)])
    return paths
