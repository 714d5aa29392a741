"""Divide a run into shards."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from erf_tfd.media.source import Source
from erf_tfd.runtime.hardware import count_cores

T = TypeVar("T")

# About half a minute of one core's work: the most that a killed run loses.
SHARD_VIDEOS = 32
SHARD_BYTES = 32 * 2**20
LAST_SHARD_VIDEOS = {"cpu": 8, "cuda": SHARD_VIDEOS}
"""Fewer would make poor batches."""
N_FILES_AT_ONCE = {"cpu": 1, "cuda": 4}
"""For each worker. Some decode while the others wait for the GPU, which makes its batches."""


def plan_shards(
    items: Sequence[T], source_of: Callable[[T], Source], device_type: str = "cpu"
) -> list[list[T]]:
    """Cut a run into consecutive shards. The last are small, so that all cores end together."""
    shards: list[list[T]] = []
    n_shares = 2 * count_cores()
    n_least = min(LAST_SHARD_VIDEOS[device_type], math.ceil(len(items) / n_shares))
    n_most = n_bytes = 0
    for n_planned, item in enumerate(items):
        if not shards or len(shards[-1]) == n_most or n_bytes > SHARD_BYTES:
            shards.append([])
            share = (len(items) - n_planned) // n_shares
            n_most, n_bytes = min(SHARD_VIDEOS, max(n_least, share)), 0
        shards[-1].append(item)
        stamp = source_of(item).stamp
        n_bytes += stamp.n_bytes if stamp else 0
    return shards
