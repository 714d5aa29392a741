"""Every key of the cache and the journal. A key names all that its entry depends on."""

import hashlib
from importlib.metadata import version

from erf_tfd.core.clock import Modality
from erf_tfd.media.source import Source

EXTRACTION_VERSION = 4
"""Raise it with any change to decoding, face tracking or an encoder's code that moves features."""
RELEASE = version("erf-tfd")


def feature_key(source: Source, modality: Modality, encoder_fingerprint: str) -> str:
    """Make a cache key: `<content>-<how it is read>`, and `-<augmentation>` if it has one."""
    assert source.digest
    particular = source.view if modality == "visual" else source.sidecar_digest
    reading = _hash(EXTRACTION_VERSION, modality, encoder_fingerprint, particular)
    return f"{source.digest}-{reading}" + (f"-{_hash(*source.filters)}" if source.filters else "")


def without_augmentation(key: str) -> str:
    return "-".join(key.split("-")[:2])


def scoring_key(source: Source, model_id: str) -> str:
    """Hash all that decides a video's result, but for its content."""
    return _hash(model_id, RELEASE, EXTRACTION_VERSION, source.view)


def result_key(source: Source, model_id: str) -> str:
    """Make a journal key from the files' stamps and the model, without reading the files."""
    return _hash(model_id, RELEASE, EXTRACTION_VERSION, source.view, *_file(source))


def file_key(source: Source) -> str:
    """Make a key from the files' stamps, without reading the files."""
    return _hash(*_file(source))


def _file(source: Source) -> tuple[object, ...]:
    stamps = (part for stamp in source.stamps for part in stamp or ())
    return str(source.path), source.sidecar and source.sidecar.name, *stamps


# Version 1 knew a file by its path, its size and its modification time or ETag.


def is_of_version_1(key: str) -> bool:
    return "-" not in key


def can_take_over_version_1() -> bool:
    return EXTRACTION_VERSION == 4


def version_1_feature_key(source: Source, modality: Modality, encoder_fingerprint: str) -> str:
    own, sidecar = (
        path and (str(path), *(stamp or ())[:2])
        for path, stamp in zip((source.path, source.sidecar), source.stamps, strict=True)
    )
    particular = source.view if modality == "visual" else sidecar
    parts = (EXTRACTION_VERSION, modality, encoder_fingerprint, own, particular, *source.filters)
    return _hash(*parts)


def version_1_result_key(source: Source, model_id: str) -> str:
    stamp, sidecar_stamp = (
        s and _Verbatim(f"Stamp(n_bytes={s.n_bytes}, version={s.version!r})") for s in source.stamps
    )
    sidecar = source.sidecar and (source.sidecar.name, sidecar_stamp)
    scorer = (model_id, "0.1.0", EXTRACTION_VERSION)
    return _hash(scorer, str(source.path), stamp, sidecar, source.view)


class _Verbatim(str):
    __repr__ = str.__str__


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
