"""Low-rank updates to a speech model's layers."""

import pytest
import torch
from torch.testing import assert_close
from upath import UPath

from erf_tfd.model.checkpoint import new_model, read_model
from erf_tfd.model.encoders.speech_backbone import SpeechConvolutions
from erf_tfd.model.steps import Steps
from erf_tfd.settings.schema import load_preset
from erf_tfd.training.batches import Batch
from erf_tfd.training.splits import read_dataset
from erf_tfd.training.trainer import train
from erf_tfd.training.tuning_stage import TuningStage
from tests.model.test_backbones import FRAMES, PRESENT, save_speech_model
from tests.training.clips import write_table


def tiny_model(folder, model_type="wav2vec2"):
    save_speech_model(folder / "speech", model_type)
    changes = {
        "visual": {"backbone": {"frame_size": 32}, "channels": [8]},
        "audio": {"backbone": {"repository": str(folder / "speech"), "tuning_rank": 2}},
        "network": {"width": 16, "n_levels": 2},
        "training": {"encoder_epochs": {"audio": 3, "visual": 0}, "epochs": 1},
    }
    return new_model(load_preset("base").changed(changes))


@pytest.mark.parametrize("model_type", ["wav2vec2", "wavlm", "hubert"])
def test_scoring_hears_what_training_did_whatever_its_padding(tmp_path, model_type):
    model = tiny_model(tmp_path, model_type)
    backbone, settings = model.audio.backbone, model.settings.training
    untuned = backbone.encode(FRAMES, PRESENT)
    examples = read_dataset(write_table(tmp_path / "set"), settings).training
    stage = TuningStage(model.audio, examples, None, settings)
    for update in stage.updates.matrices:
        torch.nn.init.normal_(update.up, std=1)
    convolved = SpeechConvolutions(backbone.settings).encode(FRAMES, PRESENT)
    padded = Steps(torch.cat([convolved, convolved])[None], (torch.arange(60) < 30)[None])
    given = []
    model.audio.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0]))
    terms = stage.losses(Batch({"audio": padded}, {"audio": torch.tensor([[[2.0, 6]]])}, 1))
    sum(terms.values()).backward()
    assert all(update.up.grad.any() for update in stage.updates.matrices)
    stage.end()
    tuned = backbone.encode(FRAMES, PRESENT)
    assert_close(tuned, given[0][0, :30], atol=1e-4, rtol=0)
    assert (tuned - untuned).abs().max() > 0.1


def test_the_model_folder_holds_the_updates_and_other_models_do_not_get_them(tmp_path):
    model, out = tiny_model(tmp_path), UPath(tmp_path / "model")
    untrained = new_model(model.settings).audio.backbone
    before = untrained.encode(FRAMES, PRESENT)
    dataset = read_dataset(write_table(tmp_path / "set"), model.settings.training)
    train(model, dataset, out, UPath(tmp_path / "cache"))
    stored = read_model(out).audio.backbone
    trained = model.audio.backbone.encode(FRAMES, PRESENT)
    assert torch.equal(trained, stored.encode(FRAMES, PRESENT))
    assert not torch.allclose(trained, before, atol=1e-3)
    assert torch.equal(untrained.encode(FRAMES, PRESENT), before)
    parts = stored, untrained, SpeechConvolutions(stored.settings)
    assert len({part.fingerprint() for part in parts}) == 3
