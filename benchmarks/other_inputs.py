"""Every other input and command that a user waits for, on a CPU.

python benchmarks/other_inputs.py [CASE...] [--share 1]

The cases are pictures, sound, short, s3, dask and models. With none named, it takes all. `--share`
scales each input: at 1 they are a minute of each picture, an hour of sound, 2,000 one-second
clips, and 100 clips for the rest.
"""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import soundfile
import typer
from clips import MEAN_CLIP_SECONDS, write_clips, write_scene, write_sound
from commands import usage
from speed import HEADING, Run, bare_decoding, score

from erf_tfd.core.clock import SAMPLE_RATE_HZ
from erf_tfd.runtime.hardware import count_cores
from erf_tfd.sample import speech
from erf_tfd.storage.paths import locate
from tests.commands import command
from tests.servers import free_port, running, s3_server

SCENES = {
    "1080p": {},
    "4K": {"height": 2160},
    "1080p, 60 fps": {"rate_hz": 60},
    "1080p, HEVC": {"codec": "libx265"},
    "1080p, AV1": {"codec": "libsvtav1"},
    "1080p, nine faces": {"n_rows": 3},
    "1080p, no face": {"n_rows": 0},
}


@dataclass
class Cases:
    scratch: Path
    share: float

    def clips(self, n_clips: int, *arguments: object) -> Path:
        write_clips(folder := self.scratch / "clips", round(self.share * n_clips), *arguments)
        return folder

    def one_file(self, name: str, path: Path) -> None:
        score(self.scratch, path).show(name, f"bare decoding: {bare_decoding(path):.1f} core-s")

    def pictures(self) -> None:
        os.environ["SVT_LOG"] = "1"
        for name, options in SCENES.items():
            write_scene(video := self.scratch / "scene.mp4", 60 * self.share, **options)
            self.one_file(name, video)

    def sound(self) -> None:
        write_sound(path := self.scratch / "sound.m4a", 3600 * self.share)
        self.one_file("long sound", path)

    def short(self) -> None:
        score(self.scratch, self.clips(2000, [1.0])).show("one-second clips")

    def s3(self) -> None:
        score(self.scratch, clips := self.clips(100)).show("on disk")
        (folder := self.scratch / "server").mkdir()
        with s3_server(folder):
            for path in clips.iterdir():
                locate(f"s3://bucket/in/{path.name}").write_bytes(path.read_bytes())
            run = score(self.scratch, "s3://bucket/in", "--cache", "s3://bucket/cache")
        run.show("inputs and cache on S3", "core-s and GB are without the server's")

    def dask(self) -> None:
        address = f"tcp://127.0.0.1:{(port := free_port())}"
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        worker = "worker", address, *local, "--nthreads=1", "--no-nanny"
        options = {"stderr": subprocess.DEVNULL, "env": os.environ | {"OMP_NUM_THREADS": "1"}}
        with ExitStack() as stack:
            for words in [("scheduler", "--port", port, *local), *[worker] * count_cores()]:
                stack.enter_context(running(command(*words, program="dask"), **options))
            run = score(self.scratch, self.clips(100), "--dask", address)
        run.show("Dask", "core-s and GB are without the cluster's")

    def models(self) -> None:
        """Time forge, train, score, evaluate and calibrate, on the forged clips."""
        genuine, n_clips = self.scratch / "genuine", round(100 * self.share)
        write_clips(genuine, 3, [MEAN_CLIP_SECONDS])
        for speaker in range(3):
            samples = speech()[speaker * SAMPLE_RATE_HZ :]
            soundfile.write(genuine / f"{speaker}.flac", samples, SAMPLE_RATE_HZ)
        forged, run, cpu = self.scratch / "forged", self.scratch / "run", ("--device", "cpu")
        cached, model = ("--cache", run / "cache"), self.scratch / "model"
        for name, *arguments in [
            ("forge", genuine, "--out", forged, "--clips", n_clips),
            ("train", forged, "--epochs", 1, "--out", model, *cpu),
            ("score", forged, "--out", run, *cpu),
            ("evaluate", run, "--labels", forged),
            ("calibrate", forged, "--false-alarms", 0.2, "--out", model / "set", *cached, *cpu),
        ]:
            Run(n_clips, usage(name, *arguments), {}).show(name)


def main(cases: Annotated[list[str] | None, typer.Argument()] = None, share: float = 1) -> None:
    print(HEADING)
    for name in cases or ("pictures", "sound", "short", "s3", "dask", "models"):
        with tempfile.TemporaryDirectory() as scratch:
            getattr(Cases(Path(scratch), share), name)()


if __name__ == "__main__":
    typer.run(main)
