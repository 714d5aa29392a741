from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from erf_tfd.core.features import Features
from erf_tfd.model.batching import Excerpt, collate
from erf_tfd.model.checkpoint import new_model
from erf_tfd.model.decoding import plan_windows
from erf_tfd.model.losses import losses
from erf_tfd.model.targets import pad_segments, point_targets
from erf_tfd.pipeline import stages
from erf_tfd.runtime import hardware
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.settings.schema import load_preset

SETTINGS = load_preset("base")


@pytest.fixture(scope="module")
def model():
    return new_model(SETTINGS)


def excerpt(model, n_frames, modalities=("audio", "visual")):
    rng, video = np.random.default_rng(n_frames), {}
    for modality in modalities:
        encoder = model.encoders[modality]
        values = rng.normal(size=(n_frames * encoder.steps_per_frame, encoder.width))
        present = np.append(True, rng.random(n_frames - 1) > 0.1)
        video[modality] = Features(values.astype("f2"), present, n_frames / 25)
    return Excerpt(video, range(n_frames))


@torch.inference_mode()
def run(model, excerpts):
    fused = model.network.fuse(collate(excerpts, model.encoders))
    classified = model.network.classify(fused)
    return classified, model.network.localize(fused, classified)


@pytest.mark.parametrize("modalities", [("audio", "visual"), ("audio",), ("visual",)])
@pytest.mark.parametrize("n_frames", [1, 37, 64])
def test_padding_and_other_clips_change_no_output(model, modalities, n_frames):
    clip = excerpt(model, n_frames, modalities)
    (scores, alone), (batch_scores, batched) = (
        run(model, [clip]),
        run(model, [clip, excerpt(model, 131)]),
    )
    assert_close(scores.anomaly[0], batch_scores.anomaly[0, :n_frames], equal_nan=True)
    assert_close(alone.fused_maps[0], batched.fused_maps[0, ..., :n_frames])
    for modality in modalities:
        a, b = alone.points[modality], batched.points[modality]
        assert_close(a.logits[0][a.mask[0]], b.logits[0][b.mask[0]])
        assert_close(a.segments[0][a.mask[0]], b.segments[0][b.mask[0]], atol=1e-3, rtol=0)


@pytest.mark.parametrize("off", [(), ("edges",), ("edges", "cratrans", "head")])
def test_the_losses_train_every_parameter(off):
    sources = {"sources": {"audio": ["boundary"], "visual": ["boundary"]}}
    model = new_model(SETTINGS.changed({"network": dict.fromkeys(off, False), "segments": sources}))
    batch = collate(
        [excerpt(model, 300), excerpt(model, 90, ("audio",)), excerpt(model, 91, ("visual",))],
        model.encoders,
    )
    spans = [[(0.2, 0.3), (0.5, 0.9), (2, 3), (4, 11)], [(1, 2)], []]
    segments = dict.fromkeys(batch, pad_segments(spans, 25))
    model.zero_grad()
    sum(losses(model.network, batch, segments, SETTINGS.training).values()).backward()
    idle = [n for n, p in model.network.named_parameters() if p.grad is None or not p.grad.any()]
    assert not idle


@pytest.mark.parametrize("spans", [[], [(0.0, 2.0)]], ids=["no fake", "no genuine frame"])
def test_a_batch_of_one_class_has_a_finite_loss(model, spans):
    batch = collate([excerpt(model, 50)], model.encoders)
    terms = losses(
        model.network, batch, dict.fromkeys(batch, pad_segments([spans], 25)), SETTINGS.training
    )
    assert all(term.isfinite() for term in terms.values())


def test_segments_of_every_length_have_a_point_that_answers_for_them(model):
    points = run(model, [excerpt(model, 512, ("audio",))])[1].points["audio"]
    for length in np.geomspace(4, 1000, 60):
        segments = torch.tensor([[[11.3, 11.3 + length]]], dtype=torch.float32)
        positive, truth = point_targets(segments, points)
        assert positive.any(), length
        assert (truth[positive] == segments[0]).all()


@given(st.integers(1, 20_000))
def test_windows_own_every_frame_once_and_give_it_context(n_frames):
    settings = SETTINGS.network
    plan = plan_windows(n_frames, settings)
    assert [frame for _, owned in plan for frame in owned] == list(range(n_frames))
    assert {len(frames) for frames, _ in plan} == {min(n_frames, settings.window_frames)}
    for (before, border), (after, _) in pairwise(plan):
        assert min(before.stop - border.stop, border.stop - after.start) >= settings.context_frames


def test_a_wide_network_localizes_in_bf16_as_it_does_in_fp32(model, monkeypatch):
    """Few frames, because bf16 may be emulated."""
    monkeypatch.setattr(stages, "WIDE", SETTINGS.network.width)
    window, outputs = excerpt(model, 30), []
    for has_bfloat16 in (False, True):
        monkeypatch.setattr(hardware, "has_bfloat16", lambda device, has=has_bfloat16: has)
        outputs += stages.run_network(model, Stopwatch(), stages.PLAIN, [[window]])
    plain, fast = outputs
    for modality in plain.maps:
        assert 0 < abs(fast.maps[modality] - plain.maps[modality]).max() < 0.01
        np.testing.assert_allclose(fast.points[modality], plain.points[modality], 0.03, 0.5)
        np.testing.assert_allclose(*(x.points[modality][..., 0] for x in outputs), rtol=0.05)
