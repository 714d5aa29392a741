"""Read a model folder of format version 1, and keep the names that its results and caches have.

The values here are what version 1's code had. They never change.
"""

from typing import Any, TypeVar

from pydantic_core import to_json

from erf_tfd.core.clock import Modality
from erf_tfd.segments.erf import Tree
from erf_tfd.segments.verdict import Decision, Regression
from erf_tfd.settings.schema import (
    FaceEncoderSettings,
    FaceMapSettings,
    SpeechBackboneSettings,
    TrainingSettings,
)
from erf_tfd.settings.section import Section
from erf_tfd.settings.segments import Scale, SegmentSettings

S = TypeVar("S", bound=Section)

ALLOWANCE_WEIGHT = 0.5
IMPLIED: dict[type[Section], dict[str, Any]] = {
    SpeechBackboneSettings: {"normalise": True, "n_output_layers": 1, "tuning_rank": 0},
    FaceMapSettings: {"longest_still_frames": None},
    FaceEncoderSettings: {"whole_width": 0},
    TrainingSettings: {
        "fitted_signs": {"audio": ["strongest"], "visual": ["strongest"]},
        "fixed_weights": {"length_allowance": ALLOWANCE_WEIGHT},
        "dubbed_share": 0,
        "kept_stream": None,
    },
    SegmentSettings: {
        "proposals_per_segment": 4,
        "least_shown_score": 0.5,
        "touching_seconds": 0.02,
        "decoding": {
            "n_candidates": 150,
            "voting_iou": 0.8,
            "voting_power": 2,
            "margin_frames": {"audio": 4, "visual": 2},
        },
        "refinement": {
            "edge_share": 0.3,
            "unseen_edge": 0.2,
            "reach_steps": 2,
            "inertia": 0.02,
            "n_paired_edges": 12,
            "paired_frames": [4, 75],
            "pair_weight": 0.75,
            "flank_frames": 5,
            "flank_smoothing": 0.01,
        },
        "stitching": {
            "forged_score": 0.5,
            "pause_frames": 26,
            "forged_share": 0.3,
            "long_seconds": 3,
            "fragment_share": 0.5,
            "fragment_decay": 0.2,
        },
        "signs": {
            "least_probability": 1e-5,
            "run_frames": 7,
            "scales": {
                "proposal": {"slope": 2, "bias": 0},
                "edge": {"slope": 1, "bias": 0},
                "run": {"slope": 0.8, "bias": -2.5},
            },
            "clip_seconds": 6,
            "peer_share": 0.9,
            "least_peer_score": 0.5,
        },
        "whole": {
            "rule_threshold": 0.5,
            "rule_score_if_real": 0.95,
            "rule_score_if_fake": 0.55,
            "low_quantile": 0.1,
            "shown_probability": 0.5,
        },
    },
}
"""Each setting that version 1 had no key for, with the value that makes a model act as it did."""


class StoredDecision(Section):
    calibrations: dict[Modality, Scale]
    """Of the sign `strongest`."""
    tree: Tree
    threshold: float

    def upgraded(self) -> Decision:
        regressions = {
            modality: Regression(
                weights={"strongest": scale.slope, "length_allowance": ALLOWANCE_WEIGHT},
                bias=scale.bias,
            )
            for modality, scale in self.calibrations.items()
        }
        trees = dict.fromkeys(regressions, self.tree)
        return Decision(regressions=regressions, trees=trees, threshold=self.threshold)


def upgrade(section: S) -> S:
    """Give settings that were read from version 1 its values, in place of today's defaults."""
    parts = {name: upgrade(x) if isinstance(x, Section) else x for name, x in section}
    return section.model_validate(parts | IMPLIED.get(type(section), {}))


def describe(section: Section, exclude: dict[str, Any] | None = None) -> str:
    """Settings as JSON for a digest, less any that version 1 implied: its digests stay valid."""
    return to_json(
        _without_implied(section, section.model_dump(mode="json", exclude=exclude))
    ).decode()


def _without_implied(section: Any, dumped: Any) -> Any:
    if not isinstance(section, Section):
        return dumped
    implied = IMPLIED.get(type(section), {}).items()
    return {
        name: _without_implied(getattr(section, name), value)
        for name, value in dumped.items()
        if (name, value) not in implied
    }


def describe_decision(decision: Decision) -> str:
    """A decision as JSON for a digest, in version 1's form if it has one."""
    scales = {
        modality: Scale(slope=regression.weights.get("strongest", 0), bias=regression.bias)
        for modality, regression in decision.regressions.items()
    }
    tree = decision.trees["audio"]
    stored = StoredDecision(calibrations=scales, tree=tree, threshold=decision.threshold)
    decision = decision.model_copy(update={"fake_probabilities": ()})
    chosen = stored if stored.upgraded() == decision else decision
    return chosen.model_dump_json(exclude={"fake_probabilities"})
