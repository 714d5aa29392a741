"""Fine-tuning on a reviewer's few marks."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import logit
from upath import UPath

from erf_tfd import UsageError, load_model
from erf_tfd.core.features import Features
from erf_tfd.datasets.labels import Label
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import new_model, save_model
from erf_tfd.training import excerpts, start, trainer
from erf_tfd.training.examples import Example
from erf_tfd.training.splits import read_dataset
from tests.training.clips import SPANS, tiny_settings, write_clip, write_table

TONE = {"audio": [[0, 1.28]], "visual": []}
HEADER = "file,modality,start,end\n"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Clips of two kinds: noise, and noise with a tone."""
    folder = tmp_path_factory.mktemp("marks")
    for number in range(4):
        write_clip(folder / f"noise{number}.mp4", SPANS[0], number, streams=["audio"])
        write_clip(folder / f"tone{number}.mp4", TONE, number, streams=["audio"])
    return folder


def log_odds(folder, paths):
    detector = load_model(folder)
    probabilities = [detector.score(path).fake_probability for path in paths]
    return logit(probabilities) - logit(detector.model.decision.threshold)


def start_with_threshold(folder, clips, margin):
    """Save a model whose threshold is `margin` above the tones' mean log odds."""
    model = new_model(tiny_settings(folder, '[segments]\nerf = "tree"', epochs=3))
    save_model(model, UPath(folder / "first"))
    model.set_threshold(
        1 / (1 + np.exp(-log_odds(folder / "first", [clips / "tone0.mp4"])[0] - margin))
    )
    save_model(model, UPath(folder / "first"))
    return model


def fine_tune(folder, name, marks, **changes):
    (table := UPath(folder / "marks.csv")).write_text(HEADER + marks)
    model = start.from_folder(UPath(folder / "first"), None, options=changes)
    dataset = read_dataset(table, model.settings.training, fine_tuning=True)
    trainer.train(model, dataset, UPath(folder / name), UPath(folder / "cache"), fine_tuning=True)
    return model


def test_false_alarms_alone_are_corrected_and_the_decision_stays(clips, tmp_path):
    first = start_with_threshold(tmp_path, clips, -0.1)
    marks = "".join(f"{clips}/tone{number}.mp4,,,\n" for number in range(3))
    tuned = fine_tune(tmp_path, "tuned", marks, marks_learning_rate=0.01)
    fine_tune(tmp_path, "loose", marks, marks_learning_rate=0.01, anchor_weight=0)
    unseen = [clips / "tone3.mp4", clips / "noise3.mp4"]
    before, after, loose = (log_odds(tmp_path / x, unseen) for x in ("first", "tuned", "loose"))
    assert before[0] > 0 > after[0]
    assert abs(after[1] - before[1]) < abs(loose[1] - before[1])
    assert tuned.decision == first.decision
    weights = first.state_dict()
    changed = {name for name, x in tuned.state_dict().items() if not x.equal(weights[name])}
    assert changed == {"network.audio.cratrans.embed.project.weight"}


@pytest.mark.parametrize("cells", ["any,,", "audio,0.2,0.8"])
def test_a_missed_forgery_is_learnt(clips, tmp_path, cells):
    start_with_threshold(tmp_path, clips, 0.3)
    marks = f"{clips}/tone0.mp4,{cells}"
    with pytest.raises(UsageError, match="mark 1 more as genuine"):
        fine_tune(tmp_path, "one-sided", marks)
    marks += f"\n{clips}/noise0.mp4,,,"
    fine_tune(tmp_path, "tuned", marks, marks_learning_rate=0.01, epochs=2, anchor_weight=0.03)
    before, after = (log_odds(tmp_path / x, [clips / "tone1.mp4"]) for x in ("first", "tuned"))
    assert before < 0 < after


def test_marks_are_few_only_for_a_trained_model_with_nothing_to_validate_on(clips, tmp_path):
    settings, marks = tiny_settings(tmp_path).training, UPath(tmp_path / "marks.csv")
    marks.write_text(f"{HEADER}{clips}/tone0.mp4,,,\n{clips}/tone1.mp4,,,")
    dataset = read_dataset(marks, settings, fine_tuning=True)
    assert dataset.few_marks and len(dataset.training) == 2
    assert not read_dataset([write_table(tmp_path), marks], settings, fine_tuning=True).few_marks
    with pytest.raises(UsageError, match="no training clip is forged"):
        read_dataset(marks, settings)


@pytest.mark.parametrize(
    ("label", "found"),
    [
        ({}, [(1, 700), (0, 100)]),
        ({"untimed": ["any"]}, [(1, 700)]),
        ({"audio_fake_segments": [(16, 17)]}, [(0, 410)]),
    ],
)
def test_a_long_mark_is_cut_down_to_what_its_verdict_rests_on(tmp_path, monkeypatch, label, found):
    model = new_model(tiny_settings(tmp_path))
    shape = (1000, model.audio.steps_per_frame, model.audio.width)
    values = np.zeros((2, *shape), np.float16)
    values[0, 100], values[1, 700] = 2, 3
    main, other = (Features(x.reshape(-1, shape[-1]), np.ones(1000, bool), 40) for x in values)
    reader = SimpleNamespace(read=lambda _: {"audio": replace(main, others=(other,))})
    monkeypatch.setattr(
        excerpts,
        "log_odds_over_threshold",
        lambda _, features, *rest: {"audio": torch.amax(features["audio"].values) - 1},
    )
    clip = Example(Source(UPath("a")), Label(file="a", fake_segments=[], **label), ("audio",), 1000)
    chosen = excerpts.choose_excerpts(clip, model, reader, 150)
    suspects = [
        (track, frame)
        for part in chosen
        for track, frame in found
        if part.track == track and 0 <= frame - part.first_frame < part.n_frames == 150
    ]
    assert len(suspects) == len(chosen) and list(dict.fromkeys(suspects)) == found
