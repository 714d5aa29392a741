"""Where in a clip the forgeries fall."""

from itertools import pairwise

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality, Span

# DDL-AV's published shares of segment lengths.
LENGTH_RANGES_SECONDS = list(pairwise((0.18, 0.5, 1.0, 2.0, 5.0)))
LENGTH_SHARES = {"audio": (0.57, 0.21, 0.14, 0.08), "visual": (0.46, 0.25, 0.18, 0.11)}
LEAST_GAP_SECONDS = 0.3
N_PLACES_TRIED = 40


def draw_spans(modality: Modality, suitable: np.ndarray, rng: np.random.Generator) -> list[Span]:
    """Draw up to three separate spans that begin and end on `suitable` frames.

    Picture spans lie on the frame grid, and sound spans on milliseconds.
    """
    duration = len(suitable) / FRAME_RATE_HZ
    grid_hz = FRAME_RATE_HZ if modality == "visual" else 1000
    spans: list[Span] = []
    for _ in range(min(3, 1 + rng.poisson(duration / 5))):
        low, high = LENGTH_RANGES_SECONDS[rng.choice(4, p=LENGTH_SHARES[modality])]
        length = min(rng.uniform(low, high), 0.75 * duration)
        for _ in range(N_PLACES_TRIED):
            start = round(rng.uniform(0, duration - length) * grid_hz) / grid_hz
            end = min(duration, round((start + length) * grid_hz) / grid_hz)
            inside = suitable[int(start * FRAME_RATE_HZ) : int(end * FRAME_RATE_HZ) + 1]
            apart = all(max(start - b, a - end) > LEAST_GAP_SECONDS for a, b in spans)
            if apart and inside[0] and inside[-1] and inside.mean() > 0.6:
                spans.append((start, end))
                break
    return sorted(spans)


def choose(shares: dict[str, float], rng: np.random.Generator) -> str:
    """Draw one name, each with its share of the chance."""
    return str(rng.choice(list(shares), p=list(shares.values())))


def draw_stretch(n_frames: int, rng: np.random.Generator, longest: int = 60) -> slice:
    """Draw frames for a harmless change, which last about as long as a forgery does."""
    length = min(n_frames, round(np.exp(rng.uniform(np.log(4), np.log(longest)))))
    start = int(rng.integers(n_frames - length + 1))
    return slice(start, start + length)
