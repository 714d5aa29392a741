"""The paper's encoders."""

import pytest
import torch
from torch.testing import assert_close

from benchmarks.mvit import torchvision_block
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.encoders.mvit import block_shapes
from erf_tfd.model.encoders.mvit_block import MViTBlock
from erf_tfd.settings.schema import load_preset
from tests.training.clips import tiny_settings

PAPER = load_preset("paper")
SHAPES = list(dict.fromkeys(block_shapes(PAPER.visual)))


def test_the_encoders_have_the_references_sizes():
    model = Model(PAPER)
    sizes = {m: sum(p.numel() for p in e.parameters()) / 1e6 for m, e in model.encoders.items()}
    assert sizes == pytest.approx({"visual": 47.4, "audio": 85.8}, abs=0.05)
    assert len(model.visual.blocks) == 24


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: f"{shape.n_in}-{shape.n_out}")
@pytest.mark.parametrize("n_frames", [1, 5])
def test_a_block_equals_torchvisions_on_a_clip_shorter_than_its_window(shape, n_frames):
    torch.manual_seed(0)
    block = MViTBlock(shape, 7, 0.2).eval()
    for table in block.positions.parameters():
        torch.nn.init.normal_(table, std=0.2)
    tokens = torch.randn(2, 1 + n_frames * shape.side**2, shape.n_in, requires_grad=True)
    oracle = torchvision_block(block, n_frames)
    expected, found = oracle(tokens, (n_frames, shape.side, shape.side))[0], block(tokens)
    assert_close(found, expected, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(found)
    assert_close(
        *(torch.autograd.grad(x, tokens, direction) for x in (found, expected)), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("modality", ["audio", "visual"])
def test_padding_and_other_clips_change_no_feature(tmp_path, modality):
    encoder = Model(tiny_settings(tmp_path)).encoders[modality]
    wide = 255 * torch.rand(3, 12, encoder.backbone.width)
    present = torch.arange(12) < torch.tensor([[7], [12], [0]])
    batched = encoder(wide, present)
    assert_close(batched[0, :7], encoder(wide[:1, :7], present[:1, :7])[0], atol=1e-4, rtol=0)
    assert batched.shape == (3, 12, 16) and not batched[~present].any()
