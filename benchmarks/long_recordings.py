"""False alarms an hour in the picture of long genuine video.

python benchmarks/long_recordings.py GENUINE... --joined DIR [--model DIR] [--replay]

Of each folder, the genuine videos' main faces are cropped and played end to end, and scored as one
recording. DIR keeps those files, so the faces are found only once. A folder that the model was
trained on has its own row, like any other. `--replay` also scores each recording mirrored and
at a lower bitrate: that doubles the minutes, but adds no new material.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import typer
from editing import Video, decode_frames, write
from scipy.stats import chi2
from scoring import Scorer, print_cells, print_header, read_set
from upath import UPath

from erf_tfd.datasets.files import VIDEO_SUFFIXES, find_files
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source
from erf_tfd.result import Result

SIDE = 224


def genuine_faces(folder: Path) -> Iterator[np.ndarray]:
    """Yield the frames that show a face. A folder without labels is taken to be all genuine."""
    if clips := read_set(folder):
        sources = [clip.source for clip in clips if not clip.label.is_fake]
    else:
        sources = [Source(path) for path in sorted(find_files(UPath(folder), VIDEO_SUFFIXES))]
    for index in np.random.default_rng(0).permutation(len(sources)):
        for block in Picture(sources[index], SIDE):
            yield from block.values[block.present]


def make_recording(folder: Path, joined: Path, is_replay: bool) -> Path:
    first, replayed = (joined / f"{folder.name}{suffix}.mp4" for suffix in ("", "-replayed"))
    if not first.exists():
        write(Video(genuine_faces(folder), crf=20), first)
    if is_replay and not replayed.exists():
        write(Video(decode_frames(first), "hflip", crf=30), replayed)
    return replayed if is_replay else first


def print_rate(name: str, results: Sequence[Result]) -> None:
    hours = sum(result.duration_seconds for result in results) / 3600
    n_alarms = sum(len(result.segments) for result in results)
    at_most = chi2.ppf(0.95, 2 * n_alarms + 2) / 2 / hours  # Poisson's one-sided bound.
    highest = max(result.fake_probability for result in results)
    rates = f"{n_alarms / hours:.1f}", f"{at_most:.1f}"
    print_cells(name, f"{60 * hours:.1f}", str(n_alarms), *rates, highest)


def main(
    genuine: list[Path],
    joined: Path = typer.Option(),  # noqa: B008
    model: Path | None = None,
    cache: Path | None = None,
    replay: bool = False,
) -> None:
    if len({folder.name for folder in genuine}) < len(genuine):
        raise typer.BadParameter("the folders' names must differ: they name the joined files")
    scorer, results = Scorer(model, cache), []
    print_header("", "minutes", "false segments", "an hour", "at most (95%)", "probability")
    for is_replay in (False, True)[: 1 + replay]:
        for folder in genuine:
            path = make_recording(folder, joined, is_replay)
            results += scorer.score([Source(UPath(path))], ["visual"])
            print_rate(path.stem, results[-1:])
        print_rate("all, with the replays" if is_replay else "all", results)


if __name__ == "__main__":
    typer.run(main)
