"""What to decode."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.errors import UsageError
from erf_tfd.media.blocks import Block

FaceMode = Literal["auto", "whole", "track"]
Filter = Callable[[Modality, Iterable[Block]], Iterable[Block]]


@dataclass(frozen=True)
class Source:
    path: UPath
    sidecar: UPath | None = None
    """A WAV or FLAC file that holds the sound of a silent video."""
    face: FaceMode = "auto"
    filters: tuple[Filter, ...] = ()
    """What training does to the decoded streams. Their reprs enter the cache's key."""

    def __post_init__(self) -> None:
        if self.face not in get_args(FaceMode):
            raise UsageError(f"face is one of {', '.join(get_args(FaceMode))}, not {self.face!r}")
