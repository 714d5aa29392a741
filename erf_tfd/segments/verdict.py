"""From a stream's evidence to the probability that any of it is forged."""

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, logit

from erf_tfd.clock import FRAME_RATE_HZ, Modality
from erf_tfd.segments.erf import Tree, statistics
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import SCORE, disjoint

SIGN_WEIGHTS = (0.25, 0.75)
CLIP_SECONDS = 6.0
"""About the length of the clips that the probabilities are fitted on."""
CHANCE_POWER = 0.5
"""Among genuine clips, odds that are twice as high are roughly four times as rare."""
PEER_SHARE = 0.9
"""A proposal with this much of the best one's score is as good a sign."""


def suspicion(evidence: Evidence) -> float:
    """A weighted mean of two logits: the best proposal's and the strongest edge's.

    Their weights are not fitted. A fit favours the proposal, which is the better sign on the
    training generators, but edges carry over far better to other generators and recordings.
    """
    best = evidence.proposals[0, SCORE]
    signs = best, best if evidence.strongest_edge is None else evidence.strongest_edge
    return float(logit(np.clip(signs, 1e-5, 1 - 1e-5)) @ SIGN_WEIGHTS)


def n_chances(evidence: Evidence) -> float:
    """How many clips' worth of a stream there is for each of its best suspects.

    The strongest sign in an hour of genuine footage is far stronger than that in one clip, so its
    odds are lowered for the chances that it had.
    """
    proposals = evidence.proposals
    peers = disjoint(proposals[proposals[:, SCORE] >= PEER_SHARE * proposals[0, SCORE]])
    seconds = np.isfinite(evidence.frame_scores).sum() / FRAME_RATE_HZ
    return max(1.0, float(seconds / CLIP_SECONDS / len(peers)))


class Calibration(BaseModel, frozen=True):
    """A logistic regression on `suspicion`."""

    slope: float = 1.0
    bias: float = 0.0

    def probability(self, evidence: Evidence) -> float:
        log_odds = self.slope * suspicion(evidence) + self.bias
        return float(expit(log_odds - CHANCE_POWER * np.log(n_chances(evidence))))


class Decision(BaseModel, frozen=True):
    """What is fitted on validation data once the network is trained."""

    calibrations: dict[Modality, Calibration] = {"audio": Calibration(), "visual": Calibration()}
    tree: Tree = Tree(probability=0.0)
    threshold: float = 0.5

    def probabilities(self, modality: Modality, evidence: Evidence) -> tuple[float, float]:
        """That any of a stream is forged, and that all of it is."""
        whole = self.tree.wholly_fake(statistics(evidence))
        return max(self.calibrations[modality].probability(evidence), whole), whole
