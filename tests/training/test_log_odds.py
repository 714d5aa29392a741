"""The estimate of a verdict that fine-tuning learns by."""

from typing import get_args

import torch

from erf_tfd.model.checkpoint import new_model
from erf_tfd.model.steps import Steps
from erf_tfd.segments.verdict import Decision, Regression
from erf_tfd.settings.segments import Sign
from erf_tfd.training.log_odds import log_odds_over_threshold
from tests.training.clips import tiny_settings


def test_every_sign_counts(tmp_path):
    model = new_model(tiny_settings(tmp_path, '[segments]\nerf = "tree"'))
    shape = (1, 50 * model.audio.steps_per_frame, model.audio.width)
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    features = {"audio": Steps(values, torch.ones(shape[:2], dtype=bool))}

    def estimate(regression):
        decision = Decision(regressions={"audio": regression})
        found = log_odds_over_threshold(model.network, features, model.settings.segments, decision)
        return found["audio"].item()

    for sign in set(get_args(Sign)) - {"length_allowance"}:
        assert estimate(Regression(weights={sign: 1})) != estimate(Regression(weights={}))
