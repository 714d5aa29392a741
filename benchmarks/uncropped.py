"""Accuracy when the face has to be found and followed.

python benchmarks/uncropped.py SET [--model DIR]

SET is a labelled set of face crops. Each is doubled in size and set in a grey 960x540 frame, first
still and then drifting across it.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from commands import measure
from upath import UPath

from erf_tfd.evaluation.evaluate import evaluate
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.blocks import join
from erf_tfd.media.picture import Picture
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source

SIDE, WIDTH, HEIGHT = 448, 960, 540
DRIFTS_PIXELS = {"still": 0, "drifting": 2}
"""For each frame."""
FIGURES = ("auc", "ap@0.5", "final", "precision", "recall")


def set_in_frame(path: Path, drift: int) -> bytes:
    source = Source(UPath(path), face="whole")
    faces, samples = join(Picture(source, SIDE)).values, join(Sound(source)).values.ravel()
    frames, top = np.full((len(faces), HEIGHT, WIDTH, 3), 110, np.uint8), (HEIGHT - SIDE) // 2
    for number, (frame, face) in enumerate(zip(frames, faces, strict=True)):
        left = min(WIDTH // 4 + drift * number, WIDTH - SIDE)
        frame[top : top + SIDE, left : left + SIDE] = face
    return encode_mp4(frames, samples if len(samples) else None, crf=16)


def main(labelled: Path, model: str = "shipped") -> None:
    for name, drift in DRIFTS_PIXELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            videos, out = Path(scratch, "set"), Path(scratch, "out")
            shutil.copytree(labelled, videos, copy_function=shutil.copyfile)
            for path in videos.rglob("*.mp4"):
                path.write_bytes(set_in_frame(path, drift))
            measure("score", videos, "--out", out, "--model", model, "--face", "track")
            metrics = evaluate(UPath(out), UPath(videos), None)
            faceless = pd.read_parquet(out / "results.parquet").visual_probability.isna()
        figures = ", ".join(f"{key} {metrics[key]:.3f}" for key in FIGURES)
        print(f"{name}: {figures}; no face in {faceless.sum()} of {len(faceless)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
