"""Training one stream, while the other stays as it is."""

import numpy as np
import pytest
import torch
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.model.checkpoint import new_model, save_model
from erf_tfd.segments.evidence import Evidence
from erf_tfd.training import start, trainer
from erf_tfd.training.batches import Batches
from erf_tfd.training.reading import Reader
from erf_tfd.training.splits import read_dataset
from tests.training.clips import SPANS, tiny_settings, write_clip, write_config, write_table

CHOICES = {"extra": '[segments]\nerf = "tree"', "end_to_end": False, "least_threshold": 0.8}


def same(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.fixture
def table(tmp_path):
    """With one training clip of each single stream."""
    table = write_table(tmp_path)
    write_clip(tmp_path / "train/train1.mp4", SPANS[1], streams=["audio"])
    write_clip(tmp_path / "train/train2.mp4", SPANS[2], streams=["visual"])
    return table


def test_a_kept_stream_has_the_weights_and_the_verdicts_that_it_had(table, tmp_path):
    folder = UPath(tmp_path)
    before = new_model(tiny_settings(tmp_path, seed=5, **CHOICES))
    save_model(before, folder / "before")
    config = write_config(tmp_path, **CHOICES)
    model = start.from_preset_keeping("paper", config, folder / "before", "visual")
    untrained = new_model(model.settings)
    trainer.train(model, read_dataset(table, model.settings.training), folder / "out", folder / "c")

    assert same(model.visual, before.visual) and same(model.network.visual, before.network.visual)
    assert not same(model.network.audio, untrained.network.audio)
    assert model.decision.threshold >= 0.8 > before.decision.threshold
    clips = [Evidence(np.full(50, 0.1), np.array([[x, 1, 2]]), x) for x in np.linspace(0.1, 0.9)]
    was, now = (
        [
            decision.probabilities("visual", clip, model.settings.segments)[0] > decision.threshold
            for clip in clips
        ]
        for decision in (before.decision, model.decision)
    )
    assert was == now and any(was) and not all(was)


def test_no_untrained_stream_can_be_kept(tmp_path):
    with pytest.raises(UsageError, match="use --keep"):
        start.from_preset("paper", write_config(tmp_path, kept_stream="visual"))


def test_a_dubbed_clip_keeps_its_own_stream_and_takes_the_others_labels(table, tmp_path):
    model = new_model(tiny_settings(tmp_path))
    dataset = read_dataset(table, model.settings.training)
    examples = dataset.training.where(
        dataset.training.has("audio") != dataset.training.has("visual")
    )
    batches = Batches(examples, Reader(model.encoders, dataset.faults), 1, 32, {}, dubbed_share=1)
    for index in range(2):
        batch = batches.load(np.array([index]), np.random.default_rng(0))
        assert batch.segments["audio"].flatten().tolist() == pytest.approx([5, 15])
        assert batch.segments["visual"].flatten().tolist() == pytest.approx([15, 25])
        assert batch.features["audio"].mask.all() and batch.features["visual"].mask.all()
