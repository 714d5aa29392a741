"""Say what part of a video gave no evidence, and why."""

import numpy as np

from erf_tfd.core.clock import FRAME_RATE_HZ, STREAM_NAMES, Modality
from erf_tfd.core.features import VideoFeatures

EVIDENCE_NAMES: dict[Modality, str] = {"audio": "audible sound", "visual": "face"}
NOTABLE_SECONDS = 0.5
N_GAPS_SHOWN = 5


def describe(video: VideoFeatures, duration: float) -> tuple[str, ...]:
    notes = []
    for modality, features in video.items():
        present = np.zeros(max(len(own.present) for own in features.tracks), bool)
        for own in features.tracks:
            present[: len(own.present)] |= own.present
        missing = duration - present.sum() / FRAME_RATE_HZ
        if not len(present):
            notes.append(f"no {STREAM_NAMES[modality]}")
        elif not present.any():
            notes.append(f"no {EVIDENCE_NAMES[modality]}")
        elif missing >= NOTABLE_SECONDS:
            notes.append(f"no {EVIDENCE_NAMES[modality]} for {missing:.1f} of {duration:.1f} s")
        if modality == "visual" and features.damaged:
            notes.append(f"damaged picture was left out{_gaps(present)}")
        for own in features.tracks:
            if modality == "audio" and own.damaged and not own.track.channels:
                place = f" of {own.track.name(modality)}" if own.track.number else ""
                notes.append(f"damaged sound{place} was left out{_gaps(own.present)}")
        notes += features.notes
    return tuple(notes)


def _gaps(present: np.ndarray) -> str:
    changes = np.flatnonzero(np.diff(present, prepend=True, append=True))
    spans = [f"{start:.2f}-{end:.2f} s" for start, end in changes.reshape(-1, 2) / FRAME_RATE_HZ]
    shown = spans[:N_GAPS_SHOWN] + ["..."] * (len(spans) > N_GAPS_SHOWN)
    return f", with gaps at {', '.join(shown)}" if shown else ""
