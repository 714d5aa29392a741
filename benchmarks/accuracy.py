"""The model card's figures: accuracy by set, generator and bitrate, and the reliability diagram.

python benchmarks/accuracy.py SETS DIR [--model DIR] [--cache DIR] [--only SET]...

SETS is a folder of labelled sets, each a data set's root or a folder with a labels.csv. The one
named `voices` is also scored as Opus, which needs `ffmpeg`. DIR keeps the diagram, the Opus files
and, unless there is another cache, the features.
"""

import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from matplotlib.figure import Figure
from scoring import PROTOCOL, Scorer, describe_share, predict, print_cells, print_header, read_set
from sklearn.metrics import roc_auc_score

from erf_tfd.datasets.labels import Label
from erf_tfd.evaluation.breakdown import auc_interval, break_down
from erf_tfd.result import Result

STREAMS = {
    "verdict": "fake_probability",
    "sound": "audio_probability",
    "picture": "visual_probability",
}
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


def describe(name: str, root: Path, scorer: Scorer) -> pd.DataFrame:
    """Print a set's figures, and return its results beside its labels."""
    if not (clips := read_set(root)):
        raise typer.BadParameter(f"{root} has no labelled clips")
    results, labels = scorer.score([clip.source for clip in clips]), [clip.label for clip in clips]
    rows = pd.concat([result.to_frame() for result in results], ignore_index=True)
    rows["fake"] = [label.is_fake for label in labels]
    print(f"\n## {name}: {len(rows)} clips, {rows.fake_probability.isna().sum()} not judged")

    print_header("", "genuine flagged", "their median probability", "fakes flagged", "auc")
    for stream, column in STREAMS.items():
        genuine, fakes = (rows[column][rows.fake == fake].dropna() for fake in (False, True))
        if len(genuine):
            shares = [describe_share(own > scorer.threshold) for own in (genuine, fakes)]
            known = rows.dropna(subset=column)
            auc = roc_auc_score(known.fake, known[column]) if len(fakes) else None
            print_cells(stream, shares[0], genuine.median(), shares[1], auc)
    if rows.fake.any():
        print_groups(results, labels, scorer)
    return rows.dropna(subset="fake_probability")


def print_groups(results: list[Result], labels: list[Label], scorer: Scorer) -> None:
    """Print the figures of all forgeries, and of each family of generators or each generator."""
    predictions, fake = predict(results), np.array([label.is_fake for label in labels])
    probabilities = np.array([prediction.probability for prediction in predictions])
    low, high = auc_interval(fake, probabilities)
    overall = {"videos": fake.sum(), "auc_low": low, "auc_high": high}
    overall["flagged"] = np.mean(probabilities[fake] > scorer.threshold)
    groups = defaultdict(dict, {"all fakes": overall | scorer.measure(results, labels)})
    by = "family" if "family" in dict(labels[0]) else "generator"
    for key, figure in break_down(predictions, labels, by, PROTOCOL, scorer.threshold).items():
        group, name = key.removeprefix(f"{by}=").rsplit("/", 1)
        groups[group][name] = figure
    figures = ("auc", "auc_low", "auc_high", "ap@0.5", "ap@0.95", "final")
    print_header(by, *figures, "flagged")
    for group, own in groups.items():
        flagged = np.arange(own["videos"]) < round(own["flagged"] * own["videos"])
        print_cells(group, *map(own.get, figures), describe_share(flagged))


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


def main(
    sets: Path,
    out: Path,
    model: Path | None = None,
    cache: Path | None = None,
    only: list[str] | None = None,
) -> None:
    names = only or sorted(root.name for root in sets.iterdir() if root.is_dir())
    roots = {name: sets / name for name in names}
    for kilobits in OPUS_KILOBITS if "voices" in roots else ():
        roots[f"voices, Opus at {kilobits} kbit/s"] = as_opus(
            roots["voices"], kilobits, out / "sets"
        )
    scorer = Scorer(model, cache or out / "cache")
    results = {name: describe(name, root, scorer) for name, root in roots.items()}
    if shown := {n: rows for n, rows in results.items() if n.startswith(CALIBRATED_SETS)}:
        out.mkdir(parents=True, exist_ok=True)
        draw_reliability(shown, out / "reliability.png")


if __name__ == "__main__":
    typer.run(main)
