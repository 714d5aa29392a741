"""What fine-tuning on a reviewer's marks corrects, and what it makes the model forget.

python benchmarks/fine_tuning.py SETS --cache DIR [--model DIR] [--teach NAME]...

SETS is a folder of labelled sets, each a data set's root or a folder with a labels.csv. One set's
speakers are split in two, each part with half of the model's mistakes. One part's mistakes are
marked, with no times and with as many genuine clips as forged ones, and the model is fine-tuned on
them at its default settings. It is then measured on the other part, and on every other set. Where
the labels name no speaker, each clip counts as its own. The seconds leave out the extraction, which
scoring has cached by then. A low --threshold gives false alarms to mark where a model has few.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from sklearn.metrics import roc_auc_score
from upath import UPath

from erf_tfd.datasets.labels import Label
from erf_tfd.datasets.layouts import find_splits
from erf_tfd.model.checkpoint import Model, locate_model
from erf_tfd.outputs.submission import Prediction
from erf_tfd.segments.aggregate import aggregate
from erf_tfd.training import start
from erf_tfd.training.examples import Example, Examples
from erf_tfd.training.label_checks import Faults, check_labels
from erf_tfd.training.marks import learn_from_marks
from erf_tfd.training.reading import CacheReader
from erf_tfd.training.splits import Dataset
from erf_tfd.training.validation import ClipFindings, Validation

FAULTS = Faults(skip=True)


def read_sets(folder: UPath) -> dict[str, Examples]:
    sets = {}
    for root in sorted(folder.iterdir()):
        table = root / "labels.csv"
        if splits := find_splits(table if table.exists() else root):
            checked = [check_labels(split) for split in splits]
            FAULTS.report(fault for _, faults in checked for fault in faults)
            sets[root.name] = Examples(clip for clips, _ in checked for clip in clips)
    return sets


def infer(model: Model, sets: dict[str, Examples], cache: UPath) -> dict[str, list[ClipFindings]]:
    """Run the network, whose findings no mark changes."""
    reader, found = CacheReader(model.encoders, FAULTS, cache), {}
    for name, examples in sets.items():
        reader.fill(examples, f"Caching {name}")
        found[name] = Validation(model, examples, reader, "ddl-av").infer()
    return found


def score(model: Model, sets: dict[str, list[ClipFindings]]) -> pd.DataFrame:
    rows = []
    for name, clips in sets.items():
        for clip in clips:
            result = aggregate(clip.video, clip.findings, model.settings.segments, model.decision)
            label, probability = clip.label, Prediction.of(result, "ddl-av").probability
            speaker = str(dict(label).get("speaker") or label.file)
            rows.append((name, label.file, speaker, label.is_fake, probability))
    scores = pd.DataFrame(rows, columns=["set", "file", "speaker", "fake", "probability"])
    return scores.assign(wrong=(scores.probability > model.decision.threshold) != scores.fake)


def choose_speakers(scores: pd.DataFrame, seed: int) -> pd.Index:
    """Choose half of the speakers, who have about half of the mistakes."""
    mistakes = scores.groupby("speaker").wrong.sum().sample(frac=1, random_state=seed)
    ranked = mistakes.sort_values(ascending=False, kind="stable")
    return ranked.index[np.isin(np.arange(len(ranked)) % 4, (0, 3))]


def as_mark(clip: Example) -> Example:
    """Keep only what a reviewer's one key says: forged or genuine."""
    streams = clip.modalities if len(clip.modalities) == 1 else ("any",)
    untimed = streams if clip.label.is_fake else ()
    return replace(clip, label=Label(file=clip.label.file, fake_segments=[], untimed=untimed))


def fine_tune(model: Model, marks: Examples, cache: UPath) -> float:
    """Return the seconds that it took."""
    with tempfile.TemporaryDirectory() as out:
        dataset, started = Dataset(marks, marks, "ddl-av", FAULTS, few_marks=True), time.monotonic()
        learn_from_marks(model, dataset, UPath(out), cache, model.settings.training)
        return time.monotonic() - started


def summarise(scores: pd.DataFrame) -> pd.Series:
    fake, wrong = scores.fake, scores.wrong
    figures = {"false alarms": (wrong & ~fake).sum(), "misses": (wrong & fake).sum()}
    auc = roc_auc_score(fake, scores.probability) if fake.nunique() == 2 else np.nan
    return pd.Series(figures | {"auc": auc})


def main(
    sets: Path,
    cache: Path = typer.Option(),  # noqa: B008
    model: str = "shipped",
    teach: list[str] | None = None,
    false_alarms_only: bool = False,
    threshold: float | None = None,
    seed: int = 0,
) -> None:
    def load() -> Model:
        loaded = start.from_folder(locate_model(model), None)
        if threshold is not None:
            loaded.set_threshold(threshold)
        return loaded

    labelled = read_sets(UPath(sets))
    if unknown := set(teach or ()) - set(labelled):
        raise typer.BadParameter(f"{sets} has {', '.join(labelled)}, and no {', '.join(unknown)}")
    findings = infer(first := load(), labelled, UPath(cache))
    before = score(first, findings)
    for name in teach or labelled:
        own = before[before.set == name]
        mistakes = own.assign(wrong=own.wrong & ~(own.fake & false_alarms_only))
        reviewed = mistakes[mistakes.speaker.isin(choose_speakers(mistakes, seed))]
        if (marked := reviewed[reviewed.wrong]).empty:
            print(f"\n{name}: there is no mistake to mark")
            continue
        n_lacking = max(0, 2 * marked.fake.sum() - len(marked))
        cleared = reviewed[~reviewed.fake & ~reviewed.wrong].head(n_lacking)
        if len(cleared) < n_lacking:  # Too few genuine clips to go beside all of the misses.
            marked = marked.drop(marked[marked.fake].index[: n_lacking - len(cleared)])
        files, tuned = {*marked.file, *cleared.file}, load()
        marks = Examples(as_mark(clip) for clip in labelled[name] if clip.label.file in files)
        seconds = fine_tune(tuned, marks, UPath(cache))
        after = score(tuned, findings)
        unseen = {"before": before.drop(reviewed.index), "after": after.drop(reviewed.index)}
        table = pd.concat(
            {when: x.groupby("set").apply(summarise) for when, x in unseen.items()}, axis=1
        ).swaplevel(axis=1)[["false alarms", "misses", "auc"]]
        table.insert(0, ("genuine", ""), (~unseen["before"].fake).groupby(before.set).sum())
        table.insert(1, ("forged", ""), unseen["before"].fake.groupby(before.set).sum())
        print(
            f"\n{name}: {(~marked.fake).sum()} false alarms and {marked.fake.sum()} misses marked, "
            f"{after.wrong[marked.index].sum()} still wrong after {seconds:.0f} s"
        )
        table = table.rename(index={name: f"{name}, other speakers"})
        print(table.to_string(float_format="{:.3g}".format, na_rep="-"), flush=True)


if __name__ == "__main__":
    typer.run(main)
