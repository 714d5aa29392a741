"""The model card's figures: accuracy by set, generator and bitrate, and the reliability diagram.

python benchmarks/accuracy.py SETS DIR [--model DIR] [--cache DIR]

SETS is a folder of labelled sets, each a data set's root or a folder with a labels.csv. The one
named `voices` is also scored as Opus, which needs `ffmpeg`. DIR keeps the runs, so a second call
scores nothing again.
"""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from matplotlib.figure import Figure
from upath import UPath

from erf_tfd import flows
from erf_tfd.datasets.layouts import find_splits
from erf_tfd.evaluation.evaluate import evaluate

OPUS_KILOBITS = (16,)
CALIBRATED_SETS = ("speech", "edits", "voices")
BINS = np.array([0, 0.2, 0.4, 0.6, 0.8, 1])


def as_opus(voices: Path, kilobits: int, out: Path) -> Path:
    """Copy a set with each sound as Opus, under its old name so that the labels hold."""
    (folder := out / f"voices-opus-{kilobits}").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(voices / "labels.csv", folder / "labels.csv")
    for name in pd.read_csv(voices / "labels.csv").file.unique():
        if not (folder / name).exists():
            codec = ["-c:a", "libopus", "-b:a", f"{kilobits}k", "-f", "ogg"]
            subprocess.run(
                ["ffmpeg", "-v", "error", "-i", voices / name, *codec, folder / name], check=True
            )
    return folder


def labels_of(root: Path) -> Path:
    return root / "labels.csv" if (root / "labels.csv").exists() else root


def describe(name: str, run: Path, root: Path) -> pd.DataFrame:
    """Print a set's figures, and return its results beside its labels."""
    splits = find_splits(UPath(labels_of(root)))
    labels = {Path(label.file).name: label for split in splits for label in split.labels()}
    rows = pd.read_parquet(run / "results.parquet").dropna(subset="fake_probability")
    own = [labels[Path(file).name] for file in rows["video"]]
    rows = rows.assign(fake=[label.is_fake for label in own], flagged=rows.verdict == "fake")
    by = "family" if "family" in dict(own[0]) else "generator"
    figures = pd.Series(
        evaluate(UPath(run), UPath(labels_of(root)), None, by=["modality", by]), dtype=float
    )
    counts = (
        rows.groupby("fake").flagged.agg(["sum", "size"]).rename({True: "fake", False: "genuine"})
    )
    print(
        f"\n{name}:", *(f"{kind} {n} of {size} flagged;" for kind, (n, size) in counts.iterrows())
    )
    print(figures.reindex(["auc", "ap@0.5", "ap@0.95", "final"]).round(3).to_dict())
    print(
        "genuine medians:", rows[~rows.fake].filter(like="probability").median().round(2).to_dict()
    )
    groups = figures.filter(like="/").rename(lambda key: tuple(key.rsplit("/", 1)))
    table = groups.set_axis(pd.MultiIndex.from_tuples(groups.index)).unstack()
    print(
        table.reindex(columns=["videos", "auc", "auc_low", "auc_high", "ap@0.5", "flagged"])
        .round(3)
        .to_string()
    )
    return rows


def draw_reliability(sets: dict[str, pd.DataFrame], path: Path) -> None:
    """Plot the share of fakes against the probability, with both classes weighing the same."""
    axes = (figure := Figure(figsize=(4.5, 4), layout="constrained")).subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, rows in sets.items():
        weights = 1 / rows.groupby("fake").fake.transform("size")
        bins = pd.cut(rows.fake_probability, BINS, include_lowest=True)
        sums = (
            rows[["fake_probability", "fake"]]
            .mul(weights, axis=0)
            .groupby(bins, observed=True)
            .sum()
        )
        points = sums.div(weights.groupby(bins, observed=True).sum(), axis=0)
        print(f"\nreliability, {name}:\n{points.round(2).to_string()}")
        axes.plot(points.fake_probability, points.fake, "o-", label=name)
    axes.set(xlabel="probability given", ylabel="share that is fake, if half of all clips are")
    axes.legend()
    figure.savefig(path, dpi=110)


def main(sets: Path, out: Path, model: Path | None = None, cache: Path | None = None) -> None:
    roots = {root.name: root for root in sorted(sets.iterdir()) if root.is_dir()}
    for kilobits in OPUS_KILOBITS if "voices" in roots else ():
        roots[f"voices, Opus at {kilobits} kbit/s"] = as_opus(
            roots["voices"], kilobits, out / "sets"
        )
    results = {}
    for name, root in roots.items():
        run = out / "runs" / root.name
        flows.score([root], run, model, cache or out / "cache")
        results[name] = describe(name, run, root)
    shown = {n: rows for n, rows in results.items() if n.startswith(CALIBRATED_SETS)}
    draw_reliability(shown, out / "reliability.png")


if __name__ == "__main__":
    typer.run(main)
