"""Flagged segments for other tools: WebVTT for players, and the sound as WAV files."""

import hashlib
import io
import re
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Literal

import soundfile
from upath import UPath

from erf_tfd.core.clock import SAMPLE_RATE_HZ, STREAM_NAMES
from erf_tfd.core.tracks import Track
from erf_tfd.errors import foreign_file_error
from erf_tfd.media.isolation import decode_in_subprocess
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from erf_tfd.outputs.rereading import reread
from erf_tfd.outputs.tables import Outcome
from erf_tfd.result import Segment
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import with_progress
from erf_tfd.storage.paths import N_READERS, move, remove, write_atomically

Export = Literal["jsonl", "vtt", "wav"]
FOLDER = "flagged"
OWN_ENDING = re.compile(
    r"\.flagged(\.vtt|-\d+\.\d{3}-\d+\.\d{3}s(-(track|channels?)-[\d+]+)*\.wav)$"
)
LONGEST_NAME_BYTES = 180

OWN_VTT = re.compile(
    rb"WEBVTT\n(\n[\d:.]+ --> [\d:.]+\nThe [\w (),+]+ may be forged \(score [\d.]+\)\n)+"
)
OWN_WAV = re.compile(
    rb"RIFF.{4}WAVEfmt \x10\0\0\0\x01\0\x01\0%b.{6}\x10\0data"
    % re.escape(SAMPLE_RATE_HZ.to_bytes(4, "little")),
    re.DOTALL,
)


def require_own_exports(out: UPath) -> None:
    """Refuse a file that has an export's name, but not its form."""

    def check(path: UPath) -> None:
        if path.suffix == ".vtt":
            is_own = OWN_VTT.fullmatch(path.read_bytes())
        else:
            is_own = OWN_WAV.match(path.fs.cat_file(path.path, start=0, end=44))
        if not is_own:
            raise foreign_file_error(path)

    paths = [out / FOLDER / name for name in sorted(_list(out / FOLDER))]
    deque(map_in_threads(check, paths, N_READERS), maxlen=0)


def _list(folder: UPath) -> set[str]:
    names = (path[len(folder.path) + 1 :] for path in folder.fs.find(folder.path))
    return set(filter(OWN_ENDING.search, names))


def _follow_renaming(folder: UPath, outcome: Outcome, present: set[str]) -> None:
    """Move a removed video's exports out of the way of the one that took its name."""
    assert outcome.removed
    former, own = _safe(outcome.removed.name), _safe(outcome.video.name)
    for name in (_vtt_name(outcome), *_wav_names(outcome)):
        if name not in present and (old := former + name.removeprefix(own)) in present:
            move(folder / old, folder / name)
            present ^= {old, name}


def write_exports(
    out: UPath, outcomes: Sequence[Outcome], formats: Collection[Export], workers: int | None = None
) -> list[str]:
    """Write what is asked for and missing, remove what no longer holds, and say what is there."""
    folder = out / FOLDER
    present = _list(folder)
    flagged = [o for o in outcomes if o.result.segments] if formats or present else []
    for outcome in (outcome for outcome in flagged if outcome.removed):
        _follow_renaming(folder, outcome, present)
    valid = {name for o in flagged if not o.is_new for name in (_vtt_name(o), *_wav_names(o))}
    # Another video may have had this name, and a subtitle file's name does not hold its times.
    kept = [outcome for outcome in flagged if _vtt_name(outcome) in present]
    texts = map_in_threads(
        lambda outcome: (folder / _vtt_name(outcome)).read_bytes(), kept, N_READERS
    )
    pairs = zip(kept, texts, strict=True)
    valid -= {_vtt_name(o) for o, text in pairs if text != as_vtt(o.result.segments)}
    for name in present - valid:
        remove(folder / name)
    present &= valid

    if "vtt" in formats:
        waiting = [outcome for outcome in flagged if _vtt_name(outcome) not in present]
        written = map_in_threads(partial(_write_vtt, folder), waiting, N_READERS)
        present.update(with_progress(written, "WebVTT files", len(waiting), quiet_if_brief=True))
    if "wav" in formats:
        waiting = [o for o in flagged if not o.removed and _wav_names(o).keys() - present]
        for names in reread(partial(_write_wavs, folder), waiting, "WAV files", workers):
            present.update(names or ())
    return [f"{FOLDER}/"] if present else []


def as_vtt(segments: Sequence[Segment]) -> bytes:
    cues = (
        f"{_timestamp(segment.start_seconds)} --> {_timestamp(segment.end_seconds)}\n"
        f"The {STREAM_NAMES[segment.modality]}{segment.track_name and f' ({segment.track_name})'}"
        f" may be forged (score {segment.score:.2f})\n"
        for segment in segments
    )
    return "\n".join(["WEBVTT\n", *cues]).encode()


def _timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _write_vtt(folder: UPath, outcome: Outcome) -> str:
    write_atomically(folder / (name := _vtt_name(outcome)), as_vtt(outcome.result.segments))
    return name


def _write_wavs(folder: UPath, source: Source, outcome: Outcome, stop: Event) -> list[str]:
    by_track: dict[Track, dict[str, Segment]] = defaultdict(dict)
    for name, segment in (names := _wav_names(outcome)).items():
        by_track[Track(segment.track, segment.channels)][name] = segment
    for chosen, own in by_track.items():
        _write_track_wavs(folder, replace(source, track=chosen), own, stop)
    return [*names]


def _write_track_wavs(
    folder: UPath, source: Source, names: dict[str, Segment], stop: Event
) -> None:
    """Write each segment's sound. They are in order and apart, so one pass serves them all."""
    with closing(decode_in_subprocess(Sound(source), stop)) as blocks:  # type: ignore[type-var]
        runs = (block.values.ravel() for block in blocks)
        position, samples = 0, next(runs, None)
        for name, segment in names.items():
            first = round(segment.start_seconds * SAMPLE_RATE_HZ)
            last = round(segment.end_seconds * SAMPLE_RATE_HZ)
            file = io.BytesIO()
            with soundfile.SoundFile(file, "w", SAMPLE_RATE_HZ, 1, "PCM_16", format="WAV") as wav:
                while samples is not None:
                    wav.write(samples[max(0, first - position) : last - position])
                    if position + len(samples) >= last:
                        break
                    position, samples = position + len(samples), next(runs, None)
            write_atomically(folder / name, file.getbuffer())


def _vtt_name(outcome: Outcome) -> str:
    return f"{_safe(outcome.video.name)}.flagged.vtt"


def _wav_names(outcome: Outcome) -> dict[str, Segment]:
    stem = _safe(outcome.video.name)
    return {
        f"{stem}.flagged-{segment.start_seconds:.3f}-{segment.end_seconds:.3f}s"
        f"{segment.track_name and '-'}{re.sub(',? ', '-', segment.track_name)}.wav": segment
        for segment in outcome.result.segments
        if segment.modality == "audio"
    }


def _safe(name: str) -> str:
    """A path that stays in its folder on any system. A digest keeps changed names distinct."""
    parts = (
        re.sub(r'[\x00-\x1f\x7f<>:"\\|?*]|^[.\-]|[. ]$', "_", part) for part in name.split("/")
    )
    safe = "/".join(p.encode()[:LONGEST_NAME_BYTES].decode(errors="ignore") for p in parts if p)
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
