"""The genuine material: who is in it, and which split each speaker belongs to."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from upath import UPath

from erf_tfd.datasets.files import MEDIA_SUFFIXES, find_files, pair_sidecars
from erf_tfd.errors import MediaError, UsageError
from erf_tfd.media.container import open_container, picture_stream
from erf_tfd.media.source import Source

Kind = Literal["video", "sound", "still"]
STILL_SUFFIXES = frozenset({".jpg", ".jpeg", ".png"})
HELD_OUT_SHARE = 0.12
"""Of the speakers, for each of `val` and `test`."""


@dataclass(frozen=True)
class Recording:
    source: Source
    speaker: str
    n_bytes: int


@dataclass
class Material:
    """The recordings of one split: for each kind, a list for each speaker."""

    speakers: dict[Kind, list[list[Recording]]] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)

    def pick(self, kind: Kind, rng: np.random.Generator) -> Recording:
        """Choose by speaker, so that one with much material is only a little more likely."""
        speakers = self.speakers[kind]
        weights = np.array([sum(r.n_bytes for r in recordings) for recordings in speakers]) ** 0.3
        recordings = speakers[rng.choice(len(speakers), p=weights / weights.sum())]
        return recordings[rng.integers(len(recordings))]


def gather(inputs: Sequence[UPath], seed: int) -> dict[str, Material]:
    """Sort the inputs into splits that share no speaker. Too few speakers fill `train` alone."""
    paths, sentences = [], []
    speakers: dict[UPath, str] = {}
    for given in inputs:
        if not given.is_dir():
            paths.append(given)
            continue
        paths += find_files(given, MEDIA_SUFFIXES | STILL_SUFFIXES)
        speakers |= _read_speakers(given / "index.csv")
        for text in find_files(given, {".txt"}):
            if text.name == "sentences.txt":
                sentences += text.read_text(encoding="utf-8-sig").splitlines()
    if not paths:
        raise UsageError(f"no video, sound or portrait in {', '.join(map(str, inputs))}")

    grouped: dict[Kind, dict[str, list[Recording]]] = defaultdict(lambda: defaultdict(list))
    for source in pair_sidecars(paths):
        path, sidecar = source.path, source.sidecar
        speaker = speakers.get(path, str(path))
        grouped[_kind(path)][speaker].append(
            Recording(Source(path, sidecar, "track"), speaker, path.stat().st_size)
        )

    rng = np.random.default_rng(seed)
    splits: dict[str, Material] = defaultdict(lambda: Material(sentences=sentences))
    split_of: dict[str, str] = {}
    for kind, by_speaker in sorted(grouped.items()):
        names = [name for name in by_speaker if name not in split_of]
        n_held = max(1, round(HELD_OUT_SHARE * len(names))) if len(names) > 2 else 0
        places = ["val"] * n_held + ["test"] * n_held + ["train"] * (len(names) - 2 * n_held)
        split_of |= dict(zip(names, map(str, rng.permutation(places)), strict=True))
        for name, recordings in by_speaker.items():
            splits[split_of[name]].speakers.setdefault(kind, []).append(recordings)
    return dict(splits)


def _kind(path: UPath) -> Kind:
    if path.suffix.lower() in STILL_SUFFIXES:
        return "still"
    try:
        with open_container(path) as container:
            return "video" if picture_stream(container) else "sound"
    except MediaError as error:
        raise UsageError(f"{path}: {error}") from error


def _read_speakers(index: UPath) -> dict[UPath, str]:
    if not index.exists():
        return {}
    rows = csv.DictReader(index.read_text(encoding="utf-8-sig").splitlines())
    if not {"file", "speaker"} <= set(rows.fieldnames or ()):
        raise UsageError(f"{index} needs the comma-separated columns file and speaker")
    return {index.parent / row["file"]: row["speaker"] for row in rows if row["file"]}
