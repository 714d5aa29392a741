"""The seconds that each stage takes for a clip, and the whole command against the reference.

python benchmarks/speed.py [--clips 60]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import typer
from upath import UPath

from erf_tfd import load_model
from erf_tfd.clock import FRAME_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.extraction import Extractor
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.hardware import count_cores, has_bfloat16
from erf_tfd.media.source import Source
from erf_tfd.sample import PLANTED, make_streams, speech
from erf_tfd.stages import Stopwatch

MEAN_CLIP_SECONDS = 8.6
# One clip took BA-TFD+ as long as this many fp32 products of two 2048x2048 matrices.
REFERENCE_PRODUCTS = 88
# Core-seconds for a clip, on a processor with bf16.
BUDGETS = {"decoding": 0.07, "audio encoder": 0.27, "visual encoder": 0.08, "after the cache": 0.08}
N_STAGE_CLIPS = 20


def write_clips(
    folder: Path, n_clips: int, shares: Sequence[float] = (0.4, 0.7, 1, 1.3, 1.6)
) -> list[Path]:
    """224x224, 25 fps, H.264 and AAC. Their lengths are these shares of 8.6 s, in turn."""
    frames, samples = make_streams(PLANTED, np.tile(speech(), 2))
    lengths = [round(share * MEAN_CLIP_SECONDS * FRAME_RATE_HZ) for share in shares]
    contents = [encode_mp4(frames[:n], samples[: n * SAMPLES_PER_FRAME]) for n in lengths]
    folder.mkdir()
    paths = [folder / f"{number:05}.mp4" for number in range(n_clips)]
    for number, path in enumerate(paths):
        path.write_bytes(contents[number % len(contents)])
    return paths


def reference_seconds() -> float:
    """The reference's time for a clip on all of this machine's cores, by the yardstick."""
    torch.set_num_threads(count_cores())
    matrix, times = torch.randn(2048, 2048), []
    for _ in range(15):
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    return REFERENCE_PRODUCTS * float(np.median(times))


def stage_seconds(paths: list[Path]) -> dict[str, float]:
    """On one core, without Prefect, after a clip to warm up."""
    torch.set_num_threads(1)
    detector, stopwatch = load_model(device="cpu"), Stopwatch()
    detector.score(paths[0])
    extractor = Extractor(detector.model.encoders.values())
    extractions = extractor.extract([Source(UPath(path)) for path in paths], stopwatch)
    with stopwatch.time("after the cache"):
        detector.score_features([extraction.features for extraction in extractions], stopwatch)
    return {
        name: total / len(paths) for name, total in stopwatch.seconds.items() if name != "cache"
    }


def command_seconds(videos: Path, out: Path) -> float:
    command = [Path(sys.executable).with_name("erf-tfd"), "score", videos, "--out", out]
    start = time.perf_counter()
    subprocess.run(
        [*command, "--cache", out.with_name("cache"), "--device", "cpu"],
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start


def main(clips: int = 60) -> None:
    reference = reference_seconds()
    precision = "bf16" if has_bfloat16(torch.device("cpu")) else "fp32"
    print(f"{count_cores()} cores, {precision}; the reference takes {reference:.2f} s a clip\n")
    with tempfile.TemporaryDirectory() as scratch:
        videos = Path(scratch, "videos")
        paths = write_clips(videos, clips)
        print(f"{'stage':<18}{'core-seconds':>14}{'bf16 budget':>14}")
        for name, seconds in stage_seconds(paths[:N_STAGE_CLIPS]).items():
            print(f"{name:<18}{seconds:>14.3f}{BUDGETS.get(name, ''):>14}")
        print(f"\n{'erf-tfd score':<18}{'seconds a clip':>14}{'x reference':>14}")
        for case in ("empty cache", "cached"):
            seconds = command_seconds(videos, Path(scratch, case)) / clips
            print(f"{case:<18}{seconds:>14.3f}{reference / seconds:>14.1f}")


if __name__ == "__main__":
    typer.run(main)
