from functools import partial

import numpy as np
import pytest
import torch
from transformers import AutoModel
from upath import UPath

from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.face_maps import LUMA, measure
from erf_tfd.model.encoders.factory import build_encoder
from erf_tfd.model.encoders.transients import N_BANDS, N_MOMENTS, measure_transients
from erf_tfd.model.losses import frame_loss
from erf_tfd.model.probe import Probe
from erf_tfd.model.steps import Steps
from erf_tfd.runtime import hardware
from erf_tfd.sample import make_streams, speech
from erf_tfd.settings.schema import load_preset


def test_face_maps_are_the_means_and_variances_of_blocks():
    frames = np.random.default_rng(0).integers(256, size=(6, 8, 8, 3), dtype=np.uint8)
    luma = frames @ LUMA

    def shrink(planes, factor):
        side = planes.shape[1] // factor
        return planes.reshape(-1, side, factor, side, factor).mean(axis=(2, 4))

    colours = [shrink(frames[..., channel] - luma, 4) / 32 for channel in (2, 0)]
    energies = [
        shrink(luma**2, 4) - shrink(shrink(luma, 2) ** 2, 2),
        shrink(shrink(luma, 2) ** 2, 2) - shrink(luma, 4) ** 2,
        shrink(np.diff(luma, axis=0, prepend=luma[:1]) ** 2, 4),
    ]
    maps = [shrink(luma, 4) / 64 - 2, *colours, *(np.log(e + 0.5) / 2 - 1 for e in energies)]
    found, brightness = measure(torch.from_numpy(frames), torch.ones(6, dtype=bool))
    np.testing.assert_allclose(found, np.stack([shrink(m, 2) for m in maps], -1), atol=2e-3)
    np.testing.assert_allclose(brightness, shrink(luma, 2) / 64 - 2, atol=1e-3)


def test_a_faces_features_see_neither_across_a_gap_nor_past_their_context():
    torch.manual_seed(0)
    encoder = build_encoder(load_preset("base").visual).eval()
    wide, present = torch.randn(1, 70, encoder.backbone.width), torch.ones(1, 70, dtype=bool)
    reach = encoder.context_frames
    with torch.no_grad():
        whole = encoder(wide, present)
        torch.testing.assert_close(
            encoder(wide[:, 5:], present[:, 5:])[:, reach:], whole[:, 5 + reach :]
        )
        present[:, 20:23] = False
        parts = [encoder(wide[:, own], present[:, own]) for own in (slice(20), slice(23, 70))]
        expected = torch.cat([parts[0], 0 * whole[:, :3], parts[1]], dim=1)
        torch.testing.assert_close(encoder(wide, present), expected)


@pytest.mark.parametrize("n_samples", [3200, 32_000, 41_600])
def test_the_fast_speech_model_is_the_plain_one(detector, n_samples):
    backbone, samples = detector.model.audio.backbone, torch.from_numpy(speech()[None, :n_samples])
    plain = AutoModel.from_pretrained(backbone._folder, num_hidden_layers=3)
    backbone.updates.add_to(plain)
    with torch.no_grad():
        found, expected = (m(samples).last_hidden_state for m in (backbone.pretrained(), plain))
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)


def test_a_click_shows_in_its_own_step_and_moment():
    samples = torch.sin(torch.arange(6400) / 5) * torch.hann_window(6400)
    samples[10 * 320 + 3 * 40 + 20] += 0.1
    clicks = measure_transients(samples, 320)[:, N_BANDS * N_MOMENTS :][:, :N_MOMENTS]
    assert divmod(int(clicks.argmax()), N_MOMENTS) == (10, 3)


@pytest.mark.parametrize("modality", ["audio", "visual"])
def test_bf16_gives_the_features_of_fp32_and_can_train(detector, tmp_path, monkeypatch, modality):
    """On a short clip, because bf16 may be emulated."""
    (tmp_path / "a.mp4").write_bytes(encode_mp4(*make_streams({}, speech()[32_000:37_120])))
    encoder, source = detector.model.encoders[modality], Source(UPath(tmp_path / "a.mp4"))
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: False)
    exact, wide = encoder.extract(source).values.astype(float), encoder.backbone.extract(source)
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: True)
    fast = encoder.extract(source).values.astype(float)
    assert 0 < np.linalg.norm(fast - exact) / np.linalg.norm(exact) < 0.03

    inputs = torch.from_numpy(wide.values)[None]
    mask = torch.ones(inputs.shape[:2], dtype=bool)
    with hardware.fast_precision(encoder.device):
        logits = Probe(encoder.width, encoder.steps_per_frame)(Steps(encoder(inputs, mask), mask))
        loss = sum(frame_loss(own, torch.tensor([[[2.0, 5]]])) for own in logits)
    learners = [x for x in encoder.parameters() if x.requires_grad]
    assert all(g.isfinite().all() for g in torch.autograd.grad(loss, learners))


def test_the_face_encoder_gives_the_same_without_its_short_cuts():
    """Scoring folds the batch norms, goes a few frames at a time, and leaves the gaps out."""
    encoder = build_encoder(load_preset("base").visual)
    wide, present = torch.randn(1, 40, encoder.backbone.width).half(), torch.ones(1, 40).bool()
    present[0, 5:12] = present[0, 30] = False
    norms = [m for m in encoder.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    with torch.no_grad():
        for norm in norms:
            norm.momentum = 1.0
            norm.weight.uniform_(0.5, 2), norm.bias.normal_()
        encoder.train()(wide, present)
        for norm in norms:  # So that each keeps its statistics, though the layers around it train.
            norm.forward = partial(normalise, norm)
        plain = encoder(wide, present)
        torch.testing.assert_close(encoder.eval()(wide, present), plain, atol=1e-3, rtol=0)


def normalise(norm, x):
    statistics = norm.running_mean, norm.running_var
    return torch.nn.functional.batch_norm(x, *statistics, norm.weight, norm.bias)
