"""The difference between two runs on the same videos, with its 95% interval."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import t

from erf_tfd.evaluation.metrics import Matched

N_GROUPS = 40


@dataclass(frozen=True)
class Difference:
    """None stands for what the videos do not define."""

    difference: float | None
    low: float | None
    high: float | None


def find_differences(first: Matched, second: Matched) -> dict[str, Difference]:
    """Give each metric's `second - first`, with an interval by the delete-a-group jackknife.

    Both runs lose the same videos in turn, so what is hard for both does not widen it.
    """
    n_videos = len(first.is_fake)
    n_groups, groups = min(N_GROUPS, n_videos), np.empty(n_videos, int)
    shuffled = np.random.default_rng(0).permutation(n_videos)
    groups[shuffled[np.argsort(first.is_fake[shuffled], kind="stable")]] = (
        np.arange(n_videos) % n_groups
    )

    def subtract(chosen: np.ndarray | None) -> np.ndarray:
        before, after = (
            np.array([*run.measure(chosen).values()], float) for run in (first, second)
        )
        return after - before

    whole = subtract(None)
    margins = np.full_like(whole, np.nan)
    if n_groups > 1:
        replicates = np.array([subtract(groups != group) for group in range(n_groups)])
        margins = t.ppf(0.975, n_groups - 1) * np.sqrt((n_groups - 1) * replicates.var(axis=0))
    rows = np.column_stack([whole, whole - margins, whole + margins]).clip(-1, 1).tolist()
    return {
        name: Difference(*(None if np.isnan(value) else value for value in row))
        for name, row in zip(first.measure(), rows, strict=True)
    }
