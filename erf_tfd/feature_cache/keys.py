"""A key names everything that a stream's features depend on, so that no entry can be stale."""

import hashlib

from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.media.source import Source
from erf_tfd.storage import Stamp

EXTRACTION_VERSION = 4
"""Raise it with any change to decoding, face tracking or an encoder's code that moves features."""


def feature_key(source: Source, modality: Modality, encoder_fingerprint: str) -> str:
    source = source.stamped()
    sidecar = source.sidecar and _identity(source.sidecar, source.sidecar_stamp)
    particular = source.view if modality == "visual" else sidecar
    own = _identity(source.path, source.stamp)
    parts = (EXTRACTION_VERSION, modality, encoder_fingerprint, own, particular, *source.filters)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _identity(path: UPath, stamp: Stamp | None) -> tuple[object, ...]:
    return str(path), *(stamp or ())
