"""The whole command on a CPU, against the reference, with the seconds of each stage.

python benchmarks/speed.py [CASE...] [--clips 500]

The cases are base, paper, one, hd, sound, short, extract, s3 and forge. With none, it takes all.
gpu.py, training.py and outputs.py time the rest.
"""

import json
import os
import tempfile
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import av
import numpy as np
import soundfile
import torch
import typer
from clips import MEAN_CLIP_SECONDS, write_clips, write_hd
from commands import measure
from upath import UPath

from erf_tfd import load_model
from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLE_RATE_HZ
from erf_tfd.model.checkpoint import new_model, save_model
from erf_tfd.runtime.hardware import count_cores, has_bfloat16
from erf_tfd.sample import speech
from erf_tfd.settings.schema import load_preset
from erf_tfd.storage.paths import locate
from tests.servers import s3_server

# One clip took BA-TFD+ as long as this many fp32 products of two 2048x2048 matrices.
REFERENCE_PRODUCTS = 88
AFTER_THE_CACHE = ("fusion", "classification", "localization", "aggregation")


def reference_seconds() -> float:
    """The reference's time for a clip on all of this machine's cores, by the yardstick."""
    torch.set_num_threads(count_cores())
    matrix = torch.randn(2048, 2048)
    return REFERENCE_PRODUCTS * median_seconds(lambda: matrix @ matrix, 15)


def median_seconds(work, n_times: int) -> float:
    times = []
    for _ in range(n_times):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


@dataclass
class Cases:
    scratch: Path
    n_clips: int
    reference: float

    def show(self, name: str, n_clips: int, seconds: float, gigabytes: float, more: str = ""):
        each = seconds / n_clips
        figures = f"{n_clips:>6}{each:>10.3f}{self.reference / each:>8.1f}{gigabytes:>6.1f}"
        print(f"{name:<26}{figures}   {more}", flush=True)

    def score(self, name: str, videos: object, *options: object) -> dict[str, float]:
        out = self.scratch / name
        measured = measure("score", videos, "--out", out, "--device", "cpu", *options)
        run = json.loads((out / "run.json").read_text())
        n_clips = run["counts"]["videos"]
        stages = {stage: total / n_clips for stage, total in run["seconds"].items()}
        stages["after the cache"] = sum(stages.pop(stage) for stage in AFTER_THE_CACHE)
        del stages["elapsed"]
        self.show(name, n_clips, *measured, ", ".join(f"{k} {x:.3f}" for k, x in stages.items()))
        return stages | {"command": measured[0]}

    def clips(self, name: str, share: float, *arguments, **options) -> Path:
        folder = self.scratch / f"{name} clips"
        write_clips(folder, max(1, round(share * self.n_clips)), *arguments, **options)
        return folder

    def base(self) -> None:
        videos, cache = self.clips("base", 1), self.scratch / "cache"
        self.score("base", videos, "--cache", cache)
        self.score("base, features cached", videos, "--cache", cache)

    def paper(self) -> None:
        save_model(new_model(load_preset("paper")), UPath(model := self.scratch / "paper model"))
        self.score("paper", self.clips("paper", 0.2), "--model", model)
        full = self.clips("full", 0.08, [512 / FRAME_RATE_HZ])
        self.score("paper, 512 frames", full, "--model", model)

    def one(self) -> None:
        [clip] = self.clips("one", 0, [MEAN_CLIP_SECONDS]).iterdir()
        for turn in range(3):
            self.score(f"one clip, turn {turn + 1}", clip)
        print(f"--help: {median_seconds(lambda: measure('--help'), 5):.2f} s")
        detector = load_model(device="cpu")
        print(f"detector.score: {median_seconds(lambda: detector.score(clip), 7):.2f} s")

    def hd(self) -> None:
        write_hd(video := self.scratch / "hd.mp4", seconds=60)
        self.score("1080p, one minute", video)
        with patch.dict(os.environ, OMP_NUM_THREADS="1"):  # Its seconds are then a core's.
            stages = self.score("the same, on one thread", video)
        with av.open(str(video)) as container:
            container.streams.video[0].cctx.thread_count = 1
            bare = median_seconds(lambda: deque(container.decode(), maxlen=0), 1)
        models = stages["audio encoder"] + stages["visual encoder"] + stages["after the cache"]
        ratio = (stages["decoding"] + models) / (bare + models)
        print(f"bare decoding: {bare:.1f} s. Against that and the models: {ratio:.2f} times")

    def sound(self) -> None:
        self.score("sound only", self.clips("sound", 0.2, picture=False))

    def short(self) -> None:
        self.score("one-second clips", self.clips("short", 4, [1.0]))

    def extract(self) -> None:
        videos = self.clips("extract", 0.2)
        measured = measure("extract", videos, "--cache", self.scratch / "f", "--device", "cpu")
        self.show("extract", len(list(videos.iterdir())), *measured)

    def s3(self) -> None:
        (folder := self.scratch / "server").mkdir()
        with s3_server(folder):
            for path in self.clips("s3", 0.2).iterdir():
                locate(f"s3://bucket/in/{path.name}").write_bytes(path.read_bytes())
            self.score("inputs and cache on S3", "s3://bucket/in", "--cache", "s3://bucket/cache")

    def forge(self) -> None:
        genuine, n_clips = self.clips("forge", 0, [MEAN_CLIP_SECONDS]), self.n_clips // 5
        soundfile.write(genuine / "speech.flac", speech(), SAMPLE_RATE_HZ)
        measured = measure("forge", genuine, "--out", self.scratch / "forged", "--clips", n_clips)
        self.show("forge", n_clips, *measured)


CASES = ["base", "paper", "one", "hd", "sound", "short", "extract", "s3", "forge"]


def main(cases: Annotated[list[str] | None, typer.Argument()] = None, clips: int = 500) -> None:
    reference = reference_seconds()
    precision = "bf16" if has_bfloat16(torch.device("cpu")) else "fp32"
    print(f"{count_cores()} cores, {precision}; the reference takes {reference:.2f} s a clip\n")
    print(f"{'':<26}{'clips':>6}{'s a clip':>10}{'x ref':>8}{'GB':>6}   a worker's s a clip")
    with tempfile.TemporaryDirectory() as scratch:
        for name in cases or CASES:
            getattr(Cases(Path(scratch), clips, reference), name)()


if __name__ == "__main__":
    typer.run(main)
