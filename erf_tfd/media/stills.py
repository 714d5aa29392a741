"""Leave out a picture that stands still, as in a slideshow: it shows nobody saying anything."""

from collections.abc import Iterable, Iterator

import numpy as np

from erf_tfd.media.blocks import Block

NOISE_LEVELS = 4
"""Of 255. A codec goes on refining a picture that it has already sent."""
PIXEL_STRIDE = 4


def without_stills(blocks: Iterable[Block], longest_frames: int) -> Iterator[Block]:
    """Mark as absent each run of more than so many frames in which nothing moves."""
    waiting, last, n_alike = list[Block](), None, 0
    for frame in (block[n : n + 1] for block in blocks for n in range(len(block))):
        pixels = frame.values[..., ::PIXEL_STRIDE, ::PIXEL_STRIDE, :].astype(np.int16)
        if last is None or abs(pixels - last).max() > NOISE_LEVELS:
            yield from waiting
            waiting, n_alike = [], 0
        waiting.append(frame)
        last, n_alike = pixels, n_alike + 1
        if n_alike > longest_frames:
            yield from (Block(still.values, np.zeros(1, bool)) for still in waiting)
            waiting = []
    yield from waiting
