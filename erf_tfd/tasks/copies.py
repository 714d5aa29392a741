"""Find the copies among a run's videos before it is divided, so that each is worked on once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from erf_tfd.datasets.listing import Video
from erf_tfd.feature_cache.memo import Memo
from erf_tfd.feature_cache.recognition import find_digests


def find_copies(videos: Sequence[Video], memo: Memo | None) -> tuple[list[Video], dict[int, int]]:
    """Give the videos with the digests that were needed, and each copy's original, by index.

    A file is read only if another has its size.
    """
    sizes = [video.source.stamp.n_bytes if video.source.stamp else 0 for video in videos]
    counts = Counter(sizes)
    doubted = [index for index, size in enumerate(sizes) if size and counts[size] > 1]
    found, first, originals = [*videos], dict[object, int](), {}
    for index, source in zip(
        doubted, find_digests([videos[i].source for i in doubted], memo), strict=True
    ):
        found[index] = replace(videos[index], source=source)
        if (
            source.digest
            and (original := first.setdefault((source.content, source.view), index)) != index
        ):
            originals[index] = original
    return found, originals
