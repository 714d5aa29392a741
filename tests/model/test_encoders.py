import numpy as np
import pytest
import torch
from upath import UPath

from erf_tfd import hardware
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.source import Source
from erf_tfd.model.encoders.face_maps import LUMA, measure
from erf_tfd.model.encoders.transients import N_BANDS, N_MOMENTS, measure_transients
from erf_tfd.model.losses import frame_loss
from erf_tfd.model.steps import Steps
from erf_tfd.sample import make_streams, speech
from erf_tfd.training.encoders import Probe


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
    found = measure(torch.from_numpy(frames), torch.ones(6, dtype=bool))
    np.testing.assert_allclose(found, np.stack([shrink(m, 2) for m in maps], -1), atol=1e-4)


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
        logits = Probe(encoder)(Steps(encoder(inputs, mask), mask))
        loss = sum(frame_loss(own, torch.tensor([[[2.0, 5]]])) for own in logits)
    assert all(g.isfinite().all() for g in torch.autograd.grad(loss, list(encoder.parameters())))
