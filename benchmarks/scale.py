"""The whole command on a long video, on many videos, and under random kills.

python benchmarks/scale.py long [--minutes 60]
python benchmarks/scale.py many [--videos 100000]
python benchmarks/scale.py kills [--kills 50]
"""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import commands
import numpy as np
import pandas as pd
import psutil
import typer
from clips import MEAN_CLIP_SECONDS, write_clips, write_hd
from upath import UPath

from erf_tfd import load_model
from erf_tfd.datasets.listing import list_videos
from erf_tfd.outputs.history import History
from erf_tfd.outputs.journal import Journal
from erf_tfd.outputs.submission import read_predictions
from erf_tfd.report.thumbnails import MOST_VIDEOS

app = typer.Typer()


def measure(videos: Path, out: Path) -> tuple[float, float]:
    return commands.measure("score", videos, "--out", out)


@app.command()
def long(minutes: int = 60) -> None:
    """A 1080p talking head with a face to follow, at a tenth of the length and at all of it."""
    with tempfile.TemporaryDirectory() as scratch:
        for length in (minutes / 10, minutes):
            write_hd(video := Path(scratch, "long.mp4"), 60 * length)
            seconds, gigabytes = measure(video, out := Path(scratch, str(length)))
            [row] = pd.read_parquet(out / "results.parquet").itertuples()
            print(
                f"{row.duration_seconds / 60:.1f} min: {seconds:.0f} s, {gigabytes:.2f} GB", end=""
            )
            print(f", {row.verdict}, notes: {row.notes or 'none'}", flush=True)


@app.command()
def many(videos: int = 100_000) -> None:
    """Nothing is new. The files are empty, and the journal repeats one real clip's result."""
    with tempfile.TemporaryDirectory() as scratch:
        [clip] = write_clips(Path(scratch, "one"), 1, [MEAN_CLIP_SECONDS])
        measure(clip, first := Path(scratch, "first"))
        model_id, rng = load_model().model.identify(), np.random.default_rng(0)
        [known] = History(Journal(UPath(first), model_id)).recall(list_videos([clip]).videos)
        for n_videos in (videos // 10, videos):
            (folder := Path(scratch, f"videos-{n_videos}")).mkdir()
            for number in range(n_videos):
                (folder / f"{number:032x}.mp4").touch()
            outcome, outcomes = known, []
            for video in list_videos([folder]).videos:  # Equal numbers would compress too well.
                varied = outcome.result.proposals * rng.uniform(0.9, 1)
                result = replace(outcome.result, proposals=varied, merged_proposals=varied)
                if len(outcomes) >= MOST_VIDEOS:
                    outcome = replace(outcome, thumbnails=(), previews=())
                outcomes.append(replace(outcome, video=video, result=result))
            journal = Journal(UPath(out := Path(scratch, f"out-{n_videos}")), model_id)
            journal.add(outcomes[:1])
            journal.close(outcomes)
            del outcomes
            print(
                "{} videos: {:.0f} s, {:.2f} GB".format(n_videos, *measure(folder, out)), flush=True
            )


def outputs(out: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict]:
    results = pd.read_parquet(out / "results.parquet").drop(columns="scored_at")
    submitted = {
        k: (p.probability, p.proposals.tolist()) for k, p in read_predictions(UPath(out)).items()
    }
    return results, pd.read_parquet(out / "segments.parquet"), submitted


@app.command()
def kills(kills: int = 50) -> None:
    """Kill the command at a random moment and run it again, until it ends. Then start anew."""
    rng, n_killed, n_late, n_identical = np.random.default_rng(0), 0, 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        videos, out = Path(scratch, "videos"), Path(scratch, "out")
        write_clips(videos, 24, [0.9, 1.3, 1.7])
        seconds, _ = measure(videos, unbroken := Path(scratch, "unbroken"))
        expected = outputs(unbroken)
        for n_jobs in count(1):
            while True:
                process = commands.start("score", videos, "--out", out)
                with suppress(psutil.TimeoutExpired):
                    if code := process.wait(rng.uniform(0, seconds) if n_killed < kills else None):
                        raise SystemExit(f"erf-tfd score exited with {code}")
                    break
                process.kill()
                process.wait()
                n_killed, n_late = n_killed + 1, n_late + any(out.glob("journal/*.parquet"))
            *tables, submitted = outputs(out)
            alike = all(map(pd.DataFrame.equals, tables, expected))
            n_identical += alike and submitted == expected[-1]
            shutil.rmtree(out)
            print(f"{n_killed} kills, {n_late} with results stored: ", end="")
            print(f"{n_identical} of {n_jobs} jobs identical to an unbroken run", flush=True)
            if n_killed >= kills:
                return


if __name__ == "__main__":
    app()
