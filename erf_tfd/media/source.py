"""What to decode."""

from dataclasses import dataclass
from typing import Literal

from upath import UPath

FaceMode = Literal["auto", "whole", "track"]


@dataclass(frozen=True)
class Source:
    path: UPath
    sidecar: UPath | None = None
    """A WAV or FLAC file that holds the sound of a silent video."""
    face: FaceMode = "auto"
