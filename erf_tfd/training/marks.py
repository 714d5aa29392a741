"""Fine-tune on a few marks: correct the probabilities of streams like them, and change no weight.

A network that is shown only false alarms lowers every score. A correction fades with the distance
from the marks, and so forgets less.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import logit
from upath import UPath

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.errors import UsageError
from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.model.checkpoint import Model, save_model
from erf_tfd.runtime.progress import console
from erf_tfd.segments.correction import Correction, similarity
from erf_tfd.settings.schema import TrainingSettings
from erf_tfd.training import processes
from erf_tfd.training.output_folder import claim_folder
from erf_tfd.training.reading import CacheReader
from erf_tfd.training.splits import Dataset
from erf_tfd.training.suspects import rank_tracks
from erf_tfd.training.validation import ClipFindings, Validation

SHARPNESS = 5.0
MARGIN = 1.0
"""In log odds. A wrong verdict is pushed this far past the threshold, and no further."""
MOST_GENUINE_WEIGHT, MOST_FORGED_WEIGHT = 3.0, 0.4
"""Missed forgeries are most easily caught by accusing everything like them, so they weigh less."""
MOST_MARKS = 2000
"""Of a stream: those that are most wrong."""


class Mark(NamedTuple):
    """One track of a marked clip."""

    modality: Modality
    pooled: np.ndarray
    is_forged: bool
    shortfall: float
    """The log odds that its verdict lacks to be right by the margin. A right one is only held."""


def learn_from_marks(
    model: Model, dataset: Dataset, out: UPath, cache: UPath, trained_with: TrainingSettings
) -> Metrics:
    """Save the model with new corrections, unless they make no more verdicts right.

    It is saved as `trained_with`, so that a model which learnt nothing keeps its `model_id`.
    """
    n_forged = sum(example.label.is_fake for example in dataset.training)
    if (n_lacking := 2 * n_forged - len(dataset.training)) > 0:
        raise UsageError(
            f"{n_forged} of the {len(dataset.training)} marks are forged, and the model would "
            f"learn to flag genuine videos like them: mark {n_lacking} more as genuine, flagged "
            "or not"
        )
    claim_folder(out, model, dataset)
    reader = CacheReader(model.encoders, dataset.faults, cache)
    reader.fill(dataset.training, "Caching the marked clips")
    reader.fill(dataset.validation, "Caching the validation clips")
    validation = Validation(model, dataset.validation, reader, dataset.layout)
    clips = judged = validation.infer()
    if dataset.training.digest != dataset.validation.digest:
        clips = Validation(model, dataset.training, reader, dataset.layout).infer()
    if not any(clip.findings.evidence for clip in clips):
        raise UsageError("no marked clip has a face or a sound to learn from")

    former, before = model.decision, validation.measure(judged)
    _correct(model, clips)
    metrics = validation.measure(judged)
    if (metrics["accuracy"] or 0) <= (before["accuracy"] or 0):
        console.print("The marks make no more verdicts right, so the model is kept as it was")
        model.decision, metrics = former, before
    model.settings = model.settings.model_copy(update={"training": trained_with})
    if processes.rank() == 0:
        save_model(model, out)
    return metrics | {"score": metrics["accuracy"]}


def _correct(model: Model, clips: Sequence[ClipFindings]) -> None:
    """Replace the model's corrections, but for that of a kept stream."""
    kept = model.settings.training.kept_stream
    corrections = {m: own for m, own in model.decision.corrections.items() if m == kept}
    # The forgeries' probabilities will be others, and `calibrate` would report these.
    changes = {"corrections": corrections, "fake_probabilities": ()}
    model.decision = model.decision.model_copy(update=changes)
    marks = [mark for clip in clips for mark in _marks_of(clip, model)]
    for modality in MODALITIES:
        own = [mark for mark in marks if mark.modality == modality]
        if modality != kept and (correction := fit_correction(own)):
            corrections = corrections | {modality: correction}
    model.decision = model.decision.model_copy(update={"corrections": corrections})


def _marks_of(clip: ClipFindings, model: Model) -> Iterator[Mark]:
    """Yield every track of a genuine stream, and the likeliest of a forged one.

    Where the label names no stream, that is the likeliest track of either.
    """
    blamed: set[Modality | None] = set()
    for track in rank_tracks(clip.video, clip.findings, model):
        stated = clip.label.is_forged(track.modality)
        if is_forged := stated is not False:
            if (stream := track.modality if stated else None) in blamed:
                continue
            blamed.add(stream)
        own, threshold = logit(
            np.clip([track.probability, model.decision.threshold], 1e-15, 1 - 1e-15)
        )
        error = threshold - own if is_forged else own - threshold
        shortfall = MARGIN + error if error > 0 else min(0, MARGIN + error)
        yield Mark(track.modality, track.evidence.pooled, is_forged, shortfall)


def fit_correction(marks: Sequence[Mark]) -> Correction | None:
    """Fit a support vector machine, in its dual form, to the shortfalls. None if there are none.

    scikit-learn's cannot start from the model's own log odds.
    """
    marks = sorted(marks, key=lambda mark: -mark.shortfall)[:MOST_MARKS]
    if not marks or marks[0].shortfall <= 0:
        return None
    pooled = np.array([mark.pooled for mark in marks], float).round(4)
    signs = np.array([1 if mark.is_forged else -1 for mark in marks])
    shortfalls = np.array([mark.shortfall for mark in marks])
    influence = similarity(pooled, pooled, SHARPNESS) * np.outer(signs, signs)

    def loss_and_gradient(sizes: np.ndarray) -> tuple[float, np.ndarray]:
        gains = influence @ sizes
        return sizes @ (gains / 2 - shortfalls), gains - shortfalls

    # However sure the model was of a false alarm, one mark is enough to clear it.
    most = np.where(signs > 0, MOST_FORGED_WEIGHT, np.maximum(MOST_GENUINE_WEIGHT, shortfalls))
    bounds = Bounds(0, most)
    sizes = minimize(loss_and_gradient, np.zeros(len(marks)), jac=True, bounds=bounds).x
    used = sizes > 0
    return Correction(
        sharpness=SHARPNESS, marks=pooled[used].tolist(), weights=(signs * sizes)[used].tolist()
    )
