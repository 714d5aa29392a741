"""Every number that turns the network's outputs into segments and signs.

A model folder stores them all, so a changed default reaches only the models trained after it.
"""

# ruff: noqa: RUF012 (pydantic copies a default for each instance)

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from erf_tfd.core.clock import Modality
from erf_tfd.settings.section import Section, Share

ProposalSource = Literal["head", "boundary"]
LocalSign = Literal["proposal", "edge", "run"]
Sign = Literal[LocalSign, "strongest", "length_allowance"]
"""`signs.py` measures and explains them."""


class DecodingSettings(Section):
    n_candidates: PositiveInt = 150
    """From each source, in each window."""
    voting_iou: Share = 0.8
    """The head's proposals that overlap by more vote on each other's ends."""
    voting_power: NonNegativeFloat = 2.0
    """A vote counts as its proposal's score to this power."""
    margin_frames: dict[Modality, PositiveInt] = {"audio": 4, "visual": 2}
    """No edge counts this near an end. Encoding pads sound with silence, which is no splice."""


class RefinementSettings(Section):
    """How the edge classifier's scores change proposals."""

    edge_share: Share = 0.3
    """The edges' weight in a proposal's score, which is a geometric mean."""
    unseen_edge: Share = 0.2
    """Stands in where the evidence itself begins or ends, and so no edge can be seen."""
    reach_steps: NonNegativeInt = 2
    """How far an end may move to an edge."""
    inertia: PositiveFloat = 0.02
    """An edge much fainter than this leaves an end nearly where it was."""
    n_paired_edges: NonNegativeInt = 12
    paired_frames: tuple[PositiveInt, PositiveInt] = (4, 75)
    """The shortest and the longest stretch between two edges that is proposed."""
    pair_weight: Share = 0.75
    flank_frames: NonNegativeInt = 5
    flank_smoothing: PositiveFloat = 0.01
    """Added to a proposal's mean frame score and to its flanks' before they are compared."""


class StitchingSettings(Section):
    """How a run of forged frames that no window saw whole becomes one segment."""

    forged_score: Share = 0.5
    """A frame that scores above this counts as forged."""
    pause_frames: PositiveInt = 26
    forged_share: Share = 0.3
    """A run goes on while more than this of `pause_frames` is forged, so a pause is no end."""
    long_seconds: PositiveFloat = 3.0
    """Only a run with this much forged is read as one segment."""
    fragment_share: Share = 0.5
    """A proposal with more than this of its length in a run is a fragment of it."""
    fragment_decay: Share = 0.2


class Scale(Section):
    slope: float
    bias: float


class SignSettings(Section):
    least_probability: Annotated[float, Field(gt=0, lt=0.5)] = 1e-5
    """Probabilities are kept this far from 0 and 1, so that their logits are finite."""
    run_frames: PositiveInt = 7
    scales: Annotated[dict[LocalSign, Scale], Field(min_length=1)] = {
        "proposal": Scale(slope=2, bias=0),
        "edge": Scale(slope=1, bias=0),
        "run": Scale(slope=0.8, bias=-2.5),
    }
    """Within `strongest`. On them, genuine clips reach about the same heights by each sign."""
    clip_seconds: PositiveFloat = 6.0
    """A stream has one chance of an accidental sign in each stretch of this length."""
    peer_share: Share = 0.9
    """A proposal with this much of the best one's score is as good a suspect."""
    least_peer_score: Share = 0.5
    """Weaker ones lie all through genuine footage, and are no company for a lone edge."""


class WholeSettings(Section):
    """The settings of ERF, which proposes a whole stream."""

    rule_threshold: Share = 0.5
    rule_score_if_real: Share = 0.95
    rule_score_if_fake: Share = 0.55
    low_quantile: Share = 0.1
    """Of the frame scores: the tree's statistic `low`."""
    shown_probability: Share = 0.5
    """Above this, a flagged stream is shown as one whole segment."""


class SoftNmsSettings(Section):
    alpha: PositiveFloat
    t1: Share
    t2: Share
    length_cap_seconds: PositiveFloat | None = None
    """Longer segments suppress as if this long. With no cap, those over 3.7 s suppress nothing."""


class SegmentSettings(Section):
    sources: dict[Modality, Annotated[tuple[ProposalSource, ...], Field(min_length=1)]]
    soft_nms: SoftNmsSettings
    n_proposals: PositiveInt
    erf: Literal["rule", "tree", "none"]
    proposals_per_segment: PositiveInt = 4
    """A video with many segments keeps this many for each, if that is over `n_proposals`."""
    least_shown_score: Share = 0.5
    """A flagged stream also shows its best segment, whatever that scores."""
    touching_seconds: NonNegativeFloat = 0.02
    """Two proposals that are nearer than this share an edge."""
    decoding: DecodingSettings = DecodingSettings()
    refinement: RefinementSettings = RefinementSettings()
    stitching: StitchingSettings = StitchingSettings()
    signs: SignSettings = SignSettings()
    whole: WholeSettings = WholeSettings()
