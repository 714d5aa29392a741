"""Each fast layer against a slow and obvious one."""

import math

import pytest
import torch
from torch.testing import assert_close

from erf_tfd.model.boundary_localization import SegmentSampler, valid_cells
from erf_tfd.model.frame_classification import late_fusion
from erf_tfd.model.layers import local_attention
from erf_tfd.model.steps import Steps
from erf_tfd.model.targets import map_targets, step_targets


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("n_frames", "n_durations", "n_samples"), [(23, 7, 4), (3, 6, 10), (50, 40, 10)]
)
def test_the_sampling_layer_reads_each_segment_at_its_own_points(n_frames, n_durations, n_samples):
    sampler = SegmentSampler(3, 2, n_durations, n_samples).requires_grad_(False)
    sampler.bias.normal_()
    features = torch.randn(n_frames, 3)
    weights = sampler.project.weight.view(2, n_samples, 3)

    def read(point):
        below = math.floor(point)
        nearest = ((below, below + 1 - point), (below + 1, point - below))
        return sum((w * features[t] for t, w in nearest if 0 <= t < n_frames), torch.zeros(3))

    expected = torch.empty(2, n_durations, n_frames)
    for length in range(1, n_durations + 1):
        for start in range(n_frames):
            points = [
                start - length / 2 + 2 * length * k / (n_samples - 1) for k in range(n_samples)
            ]
            samples = torch.stack([read(point) for point in points])
            expected[:, length - 1, start] = (weights * samples).sum(
                (1, 2)
            ) + sampler.bias.flatten()
    assert_close(sampler(features[None])[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("length", "radius"), [(1, 3), (26, 3), (61, 3), (40, 32)])
def test_local_attention_is_full_attention_within_a_band(length, radius):
    q, k, v = torch.randn(3, 2, length, 8)
    mask = torch.rand(2, length) > 0.2
    ticks = torch.arange(length)
    allowed = ((ticks[:, None] - ticks).abs() <= radius) & mask[:, None]
    heads = [
        (q[..., h] @ k[..., h].mT / 2).masked_fill(~allowed, -torch.inf).softmax(-1) @ v[..., h]
        for h in (slice(0, 4), slice(4, 8))
    ]
    assert_close(local_attention(q, k, v, mask, 2, radius)[mask], torch.cat(heads, -1)[mask])


def test_contrast_is_against_nearby_unmasked_steps():
    steps = Steps(
        torch.tensor([1.0, 0, 3, 5, 10]).view(1, 5, 1), torch.tensor([[1, 0, 1, 1, 1]]) > 0
    )
    assert steps.with_contrast(1).values[0, :, 1].tolist() == [0, 0, -1, -1, 2.5]


def test_the_cell_of_a_forged_segment_has_target_one():
    targets = map_targets(torch.tensor([[[4.0, 7.0]]]), 5, 10)[0, 0]
    assert torch.nonzero(targets == 1).tolist() == [[2, 4]]
    assert targets[1, 4] == pytest.approx(2 / 3)


def test_cells_that_run_past_the_clip_are_invalid():
    cells = valid_cells(torch.tensor([[1, 1, 1, 0]]) > 0, 3)[0, 0]
    assert cells.int().tolist() == [[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]]


def test_a_step_is_forged_by_the_share_that_a_segment_covers():
    assert step_targets(torch.tensor([[[0.75, 2.5], [0, 0]]]), 4).tolist() == [[0.25, 1, 0.5, 0]]


@pytest.mark.parametrize(("method", "both"), [("mean", 0.5), ("confidence", 0.82)])
def test_late_fusion_uses_the_modalities_that_a_frame_has(method, both):
    audio = Steps(torch.full((1, 3, 1), 0.9).logit(), torch.tensor([[True, True, False]]))
    visual = Steps(torch.full((1, 3, 1), 0.1).logit(), torch.tensor([[True, False, False]]))
    fused = late_fusion([audio, visual], method)[0].tolist()
    assert fused == pytest.approx([both, 0.9, math.nan], abs=1e-4, nan_ok=True)
