"""The losses of BA-TFD+ and of UMMAFormer, each modality with its own labels."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.model.boundary_localization import valid_cells
from erf_tfd.model.head import Points
from erf_tfd.model.network import Classified, Localized, Network
from erf_tfd.model.steps import Steps, masked_mean
from erf_tfd.model.targets import iou, map_targets, point_targets, step_targets
from erf_tfd.settings.schema import TrainingSettings

ABSENT = -1e4
"""The peak of a stream with no evidence."""
RUN_RADIUS_FRAMES = 3


def losses(
    network: Network,
    features: Mapping[Modality, Steps],
    segments: Mapping[Modality, Tensor],
    weights: TrainingSettings,
    forged_streams: Mapping[Modality, Tensor] | None = None,
) -> dict[str, Tensor]:
    """The weighted terms, to be summed. `segments` counts frames.

    `forged_streams` adds the clips' own term, which is the only one if `segments` is empty.
    """
    fused = network.fuse(features)
    classified = network.classify(fused)
    localized = network.localize(fused, classified)
    by_clip = _clip_terms(classified, localized, forged_streams) if forged_streams else {}
    if not segments:
        return by_clip
    either = torch.cat([segments[m] for m in features], dim=1)
    known = torch.stack([memory.mask for memory in fused.memories.values()])
    forged = step_targets(either, known.shape[-1]) > 0

    terms = {"fused boundary": boundary_loss(localized.fused_maps, either, known.any(dim=0))}
    if len(features) == len(MODALITIES):
        a, b = (network.branches[m].common_space(fused.memories[m].values) for m in MODALITIES)
        contrast = contrastive_loss(a, b, forged, weights.contrastive_margin)
        terms["contrastive"] = weights.contrastive_weight * masked_mean(contrast, known.all(dim=0))
    for m in features:
        rate, logits = network.branches[m].steps_per_frame, classified.logits[m]
        own = {
            "frame": weights.frame_weight * frame_loss(logits, segments[m] * rate),
            "boundary": weights.modal_boundary_weight
            * boundary_loss(localized.maps[m], segments[m], fused.memories[m].mask),
        }
        if network.settings.edges:
            probed, spans = fused.probed[m], segments[m] * rate
            edge = edge_loss(classified.own_edge_logits[m], spans) + edge_loss(probed.edge, spans)
            own["edge"] = weights.edge_weight * edge
            own["probe"] = frame_loss(probed.alone, spans) + frame_loss(probed.in_context, spans)
        if network.settings.head:
            own["classification"], regression = head_losses(localized.points[m], segments[m] * rate)
            own["regression"] = weights.regression_weight * regression
        if network.settings.cratrans:
            genuine = logits.mask & ~forged.repeat_interleave(rate, dim=1)
            reconstruction = masked_mean(fused.reconstruction_errors[m], genuine)
            own["reconstruction"] = weights.reconstruction_weight * reconstruction
        terms |= {f"{m} {name}": term / len(MODALITIES) for name, term in own.items()}
    return terms | by_clip


def _clip_terms(
    classified: Classified, localized: Localized, forged: Mapping[Modality, Tensor]
) -> dict[str, Tensor]:
    runs = {m: run_peak(x, RUN_RADIUS_FRAMES) for m, x in classified.frame_logits.items()}
    loss = clip_loss(runs, forged)
    if localized.points:
        loss += clip_loss({m: peak(x.logits, x.mask) for m, x in localized.points.items()}, forged)
    return {"clip": loss}


def peak(logits: Tensor, mask: Tensor) -> Tensor:
    """[batch]: the highest of the logits that the mask selects."""
    return logits.float().masked_fill(~mask, ABSENT).amax(dim=1)


def run_peak(logits: Steps, radius: int) -> Tensor:
    """[batch]: the highest mean of a run of logits."""
    return peak(logits.mean_around(radius)[..., 0], logits.mask)


def clip_loss(peaks: Mapping[Modality, Tensor], forged: Mapping[Modality, Tensor]) -> Tensor:
    """Multiple-instance loss: a stream is forged if its peak is.

    `forged` is 1 or 0 for each clip, or NaN for streams of which at least one is forged.
    """
    logits, targets = (torch.stack([x[m] for m in peaks]) for x in (peaks, forged))
    unnamed = targets.isnan()
    each = F.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
    named = (each * (~unnamed & (logits > ABSENT))).sum(dim=0)
    either = peak(logits.T, unnamed.T)
    return (named + F.softplus(-either) * (either > ABSENT)).mean()


def contrastive_loss(a: Tensor, b: Tensor, forged: Tensor, margin: float) -> Tensor:
    """For each frame: draw the modalities together where both are genuine, and apart elsewhere."""
    distances = F.pairwise_distance(F.normalize(a, dim=-1), F.normalize(b, dim=-1))
    return torch.where(forged, F.relu(margin - distances), distances) ** 2


def frame_loss(logits: Steps, segments: Tensor) -> Tensor:
    targets = step_targets(segments, logits.length)
    errors = F.binary_cross_entropy_with_logits(logits.values[..., 0], targets, reduction="none")
    return masked_mean(errors, logits.mask)


def edge_loss(logits: Steps, segments: Tensor) -> Tensor:
    """The edges' loss. A step's target is how much more or less forged it is than the last."""
    targets = step_targets(segments, logits.length).diff(dim=1).abs()
    errors = F.binary_cross_entropy_with_logits(logits.values[:, 1:, 0], targets, reduction="none")
    return masked_mean(errors, logits.mask[:, 1:] & logits.mask[:, :-1])


def boundary_loss(maps: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
    """The squared error of the three maps, added."""
    n_durations, n_frames = maps.shape[2:]
    errors = (maps - map_targets(segments, n_durations, n_frames)) ** 2
    return masked_mean(errors, valid_cells(mask, n_durations))


def head_losses(points: Points, segments: Tensor) -> tuple[Tensor, Tensor]:
    """Focal loss at every point, and distance-IoU loss at those that answer for a segment.

    A positive point's target is the IoU that it reached, so that confidence ranks good boundaries
    first (Li et al., 2020, Generalized Focal Loss).
    """
    positive, truth = point_targets(segments, points)
    overlaps = iou(points.segments, truth)
    targets = overlaps.detach() * positive
    errors = F.binary_cross_entropy_with_logits(points.logits, targets, reduction="none")
    focal = errors * (points.logits.sigmoid() - targets) ** 2 * points.mask

    ends = torch.cat([points.segments, truth], dim=-1)
    hull = (ends.amax(dim=-1) - ends.amin(dim=-1)).clamp(min=1e-6)
    drift = (points.segments - truth).mean(dim=-1) / hull
    return focal.sum() / positive.sum().clamp(min=1), masked_mean(1 - overlaps + drift**2, positive)
