"""From a stream's evidence to the probability that any of it is forged."""

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, logit

from erf_tfd.clock import Modality
from erf_tfd.segments.erf import Tree, statistics
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import SCORE

SIGN_WEIGHTS = (0.25, 0.75)


def suspicion(evidence: Evidence) -> float:
    """A weighted mean of two logits: the best proposal's and the strongest edge's.

    Their weights are not fitted. A fit favours the proposal, which is the better sign on the
    training generators, but edges carry over far better to other generators and recordings.
    """
    best = evidence.proposals[0, SCORE]
    signs = best, best if evidence.strongest_edge is None else evidence.strongest_edge
    return float(logit(np.clip(signs, 1e-5, 1 - 1e-5)) @ SIGN_WEIGHTS)


class Calibration(BaseModel, frozen=True):
    """A logistic regression on `suspicion`."""

    slope: float = 1.0
    bias: float = 0.0

    def probability(self, evidence: Evidence) -> float:
        return float(expit(self.slope * suspicion(evidence) + self.bias))


class Decision(BaseModel, frozen=True):
    """What is fitted on validation data once the network is trained."""

    calibrations: dict[Modality, Calibration] = {"audio": Calibration(), "visual": Calibration()}
    tree: Tree = Tree(probability=0.0)
    threshold: float = 0.5

    def probabilities(self, modality: Modality, evidence: Evidence) -> tuple[float, float]:
        """That any of a stream is forged, and that all of it is."""
        whole = self.tree.wholly_fake(statistics(evidence))
        return max(self.calibrations[modality].probability(evidence), whole), whole
