"""List the recordings that forgeries are made from, with what their folder's index says of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from upath import UPath

from erf_tfd.datasets.files import MEDIA_SUFFIXES, find_files, pair_sidecars
from erf_tfd.datasets.lists import read_table, tidy_name
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.media.container import open_container, picture_stream, sound_stream
from erf_tfd.media.source import Source
from erf_tfd.runtime.progress import console, escape_controls

Kind = Literal["video", "sound", "still", "room", "loudspeaker", "noise", "music"]
STILL_SUFFIXES = frozenset({".jpg", ".jpeg", ".png"})
INDEX_FILES = ("index.csv", "labels.csv")
AMBIENT_KINDS: dict[str, Kind] = {
    "room-ir": "room",
    "outdoor-ir": "room",
    "loudspeaker-ir": "loudspeaker",
    "noise": "noise",
    "music": "music",
}
"""By the index's `kind`."""
GENUINE = ("", "none", "real", "genuine")
"""A label table's `modality` for a genuine file."""
PARTLY_FORGED_FAMILY = "speech-edit"
"""Such files are forged at unknown times, so no label would be true of them."""


@dataclass(frozen=True)
class Recording:
    source: Source
    kind: Kind
    speaker: str
    corpus: str
    n_bytes: int
    has_sound: bool = False
    generator: str | None = None
    """The system that made all of it. None for a genuine recording."""
    family: str = ""
    aligned_pair: str | None = None
    """Recordings that share it are one utterance, with the same timing."""


def list_recordings(inputs: Sequence[UPath]) -> list[Recording]:
    """List every usable file of the inputs. Partly forged speech is not."""
    recordings: list[Recording] = []
    for given in inputs:
        is_folder = given.is_dir()
        paths = find_files(given, MEDIA_SUFFIXES | STILL_SUFFIXES) if is_folder else [given]
        index = _read_index(given) if is_folder else {}
        for source in pair_sidecars(paths):
            folder = source.path.parts[: len(given.parts) + 1]
            corpus = folder[-1] if len(source.path.parts) > len(folder) else source.path.parent.name
            try:
                recordings.append(_describe(source, index.get(source.path, {}), corpus))
            except MediaError as error:
                console.print(escape_controls(f"Leaving out {source.path}: {error}"))
    usable = [
        recording
        for recording in recordings
        if recording.family != PARTLY_FORGED_FAMILY
        and not (recording.generator and recording.kind not in ("sound", "video"))
    ]
    if all(r.generator or r.kind in AMBIENT_KINDS.values() for r in usable):
        raise UsageError(f"no genuine video, sound or portrait in {', '.join(map(str, inputs))}")
    return usable


def _describe(source: Source, cells: dict[str, str], folder: str) -> Recording:
    path, generator = source.path, cells.get("generator", "")
    kind, has_sound = _probe(source)
    if generator.lower() in ("", "genuine") and cells.get("modality", "").lower() not in GENUINE:
        raise UsageError(f"{path} is labelled as forged, but its index names no generator")
    return Recording(
        Source(path, source.sidecar, "track"),
        AMBIENT_KINDS.get(cells.get("kind", "").lower(), kind),
        cells.get("speaker") or cells.get("pair") or str(path),
        cells.get("corpus") or folder,
        path.stat().st_size,
        has_sound,
        None if generator.lower() in ("", "genuine") else generator,
        cells.get("family", ""),
        (cells.get("pair") or None) if cells.get("aligned", "").lower() == "yes" else None,
    )


def _probe(source: Source) -> tuple[Kind, bool]:
    if source.path.suffix.lower() in STILL_SUFFIXES:
        return "still", False
    with open_container(source.path) as container:
        has_sound = bool(source.sidecar or sound_stream(container))
        return "video" if picture_stream(container) else "sound", has_sound


def _read_index(folder: UPath) -> dict[UPath, dict[str, str]]:
    paths = (folder / name for name in INDEX_FILES)
    rows = (row for path in paths if path.exists() for row in read_table(path, [["file"]]))
    return {folder / tidy_name(row.cells["file"]): row.cells for row in rows if row.cells["file"]}
