"""From a stream's evidence to the probability that any of it is forged."""

import numpy as np
from pydantic import BaseModel
from scipy.ndimage import uniform_filter1d
from scipy.special import expit, logit

from erf_tfd.clock import FRAME_RATE_HZ, Modality
from erf_tfd.segments.erf import Tree, statistics
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import END, SCORE, START, disjoint, ranked

RUN_FRAMES = 7
SIGN_SLOPES, SIGN_BIASES = np.array([2.0, 1.0, 0.8]), np.array([0.0, 0.0, -2.5])
"""They put the three signs on one scale, on which genuine clips reach about the same heights."""
CLIP_SECONDS = 6.0
"""About the length of the clips that the probabilities are fitted on."""
CHANCE_POWER = 0.5
"""Among genuine clips, odds that are twice as high are roughly four times as rare."""
PEER_SHARE = 0.9
"""A proposal with this much of the best one's score is as good a sign."""
LEAST_PEER_SCORE = 0.5
"""Weaker ones lie all through genuine footage, and are no company for a lone edge."""


def suspicion(evidence: Evidence) -> float:
    """A soft maximum of three logits: the best proposal's, edge's and run of frames'.

    Any one will do, since a good generator may leave only a click, and a wholly fake stream has no
    edge. Their weights are not fitted: a fit favours whatever suits the training generators.
    """
    frames = _logit(evidence.frame_scores[np.isfinite(evidence.frame_scores)])
    run = uniform_filter1d(frames, RUN_FRAMES, mode="nearest").max()
    signs = [*_logit(np.array([evidence.proposals[0, SCORE], evidence.strongest_edge or 0])), run]
    return float(np.logaddexp.reduce(SIGN_SLOPES * signs + SIGN_BIASES))


def _logit(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.astype(float).clip(1e-5, 1 - 1e-5))


def n_chances(evidence: Evidence) -> float:
    """How many clips' worth of a stream there is for each of its best suspects.

    The strongest sign in an hour of genuine footage is far stronger than that in one clip, so its
    odds are lowered for the chances that it had.
    """
    best, others = evidence.proposals[:1], evidence.proposals[1:]
    least = max(PEER_SHARE * best[0, SCORE], LEAST_PEER_SCORE)
    peers = disjoint(ranked(best, others[others[:, SCORE] >= least]))
    seconds = np.isfinite(evidence.frame_scores).sum() / FRAME_RATE_HZ
    # A long suspect is as many signs as it has clips' worth.
    covered = np.maximum(peers[:, END] - peers[:, START], CLIP_SECONDS).sum()
    return max(1.0, float(seconds / covered))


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
        probability = self.calibrations[modality].probability(evidence)
        return probability, probability * self.tree.wholly_fake(statistics(evidence))
