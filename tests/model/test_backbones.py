"""Pretrained backbones by name, and from the user's own files."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers
from torch.nn import functional as F
from torch.testing import assert_close
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function
from upath import UPath

from erf_tfd import UsageError, load_model
from erf_tfd.model.checkpoint import new_model, save_model
from erf_tfd.model.encoders.byol_a import ByolA
from erf_tfd.model.encoders.image_backbone import ImageBackbone
from erf_tfd.model.encoders.speech_backbone import SpeechBackbone
from erf_tfd.sample import speech
from erf_tfd.settings.schema import (
    ByolASettings,
    ImageBackboneSettings,
    SpeechBackboneSettings,
    load_preset,
)
from erf_tfd.training import trainer
from erf_tfd.training.splits import read_dataset
from tests.training.clips import write_table

EXAMPLE = UPath(Path(__file__).parents[2] / "examples/wavlm-clip.toml")
FRAMES = torch.from_numpy(speech()[32_000:][: 15 * 640]).view(15, 640)
PRESENT = torch.ones(15, dtype=bool)


def save_speech_model(folder, model_type, **changes):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(
        model_type, num_hidden_layers=3, conv_dim=[16] * 7, **sizes, **changes
    )
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize("model_type", ["wav2vec2", "wavlm", "hubert"])
def test_a_speech_backbone_gives_the_chosen_layer(tmp_path, model_type):
    whole = save_speech_model(tmp_path, model_type)
    backbone = SpeechBackbone(SpeechBackboneSettings(repository=str(tmp_path), n_layers=2))
    samples = F.pad((FRAMES.flatten() - FRAMES.mean()) / FRAMES.std(), (40, 40))
    expected = whole(samples[None], output_hidden_states=True).hidden_states[2][0]
    assert_close(backbone.encode(FRAMES, PRESENT)[:, :32], expected, atol=1e-4, rtol=0)


def test_a_speech_model_that_asks_for_plain_samples_gets_them(tmp_path):
    whole = save_speech_model(tmp_path, "wavlm", feat_extract_norm="layer", conv_bias=True)
    settings = SpeechBackboneSettings(repository=str(tmp_path), n_layers=2)
    normalising = SpeechBackbone(settings)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(tmp_path)
    plain = SpeechBackbone(settings)
    states = whole(F.pad(FRAMES.flatten(), (40, 40))[None], output_hidden_states=True).hidden_states
    found, other = plain.encode(FRAMES, PRESENT), normalising.encode(FRAMES, PRESENT)
    assert_close(found[:, :32], states[2][0], atol=1e-4, rtol=0)
    assert (found - other)[:, :32].abs().max() > 0.1 and torch.equal(found[:, 32:], other[:, 32:])
    assert plain.fingerprint() != normalising.fingerprint()


@pytest.mark.parametrize("fault", ["renamed", "resized"])
def test_speech_weights_that_would_stay_random_are_refused(tmp_path, fault):
    state = save_speech_model(tmp_path, "wav2vec2").state_dict()
    key = "encoder.layers.0.attention.q_proj.bias"
    state |= {f"other.{key}": state.pop(key)} if fault == "renamed" else {key: torch.ones(5)}
    safetensors.torch.save_file(state, tmp_path / "model.safetensors", {"format": "pt"})
    backbone = SpeechBackbone(SpeechBackboneSettings(repository=str(tmp_path), n_layers=1))
    with pytest.raises(UsageError, match=f"1 are missing or of another shape, such as {key}"):
        backbone.encode(FRAMES, PRESENT)


@pytest.mark.parametrize(
    ("model_type", "changes", "n_layers", "message"),
    [
        ("wavlm", {}, 4, "has only 3 layers"),
        ("wavlm", {"conv_stride": [5, 2, 2, 2, 2, 2, 1]}, 1, "50 steps a second"),
        ("bert", {}, 1, "is none of wav2vec2, wavlm, hubert"),
    ],
)
def test_a_speech_model_that_does_not_fit_is_refused(
    tmp_path, model_type, changes, n_layers, message
):
    save_speech_model(tmp_path, model_type, **changes)
    with pytest.raises(UsageError, match=message):
        SpeechBackbone(SpeechBackboneSettings(repository=str(tmp_path), n_layers=n_layers))


def test_an_image_backbone_gives_timms_own_features_and_is_pinned():
    backbone = ImageBackbone(ImageBackboneSettings(name="resnet18.a1_in1k"))
    assert len(backbone.settings.revision) == 40 and not backbone.state_dict()
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_model_data_config(model) | {"crop_pct": 1.0}
    frames = torch.randint(256, (2, 224, 224, 3), dtype=torch.uint8)
    expected = model(timm.data.create_transform(**config)(frames.movedim(-1, 1) / 255))
    assert_close(backbone.encode(frames, PRESENT[:2]), expected, atol=1e-3, rtol=0)
    for name in ("no_such_model", "resnet18.no_such_tag"):
        with pytest.raises(UsageError, match="timm has no pretrained model"):
            ImageBackbone(ImageBackboneSettings(name=name))


def test_the_runner_ups_recipe_trains_and_scores_with_smaller_models(tmp_path):
    recipe = load_preset("base").override(EXAMPLE)
    assert recipe.audio.backbone.revision is None  # And not the preset's, of another repository.
    save_speech_model(tmp_path / "wavlm", "wavlm")
    settings = recipe.changed(
        {
            "audio": {"backbone": {"repository": str(tmp_path / "wavlm"), "n_layers": 2}},
            "visual": {"backbone": {"name": "resnet18.a1_in1k"}},
            "network": {"width": 16},
        }
    )
    model, folder = new_model(settings), UPath(tmp_path / "model")
    dataset = read_dataset(write_table(tmp_path, ["train"]), settings.training)
    trainer.train(model, dataset, folder, folder / "cache")
    result = load_model(folder).score(tmp_path / "train/train3.mp4")
    assert result.audio_probability > 0 and result.visual_probability > 0

    save_speech_model(tmp_path / "wavlm", "wavlm")
    with pytest.raises(UsageError, match="not the file that the model was trained with"):
        load_model(folder)


def byol_a_state(n_stages, width):
    """Random values, under the published files' names and shapes."""
    torch.manual_seed(0)
    shapes = {"fc.0": (width, 4096 >> n_stages), "fc.3": (width, width)}
    shapes |= {f"features.{4 * s}": (64, 64 if s else 1, 3, 3) for s in range(n_stages)}
    state = {}
    for name, shape in shapes.items():
        state[f"{name}.weight"] = torch.randn(shape) / np.sqrt(np.prod(shape[1:]))
        state[f"{name}.bias"] = torch.randn(shape[0]) / 10
    for name in (f"features.{4 * s + 1}" for s in range(n_stages)):
        for key in ("weight", "bias", "running_mean", "running_var"):
            state[f"{name}.{key}"] = torch.rand(64) + 0.5 * (key in ("weight", "running_var"))
        state[f"{name}.num_batches_tracked"] = torch.tensor(9)
    return state


def byol_a_oracle(state, samples, n_stages, scale, mean, deviation):
    filters = mel_filter_bank(513, 64, 60, 7800, 16_000, {"slaney": "slaney"}.get(scale), scale)
    padded = np.pad(samples, 432, "reflect")
    power = spectrogram(padded, window_function(1024), 1024, 160, power=2, center=False)
    x = torch.tensor((np.log(filters.T @ power + 1.19e-7) - mean) / deviation).float()[None, None]
    for stage in range(n_stages):
        conv, norm = f"features.{4 * stage}", f"features.{4 * stage + 1}"
        x = F.conv2d(x, state[f"{conv}.weight"], state[f"{conv}.bias"], padding=1)
        keys = ("running_mean", "running_var", "weight", "bias")
        x = F.max_pool2d(F.batch_norm(x, *(state[f"{norm}.{key}"] for key in keys)).relu(), 2)
    flat = hidden = torch.cat([x[0, :, mel].T for mel in range(x.shape[2])], dim=1)
    for layer in ("fc.0", "fc.3"):
        hidden = F.linear(hidden, state[f"{layer}.weight"], state[f"{layer}.bias"]).relu()
    return flat, hidden


def test_byol_a_2020_gives_each_of_its_steps_for_two_frames(tmp_path):
    torch.save(state := byol_a_state(3, 512), tmp_path / "a.pth")
    backbone = ByolA(ByolASettings(checkpoint=str(tmp_path / "a.pth")))
    samples = np.pad(FRAMES.flatten().numpy(), (0, 640))
    _, hidden = byol_a_oracle(state, samples, 3, "htk", -5.4919195, 5.0389895)
    expected = hidden[torch.arange(15) // 2]
    assert_close(backbone.encode(FRAMES, PRESENT), expected, atol=2e-3, rtol=0)


def test_byol_a_2022_joins_its_features_and_stays_out_of_the_model_folder(tmp_path, sample):
    state = byol_a_state(2, 2048)
    torch.save({f"model.{name}": tensor for name, tensor in state.items()}, tmp_path / "a.pth")
    audio = {"kind": "byol-a", "backbone": {"checkpoint": str(tmp_path / "a.pth")}}
    model = new_model(load_preset("base").changed({"audio": audio}))
    parts = byol_a_oracle(state, FRAMES.flatten().numpy(), 2, "slaney", -9.660292, 4.7219563)
    found = model.audio.backbone.encode(FRAMES, PRESENT)
    assert found.shape == (15, 3072) and not model.audio.backbone.state_dict()
    assert_close(found, torch.cat(parts, dim=1), atol=2e-3, rtol=0)
    save_model(model, UPath(tmp_path / "model"))
    assert load_model(tmp_path / "model").score(sample / "forged.mp4").audio_probability > 0


@pytest.mark.parametrize("content", [None, b"", b"some text", {"fc.0.bias": torch.ones(3)}, [1]])
def test_a_file_that_is_no_byol_a_checkpoint_is_named(tmp_path, content):
    if isinstance(content, bytes):
        (tmp_path / "a.pth").write_bytes(content)
    elif content:
        torch.save(content, tmp_path / "a.pth")
    with pytest.raises(UsageError, match=r"a\.pth (does not exist|is not an AudioNTT2020)"):
        ByolA(ByolASettings(checkpoint=str(tmp_path / "a.pth")))
