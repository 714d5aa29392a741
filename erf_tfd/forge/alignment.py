"""Line a generated file up with the genuine one that it follows."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import correlate

from erf_tfd.core.clock import SAMPLE_RATE_HZ

LONGEST_LAG_SAMPLES = SAMPLE_RATE_HZ // 4
FINE_LAG_SAMPLES = SAMPLE_RATE_HZ // 100
LEAST_WAVEFORM_CORRELATION = 0.3
"""Below it, the generator made up its own phase, and only the loudness can be lined up."""


def align(generated: np.ndarray, genuine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the stretch that both have, with the generator's delay taken out."""
    lag, _ = _best_lag(_envelope(generated), _envelope(genuine), 0, LONGEST_LAG_SAMPLES)
    exact_lag, correlation = _best_lag(generated, genuine, lag, FINE_LAG_SAMPLES)
    if correlation > LEAST_WAVEFORM_CORRELATION:
        lag = exact_lag
    generated, genuine = generated[max(0, lag) :], genuine[max(0, -lag) :]
    n_shared = min(len(generated), len(genuine))
    return generated[:n_shared], genuine[:n_shared]


def _envelope(samples: np.ndarray) -> np.ndarray:
    level = np.sqrt(uniform_filter1d(abs(np.diff(samples, prepend=0)), FINE_LAG_SAMPLES).clip(0))
    return level - level.mean()


def _best_lag(late: np.ndarray, early: np.ndarray, around: int, reach: int) -> tuple[int, float]:
    lags = np.arange(len(late) + len(early) - 1) - (len(early) - 1)
    products = np.where(abs(lags - around) <= reach, correlate(late, early), -np.inf)
    scale = np.linalg.norm(late) * np.linalg.norm(early) + 1e-12
    return int(lags[products.argmax()]), float(products.max() / scale)
