"""Measure the named signs of forgery in one stream. Each is higher when a stream is more suspect.

To add one, name it in `Sign` and measure it here. A model that has no weight for it is unchanged.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import logit

from erf_tfd.core.clock import FRAME_RATE_HZ
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import END, SCORE, START, disjoint, ranked
from erf_tfd.settings.segments import SegmentSettings, Sign

Signs = dict[Sign, float]


def measure_signs(evidence: Evidence, settings: SegmentSettings) -> Signs:
    """The logits of the best proposal, edge and run of frames, and what follows from them.

    `strongest` is their soft maximum. Any one will do, since a good generator may leave only a
    click, and a wholly fake stream has no edge.
    """
    own, scores = settings.signs, evidence.frame_scores
    frames = _logit(scores[np.isfinite(scores)], own.least_probability)
    signs: Signs = {
        "proposal": float(_logit(evidence.proposals[0, SCORE], own.least_probability)),
        "edge": float(_logit(evidence.strongest_edge or 0, own.least_probability)),
        "run": float(uniform_filter1d(frames, own.run_frames, mode="nearest").max()),
        "length_allowance": -float(np.log(_n_chances(evidence, settings))),
    }
    scaled = [scale.slope * signs[name] + scale.bias for name, scale in own.scales.items()]
    signs["strongest"] = float(np.logaddexp.reduce(scaled))
    return signs


def _logit(probabilities: np.ndarray | float, least: float) -> np.ndarray:
    return logit(np.asarray(probabilities, float).clip(least, 1 - least))


def _n_chances(evidence: Evidence, settings: SegmentSettings) -> float:
    """How many clips' worth of a stream there is for each of its best suspects.

    The strongest sign in an hour of genuine footage is far stronger than that in one clip, so its
    odds are lowered for the chances that it had.
    """
    own, best, others = settings.signs, evidence.proposals[:1], evidence.proposals[1:]
    least = max(own.peer_share * best[0, SCORE], own.least_peer_score)
    peers = disjoint(ranked(best, others[others[:, SCORE] >= least]), settings.touching_seconds)
    seconds = np.isfinite(evidence.frame_scores).sum() / FRAME_RATE_HZ
    # A long suspect is as many signs as it has clips' worth.
    covered = np.maximum(peers[:, END] - peers[:, START], own.clip_seconds).sum()
    return max(1.0, float(seconds / covered))
