"""A key names everything that a stream's features depend on, so that no entry can be stale."""

import hashlib

from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.errors import MediaError
from erf_tfd.media.source import Source

EXTRACTION_VERSION = 2
"""Raise it with any change to decoding, face tracking or an encoder's code that moves features."""


def feature_key(source: Source, modality: Modality, encoder_fingerprint: str) -> str:
    particular = (
        source.face if modality == "visual" else source.sidecar and _identity(source.sidecar)
    )
    parts = (EXTRACTION_VERSION, modality, encoder_fingerprint, _identity(source.path), particular)
    return hashlib.sha256(ascii((*parts, *source.filters)).encode()).hexdigest()[:32]


def _identity(path: UPath) -> tuple[str, int, str]:
    try:
        info = path.fs.info(path.path)
    except OSError as error:
        raise MediaError(f"the file cannot be read: {error.strerror or error}") from error
    return str(path), info["size"], str(info.get("ETag") or info.get("mtime"))
