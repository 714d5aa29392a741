"""Forge a small set, train on it, score it and evaluate it, as a user would."""

import json

import numpy as np
import pytest
import soundfile
import torch
from upath import UPath

from erf_tfd import UsageError, load_model
from erf_tfd.extraction import Extractor
from erf_tfd.forge.footage import Footage
from erf_tfd.forge.picture import GENERATOR_SHARES as PICTURE_GENERATORS
from erf_tfd.forge.picture import forge_picture
from erf_tfd.forge.sound import GENERATOR_SHARES as SOUND_GENERATORS
from erf_tfd.forge.sound import forge_sound
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.faces import Box
from erf_tfd.sample import make_streams, speech
from erf_tfd.settings import load_preset
from erf_tfd.stages import Stopwatch
from erf_tfd.training.examples import read_examples
from tests.commands import run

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


@pytest.mark.parametrize("generator", [*SOUND_GENERATORS, "splice"])
def test_forged_sound_differs_within_its_label_and_nowhere_else(generator):
    genuine = speech()
    forged = forge_sound(genuine, [(1.0, 1.5)], generator, np.random.default_rng(0))
    changed = np.flatnonzero(forged != genuine) / 16_000
    assert (changed[0], changed[-1]) == pytest.approx((1.0, 1.5), abs=0.007)
    assert forged[16_000:24_000].std() == pytest.approx(genuine[16_000:24_000].std(), rel=0.4)


@pytest.mark.parametrize("generator", PICTURE_GENERATORS)
def test_a_forged_picture_differs_within_its_label_and_nowhere_else(generator):
    frames = torch.from_numpy(np.random.default_rng(0).uniform(0, 255, (20, 3, 224, 224))).float()
    footage = Footage(frames, Box(112, 112, 110))
    forged = forge_picture(footage, [(0.28, 0.56)], generator, np.random.default_rng(0))
    changed = forged.frames != frames
    assert changed.flatten(1).any(dim=1).nonzero().flatten().tolist() == list(range(7, 14))
    assert not changed[:, :, :20].any()


@pytest.fixture(scope="module")
def forged(tmp_path_factory):
    genuine = tmp_path_factory.mktemp("genuine")
    frames, samples = make_streams({})
    for speaker in range(3):
        (genuine / f"{speaker}.mp4").write_bytes(encode_mp4(frames[:55], samples[: 55 * 640]))
        soundfile.write(genuine / f"{speaker}.flac", samples[speaker * 32_000 :][:40_000], 16_000)
    out = tmp_path_factory.mktemp("forged")
    run("forge", genuine, "--out", out, "--clips", 32)
    return out


def test_a_forged_set_has_ddl_avs_layout_and_no_speaker_in_two_splits(forged):
    records = [json.loads(path.read_text()) for path in forged.glob("*_workshop/**/*.json")]
    assert len(records) == 32
    splits = {}
    for record in records:
        assert (forged / f"{record['split']}_data" / record["file"]).is_file()
        assert record["file"].startswith("fake_audio") == bool(record["audio_fake_segments"])
        assert ("fake_visual" in record["file"]) == bool(record["visual_fake_segments"])
        for speaker in record["speakers"]:
            assert splits.setdefault(speaker, record["split"]) == record["split"]
    assert set(splits.values()) == {"train", "val", "test"}


def test_a_trained_model_has_learnt_its_training_clips(forged, tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    model, out = tmp_path / "model", tmp_path / "out"
    # Validating on the training clips makes the epoch that is kept the one that fits them best.
    for kind in ("data", "metadata_workshop"):
        for split in ("train", "val"):
            (tmp_path / f"{split}_{kind}").symlink_to(forged / f"train_{kind}")
    run("train", tmp_path, "--out", model, "--config", tmp_path / "small.toml")
    run(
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
    metrics = json.loads(run("evaluate", out, "--labels", forged, "--json").stdout)
    assert metrics["ap@0.5"] > 0.4

    # Training derives the sound's features from the backbone's. They must be extraction's own.
    encoder = load_model(model).model.audio
    sources = [example.source for example in read_examples(UPath(tmp_path), "train")[:3]]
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


def test_a_misspelt_setting_is_named(tmp_path):
    (tmp_path / "a.toml").write_text("[training]\nepoks = 3\n")
    with pytest.raises(UsageError, match=r"training\.epoks: no such setting"):
        load_preset("base").override(UPath(tmp_path / "a.toml"))
