"""The one clock that both streams are placed on."""

from typing import Literal

FRAME_RATE_HZ = 25
SAMPLE_RATE_HZ = 16_000
SAMPLES_PER_FRAME = SAMPLE_RATE_HZ // FRAME_RATE_HZ

Modality = Literal["audio", "visual"]
MODALITIES: tuple[Modality, ...] = ("audio", "visual")
STREAM_NAMES: dict[Modality, str] = {"audio": "sound", "visual": "picture"}

Span = tuple[float, float]
"""A start and an end, in seconds on the player's timeline."""
