"""What to decode."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.errors import UsageError, unreachable
from erf_tfd.media.blocks import Block
from erf_tfd.storage import STORAGE_ERRORS, Stamp, read_stamp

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
    stamp: Stamp | None = None
    """As it was listed. A file that changes after that, or while it is read, is read again."""
    sidecar_stamp: Stamp | None = None

    def __post_init__(self) -> None:
        if self.face not in get_args(FaceMode):
            raise UsageError(f"face is one of {', '.join(get_args(FaceMode))}, not {self.face!r}")

    def stamped(self) -> "Source":
        if self.stamp:
            return self
        try:
            if not (stamp := read_stamp(self.path)):
                raise FileNotFoundError("No such file or directory")
            sidecar_stamp = read_stamp(self.sidecar) if self.sidecar else None
            return replace(self, stamp=stamp, sidecar_stamp=sidecar_stamp)
        except STORAGE_ERRORS as error:
            raise unreachable(error) from error
