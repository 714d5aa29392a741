"""The small speech backbone, and how it is distilled from wav2vec2."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from transformers import Wav2Vec2Config, Wav2Vec2Model
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.model.checkpoint import SHIPPED_MODEL, read_model
from erf_tfd.model.encoders import transients
from erf_tfd.model.encoders.distilled_speech import DistilledSpeech
from erf_tfd.model.encoders.speech_network import SpeechNetwork
from erf_tfd.sample import speech
from erf_tfd.settings.schema import load_preset
from erf_tfd.training import start
from erf_tfd.training.speech_teacher import load_teacher, prune
from erf_tfd.training.splits import read_dataset
from erf_tfd.training.trainer import train
from tests.training.clips import write_table

TINY = """
[visual]
backbone = {{ frame_size = 32 }}
channels = [8]
[audio.backbone]
repository = "{}"
n_layers = 2
normalise = true
[audio.backbone.student]
conv_widths = [12, 12, 12, 12, 12, 12, 24]
width = 128
n_position_taps = 15
n_heads = 1
mlp_width = 32
radius_steps = 75
[network]
width = 16
n_levels = 2
[training]
distil = true
encoder_epochs = {{ audio = 3, visual = 0 }}
epochs = 1
"""


@pytest.fixture
def config(tmp_path):
    """Settings that distil a tiny wav2vec2 with random weights."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 64}
    sizes |= {"conv_dim": [24] * 7, "num_hidden_layers": 2, "num_conv_pos_embeddings": 16}
    Wav2Vec2Model(Wav2Vec2Config(**sizes)).save_pretrained(tmp_path / "teacher")
    (tmp_path / "tiny.toml").write_text(TINY.format(tmp_path / "teacher"))
    return UPath(tmp_path / "tiny.toml")


def heard(n_clips=1):
    samples = torch.from_numpy(speech()[: n_clips * 16_000]).view(n_clips, -1)
    return samples / samples.std(), torch.ones(n_clips, 50, dtype=torch.bool)


@torch.no_grad()
def test_the_teacher_computes_what_wav2vec2_does(config):
    settings, (samples, mask) = load_preset("base").override(config).audio.backbone, heard()
    original = Wav2Vec2Model.from_pretrained(settings.repository).eval()
    expected = original(F.pad(samples, (40, 40)), output_hidden_states=True).hidden_states
    for own, theirs in zip(load_teacher(settings)(samples, mask), expected, strict=True):
        # Not exactly: the first norm leaves the padding out of its statistics.
        assert (own - theirs).norm() < 0.01 * theirs.norm()


@torch.no_grad()
def test_a_pruned_student_starts_near_its_teacher(config):
    settings, (samples, mask) = load_preset("base").override(config).audio.backbone, heard(7)
    teacher, student = load_teacher(settings), SpeechNetwork(settings.student, 2)

    def error():
        wanted, found = (network(samples[6:], mask[6:])[-1] for network in (teacher, student))
        return float((wanted - found).square().mean())

    at_random = error()
    prune(teacher, student, samples[:6], mask[:6])
    assert error() < at_random / 3


def test_a_distilled_backbone_is_stored_exactly_and_needs_no_teacher(config, tmp_path):
    model, (samples, _) = start.from_preset("base", config), heard()
    frames, present = samples.view(25, 640), torch.ones(25, dtype=torch.bool)
    untrained = model.audio.backbone.encode(frames, present)
    clips = read_dataset([write_table(tmp_path / "set")], model.settings.training, False, False)
    train(model, clips, out := UPath(tmp_path / "model"), UPath(tmp_path / "cache"))
    (tmp_path / "teacher").rename(tmp_path / "gone")
    trained, stored = (x.audio.backbone.encode(frames, present) for x in (model, read_model(out)))
    assert torch.equal(trained, stored) and not torch.allclose(trained, untrained, atol=0.1)


def test_padding_changes_no_step(config):
    backbone = DistilledSpeech(load_preset("base").override(config).audio.backbone)
    frames, lengths = heard(6)[0].view(2, 75, 640), [75, 31]
    present = torch.from_numpy(np.arange(75) < np.c_[lengths])
    batched = backbone.encode_batch(frames * present[..., None], present, lengths)
    alone = backbone.encode(frames[1, :31], present[1, :31])
    heard_by_network = slice(-transients.WIDTH)
    torch.testing.assert_close(
        batched[1, :62, heard_by_network], alone[:, heard_by_network], atol=1e-4, rtol=0
    )


def test_base_starts_from_the_shipped_backbone_and_never_from_a_random_one(tmp_path):
    own, shipped = start.from_preset("base", None).audio, read_model(SHIPPED_MODEL).audio
    assert own.backbone.fingerprint() == shipped.backbone.fingerprint()
    (config := UPath(tmp_path / "c.toml")).write_text("audio.backbone.student.n_heads = 2")
    with pytest.raises(UsageError, match=r"set training\.distil"):
        start.from_preset("base", config)


@pytest.mark.parametrize("change", [{"repository": "microsoft/wavlm-base"}, {"n_layers": 6}])
def test_another_speech_model_runs_whole(change):
    assert (
        load_preset("base").changed({"audio": {"backbone": change}}).audio.backbone.student is None
    )
