"""Stop before the work if the cache's disk cannot hold the features."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality
from erf_tfd.errors import ErfTfdError, MediaError
from erf_tfd.media.header import read_header
from erf_tfd.media.isolation import call_in_subprocess
from erf_tfd.media.source import Source
from erf_tfd.storage.paths import is_local

N_SAMPLED = 24
LEAST_BYTES_PER_FRAME = 20
"""Of a media file: 4 kbit/s."""


def require_space(n_bytes: float, cache: UPath) -> None:
    if is_local(cache) and n_bytes > (free := shutil.disk_usage(str(cache)).free):
        raise ErfTfdError(
            f"the features need about {n_bytes / 1e6:,.0f} MB, and {cache} has {free / 1e6:,.0f} "
            "MB free: make room, or name another --cache"
        )


def require_space_for(
    sources: Sequence[Source], bytes_per_frame: dict[Modality, int], cache: UPath
) -> None:
    """Refuse if the disk lacks room, as estimated from the files' sizes and a few headers."""
    sized = [(source, source.stamp.n_bytes) for source in sources if source.stamp]
    n_bytes = sum(size for _, size in sized)
    most = n_bytes / LEAST_BYTES_PER_FRAME * sum(bytes_per_frame.values())
    if not is_local(cache) or most <= shutil.disk_usage(str(cache)).free:
        return
    sampled_features = sampled_bytes = 0.0
    for source, size in sized[:: max(1, len(sized) // N_SAMPLED)]:
        with suppress(MediaError):
            header = call_in_subprocess(read_header, source)
            per_frame = sum(bytes_per_frame[modality] for modality in header.modalities)
            sampled_features += header.seconds * FRAME_RATE_HZ * per_frame
            sampled_bytes += size
    require_space(n_bytes * sampled_features / max(1, sampled_bytes), cache)
