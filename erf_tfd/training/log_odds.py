"""Estimate a stream's verdict from the network's outputs, in a way that has a gradient."""

from collections.abc import Mapping

import torch
from scipy.special import logit
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.core.clock import Modality
from erf_tfd.model.losses import ABSENT, peak, run_peak
from erf_tfd.model.network import Network
from erf_tfd.model.steps import Steps
from erf_tfd.segments.verdict import Decision
from erf_tfd.settings.segments import SegmentSettings


def log_odds_over_threshold(
    network: Network,
    features: Mapping[Modality, Steps],
    settings: SegmentSettings,
    decision: Decision,
    within: Mapping[Modality, Tensor] | None = None,
) -> dict[Modality, Tensor]:
    """[batch] for each stream: above 0 if it would be flagged, and `ABSENT` with no evidence.

    It follows `segments/signs.py`, without the proposals' refinement or the allowance for length,
    and so errs on the high side. `within` [batch, frames] limits where the signs are looked for.
    """
    fused = network.fuse(features)
    classified = network.classify(fused)
    points = network.localize(fused, classified).points if network.settings.head else {}
    threshold, estimates = float(logit(min(max(decision.threshold, 1e-6), 1 - 1e-6))), {}
    for modality, frames in classified.frame_logits.items():
        allowed = frames.mask & within[modality] if within else frames.mask
        rate = network.branches[modality].steps_per_frame
        steps = allowed.repeat_interleave(rate, dim=1)
        run = run_peak(
            Steps(frames.values * allowed[..., None], allowed), settings.signs.run_frames // 2
        )
        signs = {"run": run, "proposal": run, "edge": torch.full_like(run, ABSENT)}
        if own := points.get(modality):
            under = steps[:, own.centres.long().clamp(max=steps.shape[1] - 1)]
            signs["proposal"] = peak(own.logits, own.mask & under)
        if edges := classified.edge_logits.get(modality):
            seen = _inner(edges.mask, settings.decoding.margin_frames[modality] * rate)
            signs["edge"] = peak(edges.values[..., 0], seen & steps)
        estimate = signs["proposal"]
        if settings.erf != "rule":
            least = float(logit(settings.signs.least_probability))
            signs = {name: sign.clamp(min=least) for name, sign in signs.items()}
            scaled = [x.slope * signs[name] + x.bias for name, x in settings.signs.scales.items()]
            signs["strongest"] = torch.stack(scaled).logsumexp(dim=0)
            regression = decision.regressions[modality]
            weighted = (w * signs[name] for name, w in regression.weights.items() if name in signs)
            estimate = sum(weighted, 0 * run + regression.bias)
        estimates[modality] = (estimate - threshold).masked_fill(~allowed.any(dim=1), ABSENT)
    return estimates


def _inner(mask: Tensor, margin: int) -> Tensor:
    """Select the steps that have `margin` steps of evidence on either side."""
    return F.pad(mask, (margin, margin)).unfold(1, 2 * margin + 1, 1).all(dim=-1)
