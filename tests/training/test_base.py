"""Train `base` on a small forged set, score it and evaluate it, as a user would."""

import json

import numpy as np
from upath import UPath

from erf_tfd import load_model
from erf_tfd.datasets.files import find_files
from erf_tfd.media.source import Source
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.runtime.stopwatch import Stopwatch
from tests.commands import invoke

SMALL = """
[visual]
backbone = { frame_size = 64 }
channels = [8, 16]
[network]
width = 32
n_levels = 3
[training]
encoder_epochs = { audio = 8, visual = 2 }
epochs = 12
batch_size = 2
learning_rate = 3e-3
"""


def test_a_trained_model_has_learnt_its_training_clips(flows, forged, tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    model, out = tmp_path / "model", tmp_path / "out"
    # Validating on the training clips makes the epoch that is kept the one that fits them best.
    for kind in ("data", "metadata_workshop"):
        for split in ("train", "val"):
            (tmp_path / f"{split}_{kind}").symlink_to(forged / f"train_{kind}")
    invoke("train", tmp_path, "--out", model, "--config", tmp_path / "small.toml")
    invoke(
        "score",
        tmp_path,
        "--split",
        "train",
        "--model",
        model,
        "--out",
        out,
        "--cache",
        model / "cache",
    )
    metrics = json.loads(invoke("evaluate", out, "--labels", forged, "--json").stdout)
    assert metrics["ap@0.5"] > 0.4

    # Training derives the sound's features from the backbone's. They must be extraction's own.
    encoder = load_model(model).model.audio
    sources = [Source(path) for path in find_files(UPath(tmp_path / "train_data"))[:3]]
    cached = Extractor([encoder], UPath(model / "cache")).extract(sources, Stopwatch())
    for source, extraction in zip(sources, cached, strict=True):
        fresh = encoder.extract(source)
        assert len(fresh.values) and not extraction.fresh
        np.testing.assert_allclose(
            extraction.features["audio"].values[fresh.present.repeat(2)],
            fresh.values[fresh.present.repeat(2)],
            atol=0.02,
            rtol=0.02,
        )
