"""The losses of BA-TFD+ and of UMMAFormer, each modality with its own labels."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.model.boundary_localization import valid_cells
from erf_tfd.model.head import Points
from erf_tfd.model.network import Network
from erf_tfd.model.steps import Steps, masked_mean
from erf_tfd.model.targets import iou, map_targets, point_targets, step_targets
from erf_tfd.settings.schema import TrainingSettings


def losses(
    network: Network,
    features: Mapping[Modality, Steps],
    segments: Mapping[Modality, Tensor],
    weights: TrainingSettings,
) -> dict[str, Tensor]:
    """The weighted terms, to be summed. `segments` counts frames."""
    fused = network.fuse(features)
    classified = network.classify(fused)
    localized = network.localize(fused, classified)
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
    return terms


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
