"""ERF: a forgery that fills a video has no boundaries to find, so the whole video is proposed."""

import numpy as np
from pydantic import BaseModel

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import END, SCORE, START
from erf_tfd.settings.segments import WholeSettings

STATISTICS = ("mean", "low", "median", "best_score", "best_coverage")


def statistics(evidence: Evidence, settings: WholeSettings) -> dict[str, float]:
    """Summarise the frame scores and the best proposal, in ways that do not grow with length."""
    scores = evidence.frame_scores[~np.isnan(evidence.frame_scores)]
    best = evidence.proposals[0]
    coverage = (best[END] - best[START]) * FRAME_RATE_HZ / len(scores)
    low, median = np.quantile(scores, [settings.low_quantile, 0.5])
    values = (scores.mean(), low, median, best[SCORE], coverage)
    return dict(zip(STATISTICS, map(float, values), strict=True))


class Tree(BaseModel, frozen=True):
    """A fitted decision tree, kept as plain data. A leaf has no statistic to test.

    It gives the probability that a stream is forged throughout, if any of it is.
    """

    probability: float
    statistic: str | None = None
    threshold: float = 0.0
    below: "Tree | None" = None
    above: "Tree | None" = None

    def wholly_fake(self, statistics: dict[str, float]) -> float:
        if not (self.statistic and self.below and self.above):
            return self.probability
        branch = self.below if statistics[self.statistic] <= self.threshold else self.above
        return branch.wholly_fake(statistics)
