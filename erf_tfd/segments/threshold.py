"""The threshold that flags no more than a chosen share of genuine videos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import betaincinv

from erf_tfd.errors import UsageError


@dataclass(frozen=True)
class Threshold:
    value: float
    n_videos: int
    highest_rate: float
    """On like footage, the false-alarm rate is below this with 95% confidence."""


@dataclass(frozen=True)
class Caught:
    """How many forgeries the former threshold flags, and how many the new one does."""

    n_fakes: int
    n_before: int
    n_after: int
    own: bool
    """They are the user's. Otherwise they are the model's validation clips."""


def require_enough(n_videos: int, rate: float) -> None:
    if not 0 < rate < 1:
        raise UsageError(f"the false-alarm rate is a share between 0 and 1, as 0.01, not {rate:g}")
    if _n_allowed(n_videos, rate) < 0:
        raise UsageError(
            f"too little footage: a false-alarm rate of {100 * rate:g}% needs at least "
            f"{math.ceil(round(1 / rate, 6)) - 1} genuine videos that can be scored, and there are "
            f"{n_videos}. Give more, or choose a higher --false-alarms."
        )


def choose_threshold(probabilities: Sequence[float], rate: float) -> Threshold:
    """Choose the threshold by rank: a new video is as likely to take any rank among n others."""
    n_videos = len(probabilities)
    n_above = min(max(0, _n_allowed(n_videos, rate)), n_videos - 1)
    highest_rate = float(betaincinv(n_above + 1, n_videos - n_above, 0.95))
    return Threshold(sorted(probabilities)[-1 - n_above], n_videos, highest_rate)


def _n_allowed(n_videos: int, rate: float) -> int:
    return math.floor(round(rate * (n_videos + 1), 6)) - 1


def count_caught(
    fakes: Sequence[float], former: float, threshold: float, own: bool
) -> Caught | None:
    """Count what two thresholds catch, by forgeries' probabilities. None if there are none."""
    before, after = (sum(p > limit for p in fakes) for limit in (former, threshold))
    return Caught(len(fakes), before, after, own) if fakes else None
