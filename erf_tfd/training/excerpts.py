"""Find the parts of a labelled clip that its verdict rests on."""

from dataclasses import replace

import torch

from erf_tfd.core.clock import FRAME_RATE_HZ, MODALITIES
from erf_tfd.model.batching import Excerpt, collate
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.decoding import plan_windows
from erf_tfd.model.losses import ABSENT
from erf_tfd.training.examples import Example
from erf_tfd.training.log_odds import log_odds_over_threshold
from erf_tfd.training.reading import Reader

MOST_EXCERPTS = 8
"""Of one clip."""


def choose_excerpts(example: Example, model: Model, reader: Reader, n_frames: int) -> list[Example]:
    """Cut a clip down to its labelled segments, or else to what the model most suspects.

    Of a genuine clip that is every part that would be flagged. Of a forged one with no times it is
    the likeliest part alone, since the others may be genuine.
    """
    label, n_frames = example.label, min(n_frames, example.n_frames)
    if label.is_fake and not label.untimed:
        centres = [(a + b) / 2 * FRAME_RATE_HZ for m in MODALITIES for a, b in label.segments(m)]
        last = example.n_frames - n_frames
        firsts = dict.fromkeys(min(max(0, int(x - n_frames / 2)), last) for x in centres)
        return [replace(example, first_frame=x, n_frames=n_frames) for x in firsts][:MOST_EXCERPTS]
    ranked = sorted(_score_windows(example, model, reader, n_frames), key=lambda pair: -pair[0])
    n_flagged = 0 if label.is_fake else sum(log_odds > 0 for log_odds, _ in ranked)
    return [excerpt for _, excerpt in ranked[: min(max(1, n_flagged), MOST_EXCERPTS)]]


@torch.no_grad()
def _score_windows(
    example: Example, model: Model, reader: Reader, n_frames: int
) -> list[tuple[float, Example]]:
    """Give the log odds of each window of each face and sound track, in the streams in question."""
    settings, label, video, scored = model.settings, example.label, reader.read(example), []
    sizes = {"window_frames": n_frames, "context_frames": n_frames // 8}
    windows = plan_windows(example.n_frames, settings.network.model_copy(update=sizes))
    for track in range(max((len(features.tracks) for features in video.values()), default=0)):
        for frames, _ in windows:
            part = replace(example, first_frame=frames.start, n_frames=len(frames), track=track)
            if features := collate([Excerpt(part.choose_track(video), frames)], model.encoders):
                found = log_odds_over_threshold(
                    model.network, features, settings.segments, model.decision
                )
                suspected = [
                    m for m in found if not label.is_fake or label.is_forged(m) is not False
                ]
                scored.append((max((float(found[m]) for m in suspected), default=ABSENT), part))
    return scored
