"""Whether honest edits pass as genuine, and whether forgeries are still caught once edited.

python benchmarks/robustness.py SET VARIANTS [--model DIR] [--clips 48] [--only PART]...

SET is a labelled set of square face crops at 25 fps, of a few seconds each, whose forgeries are in
the picture. VARIANTS keeps the edited files: a later call makes only those that it lacks. Only the
part named `sound` listens to the sound.
"""

import zlib
from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from pathlib import Path

import edits
import numpy as np
import typer
from editing import RATE_HZ, decode_frames, read_frames, write
from edits import Edit, Material
from scoring import Clip, Scorer, describe_share, print_cells, print_header, read_set
from upath import UPath

from erf_tfd.core.clock import MODALITIES, Modality, Span
from erf_tfd.media.source import Source
from erf_tfd.result import Result

PICTURE: tuple[Modality, ...] = ("visual",)
OTHER_SCENE_LEVELS = 10
"""Clips whose mean colours differ by more are of different scenes."""


class Part(StrEnum):
    EDITS = "edits"
    FORGERIES = "forgeries"
    UNCROPPED = "uncropped"
    SOUND = "sound"


class Variants:
    """Makes each edited file once. Its content depends on the set, and not on the sample."""

    def __init__(self, folder: Path, genuine: Sequence[Clip]) -> None:
        self._folder, self._genuine = folder, [Path(clip.source.path) for clip in genuine]

    def material(self, clip: Clip) -> Material:
        path = Path(clip.source.path)
        rng = np.random.default_rng(zlib.crc32(clip.label.file.encode()))
        others = [self._genuine[index] for index in rng.permutation(len(self._genuine))]
        others.sort(
            key=lambda x: abs(mean_colour(x) - mean_colour(path)).max() < OTHER_SCENE_LEVELS
        )
        start, length = rng.integers((15, 15), (35, 30))
        return Material(path, others, range(start, start + length))

    def make(self, name: str, edit: Edit, clips: Sequence[Clip]) -> list[Source]:
        paths = [self._folder / name.replace(" ", "-") / clip.label.file for clip in clips]
        for clip, path in zip(clips, paths, strict=True):
            if not path.exists():
                write(edit(self.material(clip)), path)
        return [Source(UPath(path)) for path in paths]


@cache
def mean_colour(path: Path) -> np.ndarray:
    return next(decode_frames(path)).mean(axis=(0, 1))


def interleave_generators(clips: Sequence[Clip]) -> list[Clip]:
    """Order clips so that any number of the first has about as many of each generator."""
    generators = [dict(clip.label).get("generator") for clip in clips]
    turns = [generators[:index].count(own) for index, own in enumerate(generators)]
    return [clips[index] for index in np.argsort(turns, kind="stable")]


def is_caught(
    result: Result, spans: Sequence[Span], delay_seconds: float = 0, right_of: float | None = None
) -> bool:
    """Tell whether a flagged segment is on the forgery: an alarm elsewhere is no catch."""
    return any(
        segment.start_seconds < end + delay_seconds
        and segment.end_seconds > start + delay_seconds
        and (right_of is None or bool(segment.box and np.mean(segment.box[::2]) > right_of))
        for segment in result.segments
        for start, end in spans
    )


def print_flagged(name: str, results: Sequence[Result]) -> None:
    known = [x.fake_probability for x in results if x.fake_probability is not None]
    flagged = describe_share([result.verdict == "fake" for result in results])
    print_cells(name, flagged, np.median(known) if known else None, str(len(results) - len(known)))


def measure_edits(scorer: Scorer, variants: Variants, genuine: list[Clip]) -> None:
    print_header("genuine clips", "flagged", "median probability", "not judged")
    for name, edit in edits.HONEST_EDITS.items():
        print_flagged(name, scorer.score(variants.make(name, edit, genuine), PICTURE))


def measure_forgeries(
    scorer: Scorer, variants: Variants, fakes: list[Clip], alone: list[Result]
) -> None:
    hits = [is_caught(x, clip.label.fake_segments) for x, clip in zip(alone, fakes, strict=True)]
    print(f"\nForgeries caught alone: {describe_share(hits)}")
    caught = [clip for clip, hit in zip(fakes, hits, strict=True) if hit]
    print_header("of those", "still caught")
    smaller_face = edits.SMALLER_FACE_LEFT / edits.TWO_FACES_SIZE[0]
    for name, edit in edits.OVER_FORGERIES.items():
        right_of = smaller_face if edit is edits.as_smaller_face else None
        pairs = zip(scorer.score(variants.make(name, edit, caught), PICTURE), caught, strict=True)
        hits = [is_caught(x, clip.label.fake_segments, right_of=right_of) for x, clip in pairs]
        print_cells(name, describe_share(hits))

    name, few, hits = "inside two minutes", caught[: -(-len(fakes) // 4)], []
    for clip, source in zip(few, variants.make(name, edits.inside_genuine_video, few), strict=True):
        before, _ = variants.material(clip).padding()
        delay_seconds = sum(len(read_frames(path)) for path in before) / RATE_HZ
        [result] = scorer.score([source], PICTURE)
        hits.append(is_caught(result, clip.label.fake_segments, delay_seconds))
    print_cells(name, describe_share(hits))


def measure_uncropped(
    scorer: Scorer, variants: Variants, clips: list[Clip], alone: list[Result]
) -> None:
    figures, labels = ("auc", "ap@0.5", "final"), [clip.label for clip in clips]
    print_header("the face", *figures, "fakes flagged", "genuine flagged", "no face found")
    drifting = scorer.score(variants.make("drifting", edits.drifting, clips), PICTURE)
    for name, results in {"cropped": alone, "uncropped and drifting": drifting}.items():
        metrics, pairs = scorer.measure(results, labels), [*zip(results, labels, strict=True)]
        shares = (
            describe_share([x.verdict == "fake" for x, label in pairs if label.is_fake == fake])
            for fake in (True, False)
        )
        n_faceless = sum(result.visual_probability is None for result in results)
        print_cells(name, *map(metrics.get, figures), *shares, str(n_faceless))


def measure_sound(scorer: Scorer, variants: Variants, genuine: list[Clip]) -> None:
    """Only the swapped span is a forgery. Its splice may be audible, hence the last row."""
    print_header("genuine pictures, with", "flagged", "median probability", "not judged")
    for name, edit in edits.SOUND_EDITS.items():
        sources = variants.make(name, edit, genuine)
        print_flagged(name, scorer.score(sources, MODALITIES))
    print_flagged(f"{name}, without the picture", scorer.score(sources, ("audio",)))


def main(
    labelled: Path,
    variants: Path,
    model: Path | None = None,
    cache: Path | None = None,
    clips: int = typer.Option(48, min=2, help="Of each class. The dearest rows take fewer."),
    only: list[Part] | None = None,
) -> None:
    everything = interleave_generators(read_set(labelled))
    genuine, fakes = ([x for x in everything if x.label.is_fake == fake] for fake in (False, True))
    if not (genuine and fakes):
        raise typer.BadParameter(f"{labelled} is no labelled set of genuine and forged clips")
    files, scorer, parts = Variants(variants, genuine), Scorer(model, cache), set(only or Part)
    genuine, fakes = genuine[:clips], fakes[:clips]
    if Part.EDITS in parts:
        measure_edits(scorer, files, genuine)
    if parts & {Part.FORGERIES, Part.UNCROPPED}:
        alone = scorer.score([clip.source for clip in fakes + genuine], PICTURE)
    if Part.FORGERIES in parts:
        measure_forgeries(scorer, files, fakes, alone[: len(fakes)])
    if Part.UNCROPPED in parts:
        measure_uncropped(scorer, files, fakes + genuine, alone)
    if Part.SOUND in parts:
        measure_sound(scorer, files, genuine[: clips // 2])


if __name__ == "__main__":
    typer.run(main)
