"""What to decode."""

from dataclasses import dataclass
from typing import Literal, get_args

from upath import UPath

from erf_tfd.errors import UsageError

FaceMode = Literal["auto", "whole", "track"]


@dataclass(frozen=True)
class Source:
    path: UPath
    sidecar: UPath | None = None
    """A WAV or FLAC file that holds the sound of a silent video."""
    face: FaceMode = "auto"

    def __post_init__(self) -> None:
        if self.face not in get_args(FaceMode):
            raise UsageError(f"face is one of {', '.join(get_args(FaceMode))}, not {self.face!r}")
