"""Everything after the cache, in the three stages that a flow runs as tasks."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.model.boundary_localization import BoundaryGate, BoundaryModule, fuse_maps
from erf_tfd.model.cratrans import CRATrans
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.model.feature_enhancement import FeatureEnhancement
from erf_tfd.model.frame_classification import FrameClassifier, late_fusion
from erf_tfd.model.head import Head, Points
from erf_tfd.model.layers import Embedding
from erf_tfd.model.probe import Probe, Probed
from erf_tfd.model.steps import Steps
from erf_tfd.settings.schema import NetworkSettings

OTHER: dict[Modality, Modality] = {"audio": "visual", "visual": "audio"}


@dataclass(frozen=True)
class Fused:
    levels: dict[Modality, list[Steps]]
    reconstruction_errors: dict[Modality, Tensor]
    memories: dict[Modality, Steps]
    probed: dict[Modality, Probed]


@dataclass(frozen=True)
class Classified:
    logits: dict[Modality, Steps]
    """At each modality's own rate."""
    edge_logits: dict[Modality, Steps]
    """Likewise: that a segment starts or ends here. It is the mean of the probe's and the next."""
    own_edge_logits: dict[Modality, Steps]
    frame_logits: dict[Modality, Steps]
    anomaly: Tensor


@dataclass(frozen=True)
class Localized:
    maps: dict[Modality, Tensor]
    fused_maps: Tensor
    points: dict[Modality, Points]


class Branch(nn.Module):
    """One modality's modules. Those that the settings turn off do not exist."""

    def __init__(self, settings: NetworkSettings, feature_width: int, steps_per_frame: int) -> None:
        super().__init__()
        width, n_heads, boundary = settings.width, settings.n_heads, settings.boundary
        self.steps_per_frame = steps_per_frame
        if settings.cratrans:
            self.cratrans = CRATrans(feature_width, steps_per_frame, width, n_heads)
        else:
            self.embed = Embedding(feature_width, steps_per_frame, width)
        self.classifier = FrameClassifier(width)
        if settings.edges:
            self.edge_classifier = FrameClassifier(width, bias=-4.0)
            self.probe = Probe(feature_width, steps_per_frame)
        self.boundary = BoundaryModule(width + 1, boundary)
        self.gate = BoundaryGate(width + 1, boundary.n_durations)
        if settings.head:
            window_steps = settings.window_frames * steps_per_frame
            self.enhancement = FeatureEnhancement(width, n_heads, settings.n_levels, window_steps)
            self.head = Head(width, 2 + settings.edges + boundary.n_durations, settings.n_levels)
        self.common_space = nn.Linear(width, width // 4)  # For the contrastive loss.


class Network(nn.Module):
    def __init__(self, settings: NetworkSettings, encoders: Mapping[Modality, Encoder]) -> None:
        super().__init__()
        self.settings = settings
        self.audio, self.visual = (
            Branch(settings, encoders[m].width, encoders[m].steps_per_frame) for m in MODALITIES
        )
        self.branches: dict[Modality, Branch] = {"audio": self.audio, "visual": self.visual}

    @property
    def device(self) -> torch.device:
        return self.audio.common_space.weight.device

    def fuse(self, features: Mapping[Modality, Steps]) -> Fused:
        """Fuse the modalities. Leaving one out gives the same as masking it, at half the cost."""
        branches, fused = {m: self.branches[m] for m in features}, Fused({}, {}, {}, {})
        encoded = {
            m: b.cratrans.encode(features[m]) for m, b in branches.items() if self.settings.cratrans
        }
        for m, branch in branches.items():
            if self.settings.cratrans:
                x, error = branch.cratrans(encoded[m], encoded.get(OTHER[m]))
                fused.memories[m], fused.reconstruction_errors[m] = encoded[m].memory, error
            else:
                x = branch.embed(features[m])
                fused.memories[m] = x.pooled(branch.steps_per_frame)
            fused.levels[m] = branch.enhancement(x) if self.settings.head else [x]
            if self.settings.edges:
                fused.probed[m] = branch.probe(features[m])
        return fused

    def classify(self, fused: Fused) -> Classified:
        logits = {m: self.branches[m].classifier(levels[0]) for m, levels in fused.levels.items()}
        by_frame = {m: logits[m].pooled(self.branches[m].steps_per_frame) for m in logits}
        anomaly = late_fusion(by_frame.values(), self.settings.late_fusion)
        own = {m: self.branches[m].edge_classifier(fused.levels[m][0]) for m in fused.probed}
        edges = {m: x.holding((x.values + fused.probed[m].edge.values) / 2) for m, x in own.items()}
        return Classified(logits, edges, own, by_frame, anomaly)

    def localize(self, fused: Fused, classified: Classified) -> Localized:
        branches = {m: self.branches[m] for m in fused.levels}
        frames = {}
        for m, branch in branches.items():
            features = fused.levels[m][0].pooled(branch.steps_per_frame)
            scores = classified.frame_logits[m].values
            frames[m] = features.holding(torch.cat([features.values, scores], dim=-1))
        maps = {m: branch.boundary(frames[m]) for m, branch in branches.items()}
        gates = [branches[m].gate(maps[m], frames[m], _other(frames, m)) for m in maps]
        fused_maps = fuse_maps(list(maps.values()), gates)
        if not self.settings.head:
            return Localized(maps, fused_maps, {})

        points = {}
        for m, branch in branches.items():
            own, other = classified.logits[m], _other(classified.frame_logits, m)
            by_frame = torch.cat([F.tanh(other / 2), fused_maps.mean(dim=1).mT], dim=-1)
            shared = by_frame.repeat_interleave(branch.steps_per_frame, dim=1)
            edges = [classified.edge_logits[m].values.sigmoid()] if self.settings.edges else []
            cues = own.holding(torch.cat([F.tanh(own.values / 2), *edges, shared], dim=-1))
            points[m] = branch.head(fused.levels[m], cues)
        return Localized(maps, fused_maps, points)


def _other(frames: Mapping[Modality, Steps], own: Modality) -> Tensor:
    other = frames.get(OTHER[own])
    return other.values if other else torch.zeros_like(frames[own].values)
