"""Each loss against values worked out by hand."""

import math

import pytest
import torch

from erf_tfd.model.head import Points
from erf_tfd.model.losses import (
    boundary_loss,
    contrastive_loss,
    edge_loss,
    frame_loss,
    head_losses,
)
from erf_tfd.model.steps import Steps

MIDDLE = torch.tensor([[[1.0, 3.0]]])
"""The second and third steps are forged."""


def logits(*probabilities):
    values = torch.tensor(probabilities).logit().view(1, -1, 1)
    return Steps(values, torch.ones(values.shape[:2], dtype=bool))


def test_the_frame_loss_rewards_the_forged_steps():
    assert frame_loss(logits(0.1, 0.9, 0.9, 0.1), MIDDLE) == pytest.approx(-math.log(0.9), 1e-5)


def test_the_edge_loss_rewards_a_segments_start_and_its_end():
    found = edge_loss(logits(0.5, 0.9, 0.1, 0.9, 0.1), MIDDLE)
    assert found == pytest.approx(-math.log(0.9), 1e-5)


def test_the_contrastive_loss_joins_genuine_frames_and_parts_forged_ones():
    a, b = torch.tensor([[2.0, 0]] * 4), torch.tensor([[3.0, 0], [0, 3]] * 2)
    found = contrastive_loss(a, b, torch.tensor([False, False, True, True]), margin=0.9)
    assert found.tolist() == pytest.approx([0, 2, 0.81, 0], abs=1e-4)


def test_the_boundary_loss_is_least_at_each_cells_iou():
    ious, mask = torch.tensor([[[[0, 0.5, 0.5], [1 / 3, 1, 0]]]]), torch.ones(1, 3, dtype=bool)
    assert boundary_loss(ious, MIDDLE, mask) == pytest.approx(0, abs=1e-6)
    assert boundary_loss(ious + 0.1, MIDDLE, mask) == pytest.approx(0.01, 1e-4)


def test_the_head_learns_its_iou_and_is_drawn_to_the_segment():
    points = Points(
        logits=torch.zeros(1, 2),
        segments=torch.tensor([[[1.0, 9.0], [19.0, 21.0]]]),
        mask=torch.ones(1, 2, dtype=bool),
        centres=torch.tensor([2.0, 20.0]),
        strides=torch.ones(2),
    )
    focal, regression = head_losses(points, MIDDLE)
    assert focal == pytest.approx(math.log(2) * ((0.5 - 0.25) ** 2 + 0.5**2))
    assert regression == pytest.approx(1 - 0.25 + (3 / 8) ** 2)
