"""`base`'s audio encoder: which clips teach which of its views."""

import pytest
import torch

from erf_tfd.model.encoders.factory import build_encoder
from erf_tfd.model.steps import Steps
from erf_tfd.settings.schema import load_preset
from erf_tfd.training.batches import Batch
from erf_tfd.training.encoder_stage import EncoderStage
from erf_tfd.training.examples import Examples

SETTINGS = load_preset("base")


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return build_encoder(SETTINGS.audio).eval()


def test_only_the_absolute_view_hears_what_lasts_a_whole_clip(encoder):
    wide, present = torch.randn(1, 60, encoder.backbone.width), torch.ones(1, 60, dtype=bool)
    shifted = wide.clone()
    shifted[..., : encoder.sizes[0]] += torch.randn(encoder.sizes[0])
    changes = (encoder(shifted, present) - encoder(wide, present)).abs().mean(dim=(0, 1))
    assert changes[: encoder.whole_width].min() > 1e-2
    assert changes[encoder.whole_width :].max() < 1e-5


def test_padding_changes_no_step(encoder):
    wide, present = torch.randn(1, 60, encoder.backbone.width), torch.arange(60)[None] < 40
    alone = encoder(wide[:, :40], present[:, :40])
    torch.testing.assert_close(encoder(wide, present)[:, :40], alone)


@pytest.mark.parametrize(("span", "teaches_spans"), [((0, 30), False), ((10, 20), True)])
def test_a_wholly_forged_clip_teaches_only_the_absolute_view(encoder, span, teaches_spans):
    stage = EncoderStage(encoder, Examples([]), None, SETTINGS.training)
    wide = Steps(torch.randn(1, 60, encoder.backbone.width), torch.ones(1, 60, dtype=bool))
    batch = Batch({"audio": wide}, {"audio": torch.tensor([[span]]).float()}, 1)
    sum(stage.losses(batch).values()).backward()
    assert encoder.absolute[1].weight.grad.any()
    assert encoder.relative[1].weight.grad.any() == teaches_spans
    assert encoder.transients[0].weight.grad.any() == teaches_spans
