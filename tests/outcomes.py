"""Made-up results, so that the outputs are tested apart from any model."""

from datetime import UTC, datetime

import numpy as np
from upath import UPath

from erf_tfd.datasets.listing import Video
from erf_tfd.media.source import Source
from erf_tfd.outputs.summary import RunRecord
from erf_tfd.outputs.tables import Outcome
from erf_tfd.report.timeline import downsample_scores
from erf_tfd.result import FrameScores, Result, Segment

RUN = RunRecord(
    model_id="x",
    model="shipped",
    shipped_weights=True,
    threshold=0.5,
    inputs=["/in"],
)


def make_result(probability, spans=(), seconds=2.0):
    """`spans` are (modality, start, end)."""
    tracks = {modality: np.full(round(25 * seconds), 0.1) for modality in ("audio", "visual")}
    for modality, start, end in spans:
        tracks[modality][round(25 * start) : round(25 * end)] = 0.9
    proposals = np.array([[probability, *span[1:]] for span in spans] or [[0.01, 0, 1]])
    return Result(
        "fake" if spans else "real",
        probability,
        duration_seconds=seconds,
        segments=tuple(Segment(*span, 0.9) for span in spans),
        frame_scores=FrameScores(**tracks, fused=np.fmax(*tracks.values())),
        proposals=proposals,
        merged_proposals=proposals,
    )


def make_outcome(
    path, probability=None, spans=(), seconds=2.0, *, name=None, error=None, digest=None
):
    result = Result() if error else make_result(probability, spans, seconds)
    name = name or UPath(path).name
    video = Video(Source(UPath(path), digest=digest), name, name, None)
    timeline = downsample_scores(result.frame_scores)
    return Outcome(video, result, error, not error, datetime.now(UTC), timeline=timeline)
