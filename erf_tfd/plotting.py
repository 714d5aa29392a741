"""A result as a Matplotlib figure."""

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from erf_tfd.clock import FRAME_RATE_HZ, MODALITIES
from erf_tfd.result import Result
from erf_tfd.segments.notes import STREAM_NAMES

COLOURS = {"audio": "#2563c9", "visual": "#b4540a"}


def plot(result: Result) -> Figure:
    figure, panels = pyplot.subplots(2, sharex=True, figsize=(9, 3.6), layout="constrained")
    for axes, modality in zip(panels, MODALITIES, strict=True):
        scores = getattr(result.frame_scores, modality, np.empty(0))
        axes.plot((np.arange(len(scores)) + 0.5) / FRAME_RATE_HZ, scores, color=COLOURS[modality])
        if np.isnan(scores).all():
            axes.text(0.5, 0.5, "no evidence", ha="center", va="center", transform=axes.transAxes)
        for segment in (s for s in result.segments if s.modality == modality):
            span = segment.start_seconds, segment.end_seconds
            axes.axvspan(*span, color=COLOURS[modality], alpha=0.18, linewidth=0)
        axes.set(ylabel=STREAM_NAMES[modality], ylim=(-0.03, 1.03), yticks=(0, 0.5, 1))
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set(xlabel="seconds", xlim=(0, result.duration_seconds or 1))
    probability = result.fake_probability
    odds = "" if probability is None else f" (probability of a forgery {probability:.3f})"
    panels[0].set_title(result.verdict + odds, loc="left")
    return figure
