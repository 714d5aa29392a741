"""Tiny labelled clips whose forgeries are plain to see, and a tiny copy of the paper's model."""

import json

import numpy as np
from upath import UPath

from erf_tfd.forge.writer import encode_mp4
from erf_tfd.settings.schema import load_preset

TINY_PAPER = """
[visual]
stem_width = 8
depths = [1, 1, 1, 1]
width = 16
stochastic_depth = 0.05
[audio]
hidden_width = 16
n_layers = 1
n_heads = 2
width = 16
[network]
width = 16
n_heads = 2
n_levels = 2
boundary = { n_durations = 16, widths = [16, 8], key_pooling = 4 }
"""
N_FRAMES = 32
SPANS = [
    {"audio": [], "visual": []},
    {"audio": [[0.2, 0.6]], "visual": []},
    {"audio": [], "visual": [[0.6, 1.0]]},
    {"audio": [[0.48, 0.96]], "visual": [[0.48, 0.96]]},
]


def write_config(folder, extra="", **training):
    training = {"epochs": 1, "learning_rate": 5e-3} | training
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in training.items())
    (folder / "tiny.toml").write_text(f"{TINY_PAPER}[training]\n{lines}{extra}")
    return UPath(folder / "tiny.toml")


def tiny_settings(folder, extra="", **training):
    return load_preset("paper").override(write_config(folder, extra, **training))


def write_clip(path, spans=SPANS[0], seed=0, streams=("audio", "visual"), n_frames=N_FRAMES):
    """A forged picture is bright, and a forged sound is a tone."""
    rng = np.random.default_rng(seed)
    frames = np.tile(rng.integers(40, 90, (1, 32, 32, 3), np.uint8), (n_frames, 1, 1, 1))
    samples = rng.normal(0, 0.03, n_frames * 640).astype(np.float32)
    for start, end in spans["visual"]:
        frames[round(start * 25) : round(end * 25), 8:24] = 240
    for start, end in spans["audio"]:
        ticks = np.arange(round(start * 16_000), round(end * 16_000))
        samples[ticks] += 0.4 * np.sin(ticks * 0.6)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        encode_mp4(frames if "visual" in streams else None, samples if "audio" in streams else None)
    )


def write_table(folder, splits=("train", "val"), n_clips=4):
    """Every split has the same clips."""
    rows = ["file,modality,start,end,split"]
    for split in splits:
        for number in range(n_clips):
            file, spans = f"{split}/{split}{number}.mp4", SPANS[number % 4]
            write_clip(folder / file, spans, number)
            forged = [f"{m},{a},{b}" for m, own in spans.items() for a, b in own]
            rows += [f"{file},{cells},{split}" for cells in forged or [",,"]]
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return UPath(folder / "labels.csv")
