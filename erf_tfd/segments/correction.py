"""What a reviewer's marks add to the log odds of the streams that resemble them."""

import numpy as np

from erf_tfd.core.features import Features
from erf_tfd.settings.section import Section


def pool_features(features: Features, frame_scores: np.ndarray) -> np.ndarray:
    """Pool a track into one unit vector: its mean features, and those of its suspect frames."""
    scores = frame_scores[: len(features.present)]
    known = np.isfinite(scores)
    weights = np.stack([known, np.where(known, scores**2 + 1e-9, 0)], dtype=np.float32)
    weights /= weights.sum(axis=1, keepdims=True)
    by_frame = features.values.reshape(len(scores), -1, features.values.shape[-1])
    # Not a matrix product, which would first copy hours of features into single precision.
    pooled = np.einsum("kf,fsw->kw", weights, by_frame).ravel()
    return pooled / max(np.linalg.norm(pooled), 1e-12)


def similarity(a: np.ndarray, b: np.ndarray, sharpness: float) -> np.ndarray:
    """Compute a Gaussian kernel on unit vectors. It is 1 for the same, and fades with the angle."""
    return np.exp(sharpness * (a @ b.T - 1))


class Correction(Section):
    sharpness: float
    marks: tuple[tuple[float, ...], ...]
    """Their pooled features."""
    weights: tuple[float, ...]
    """In log odds: negative for a genuine mark."""

    def log_odds(self, pooled: np.ndarray) -> float:
        return float(similarity(pooled, np.array(self.marks), self.sharpness) @ self.weights)
