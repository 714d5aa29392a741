"""The whole command on a CPU, against the reference and the targets, with each stage's seconds.

python benchmarks/speed.py [base] [paper] [one] [hd] [--clips 500]

With no case named, it takes all four, in about five minutes. `paper` gets a twenty-fifth of the
clips. gpu.py times a GPU, and other_inputs.py everything else that a user waits for.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import av
import numpy as np
import torch
import typer
from clips import MEAN_CLIP_SECONDS, write_clips, write_hd
from commands import Usage, usage
from upath import UPath

from erf_tfd import load_model
from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.model.checkpoint import new_model, save_model
from erf_tfd.runtime.hardware import count_cores, has_bfloat16
from erf_tfd.settings.schema import load_preset

# One clip took BA-TFD+ as long as this many fp32 products of two 2048x2048 matrices.
REFERENCE_PRODUCTS = 88
AFTER_THE_CACHE = ("fusion", "classification", "localization", "aggregation")
HEADING = f"{'':<28}{'clips':>6}{'seconds':>9}{'core-s':>8}{'GB':>5}"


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


def bare_decoding(video: Path) -> float:
    """The core-seconds that FFmpeg takes to decode a file, which is the ceiling for reading it."""
    with av.open(str(video)) as container:
        for stream in container.streams:
            stream.cctx.thread_count = 1
        start = time.process_time()
        deque(container.decode(), maxlen=0)
    return time.process_time() - start


@dataclass(frozen=True)
class Run:
    n_clips: int
    usage: Usage
    stages: dict[str, float]
    """A worker's seconds for a clip."""

    @property
    def seconds_a_clip(self) -> float:
        return self.usage.seconds / self.n_clips

    def show(self, name: str, remark: str = "") -> None:
        figures = "{:>9.1f}{:>8.1f}{:>5.1f}".format(*self.usage)
        print(f"{name:<28}{self.n_clips:>6}{figures}   {remark}", flush=True)
        if self.stages:
            print("    " + ", ".join(f"{name} {x:.3f}" for name, x in self.stages.items()))


def score(scratch: Path, videos: object, *options: object) -> Run:
    out = Path(tempfile.mkdtemp(dir=scratch))
    used = usage("score", videos, "--out", out, "--device", "cpu", *options)
    record = json.loads((out / "run.json").read_text())
    n_clips, seconds = record["counts"]["videos"], record["seconds"]
    seconds["after the cache"] = sum(seconds.pop(stage, 0) for stage in AFTER_THE_CACHE)
    del seconds["elapsed"]
    return Run(n_clips, used, {stage: total / n_clips for stage, total in seconds.items()})


@dataclass
class Cases:
    scratch: Path
    n_clips: int
    reference: float

    def against_reference(self, name: str, target: float, videos: Path, *options: object) -> None:
        run = score(self.scratch, videos, *options)
        each = run.seconds_a_clip
        run.show(name, f"{each:.3f} s a clip: {self.reference / each:.1f} x reference ({target})")

    def base(self) -> None:
        write_clips(videos := self.scratch / "clips", self.n_clips)
        cache = "--cache", self.scratch / "cache"
        target = 50 if has_bfloat16(torch.device("cpu")) else 25
        self.against_reference("base", target, videos, *cache)
        self.against_reference("base, features cached", 200, videos, *cache)

    def paper(self) -> None:
        save_model(new_model(load_preset("paper")), UPath(model := self.scratch / "paper"))
        write_clips(mixed := self.scratch / "mixed", 5 * max(1, self.n_clips // 125))
        self.against_reference("paper", 6, mixed, "--model", model)
        n_full = 2 * max(1, self.n_clips // 100)
        write_clips(full := self.scratch / "full", n_full, [512 / FRAME_RATE_HZ])
        self.against_reference("paper, 512 frames", 2.5, full, "--model", model)

    def one(self) -> None:
        [clip] = write_clips(self.scratch / "one", 1, [MEAN_CLIP_SECONDS])
        runs = sorted((score(self.scratch, clip) for _ in range(3)), key=lambda run: run.usage)
        importing = median_seconds(
            lambda: subprocess.run([sys.executable, "-c", "import torch"]), 3
        )
        ratio = runs[1].usage.seconds / importing
        runs[1].show("one clip", f"{ratio:.1f} x the {importing:.1f} s of importing torch (4)")
        detector = load_model(device="cpu")
        seconds = median_seconds(lambda: detector.score(clip), 7)
        print(f"{'detector.score':<28}{1:>6}{seconds:>9.2f}{'':>13}   (0.4 s)", flush=True)

    def hd(self) -> None:
        write_hd(video := self.scratch / "hd.mp4", seconds=60)
        remark = f"(12 s); bare decoding takes {bare_decoding(video):.1f} core-s"
        score(self.scratch, video).show("a minute of 1080p", remark)


def main(cases: Annotated[list[str] | None, typer.Argument()] = None, clips: int = 500) -> None:
    reference = reference_seconds()
    precision = "bf16" if has_bfloat16(torch.device("cpu")) else "fp32"
    print(f"{count_cores()} cores, {precision}; the reference takes {reference:.2f} s a clip")
    print(f"Targets are in brackets. Under each row: a worker's seconds for a clip.\n\n{HEADING}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in cases or ("base", "paper", "one", "hd"):
            getattr(Cases(Path(scratch), clips, reference), name)()


if __name__ == "__main__":
    typer.run(main)
