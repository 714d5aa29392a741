"""A video's frame scores, made small enough to keep for every video of a run."""

import numpy as np

from erf_tfd.result import FrameScores

MOST_POINTS = 600
N_LEVELS = 40
LOWEST, NO_EVIDENCE = ord("0"), ord(" ")


def downsample_scores(scores: FrameScores | None) -> tuple[str, ...]:
    """The sound's and the picture's scores, with a character for each point in time."""
    return (_as_text(scores.audio), _as_text(scores.visual)) if scores else ()


def _as_text(scores: np.ndarray) -> str:
    starts = np.linspace(0, len(scores), min(len(scores), MOST_POINTS), endpoint=False, dtype=int)
    peaks = np.fmax.reduceat(scores, starts)  # A mean would hide a short forgery in a long video.
    codes = np.where(np.isnan(peaks), NO_EVIDENCE, LOWEST + np.round(peaks * N_LEVELS))
    return codes.astype(np.uint8).tobytes().decode()
