"""Find the tracks and the stretches of a labelled clip that its verdict rests on."""

from dataclasses import replace
from typing import NamedTuple

from erf_tfd.core.clock import FRAME_RATE_HZ, Modality
from erf_tfd.core.features import VideoFeatures
from erf_tfd.model.checkpoint import Model
from erf_tfd.pipeline.stages import infer
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.segments.aggregate import Findings, judged_tracks
from erf_tfd.segments.evidence import Evidence
from erf_tfd.segments.proposals import START
from erf_tfd.training.examples import Example
from erf_tfd.training.reading import Reader


class SuspectTrack(NamedTuple):
    probability: float
    modality: Modality
    place: int
    """Among the stream's `Features.tracks`."""
    evidence: Evidence


def rank_tracks(video: VideoFeatures, findings: Findings, model: Model) -> list[SuspectTrack]:
    """List the tracks of both streams, the likeliest to be forged first."""
    tracks = [
        SuspectTrack(
            model.decision.probabilities(modality, evidence, model.settings.segments)[0],
            modality,
            [own.track for own in features.tracks].index(track),
            evidence,
        )
        for modality, features in video.items()
        for track, evidence in judged_tracks(video, findings, modality)
    ]
    return sorted(tracks, key=lambda track: -track.probability)


def narrow_to_suspect(clip: Example, model: Model, reader: Reader) -> Example | None:
    """Cut a forged clip with no times down to the window that the model most suspects."""
    if not (video := reader.read(clip)):
        return None
    [findings] = infer(model, [video], Stopwatch())
    for track in rank_tracks(video, findings, model):
        if clip.label.is_forged(track.modality) is not False:
            n_frames = min(model.settings.network.window_frames, clip.n_frames)
            middle = track.evidence.proposals[0, START:].mean() * FRAME_RATE_HZ
            first = min(max(0, int(middle - n_frames / 2)), clip.n_frames - n_frames)
            return replace(clip, first_frame=first, n_frames=n_frames, track=track.place)
    return None
