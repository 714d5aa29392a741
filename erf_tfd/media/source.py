"""What to decode."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from typing import Literal, get_args

from upath import UPath

from erf_tfd.core.clock import Modality
from erf_tfd.core.tracks import Track
from erf_tfd.errors import UsageError, read_error
from erf_tfd.media.blocks import Block
from erf_tfd.storage.paths import STORAGE_ERRORS, Stamp, read_stamp

FaceMode = Literal["auto", "whole", "track"]
Filter = Callable[[Modality, Iterable[Block]], Iterable[Block]]
READERS = ("pyav", "decord")


@cache
def _checked(reader: str) -> str:
    if reader not in READERS:
        raise UsageError(f"ERF_TFD_READER is pyav or decord, not {reader!r}")
    if reader == "decord" and not find_spec("decord"):
        raise UsageError('decord is an extra: run pip install ".[decord]" in the checkout')
    return reader


@dataclass(frozen=True)
class Source:
    path: UPath
    sidecar: UPath | None = None
    """A WAV or FLAC file that holds the sound of a silent video."""
    face: FaceMode = "auto"
    filters: tuple[Filter, ...] = ()
    """What training does to the decoded streams. Their reprs enter the cache's key."""
    stamp: Stamp | None = None
    """As it was listed."""
    sidecar_stamp: Stamp | None = None
    reader: str = field(default_factory=lambda: _checked(os.getenv("ERF_TFD_READER") or "pyav"))
    """What decodes its frames."""
    digest: str | None = None
    """The file's SHA-256, once it is known."""
    sidecar_digest: str | None = None
    revised: tuple[Modality, ...] | None = None
    """The streams that release 0.1.0 read otherwise, once that is known."""
    track: Track | None = None
    """One that reading the main track has found, to read in its place."""

    def __post_init__(self) -> None:
        if self.face not in get_args(FaceMode):
            raise UsageError(f"face is one of {', '.join(get_args(FaceMode))}, not {self.face!r}")

    @property
    def view(self) -> str:
        """All that decides its frames, but for the file itself."""
        return f"{self.face} {self.reader}"

    @property
    def stamps(self) -> tuple[Stamp | None, Stamp | None]:
        return self.stamp, self.sidecar_stamp

    @property
    def content(self) -> tuple[str | None, str | None]:
        return self.digest, self.sidecar_digest

    def stamped(self) -> "Source":
        return self if self.stamp else self.restamped()

    def restamped(self) -> "Source":
        try:
            if not (stamp := read_stamp(self.path)):
                raise FileNotFoundError("No such file or directory")
            sidecar_stamp = read_stamp(self.sidecar) if self.sidecar else None
            return replace(self, stamp=stamp, sidecar_stamp=sidecar_stamp)
        except STORAGE_ERRORS as error:
            raise read_error(error) from error
