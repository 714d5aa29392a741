"""From a stream's evidence to the probability that any of it is forged."""

import numpy as np
from pydantic import BaseModel
from scipy.ndimage import uniform_filter1d
from scipy.special import expit, logit

from erf_tfd.clock import Modality
from erf_tfd.segments.erf import Tree, statistics
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import SCORE

PEAK_FRAMES = 5


def signs(evidence: Evidence) -> np.ndarray:
    """The logits of the best proposal's score and of the most suspect fifth of a second."""
    peak = uniform_filter1d(
        np.nan_to_num(evidence.frame_scores), PEAK_FRAMES, mode="constant"
    ).max()
    return logit(np.clip([evidence.proposals[0, SCORE], peak], 1e-5, 1 - 1e-5))


class Calibration(BaseModel, frozen=True):
    """A logistic regression on `signs`. The default gives the best proposal's score as it is."""

    weights: tuple[float, float] = (1.0, 0.0)
    bias: float = 0.0

    def probability(self, evidence: Evidence) -> float:
        return float(expit(signs(evidence) @ self.weights + self.bias))


class Decision(BaseModel, frozen=True):
    """What is fitted on validation data once the network is trained."""

    calibrations: dict[Modality, Calibration] = {"audio": Calibration(), "visual": Calibration()}
    tree: Tree = Tree(probability=0.0)
    threshold: float = 0.5

    def probabilities(self, modality: Modality, evidence: Evidence) -> tuple[float, float]:
        """That any of a stream is forged, and that all of it is."""
        whole = self.tree.wholly_fake(statistics(evidence))
        return max(self.calibrations[modality].probability(evidence), whole), whole
