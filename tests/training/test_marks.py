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
from erf_tfd.core.tracks import Track
from erf_tfd.datasets.labels import Label
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import check_replaceable, new_model, read_model, save_model, serialise
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.segments.aggregate import Findings
from erf_tfd.segments.correction import pool_features
from erf_tfd.segments.evidence import Evidence
from erf_tfd.training import start, suspects
from erf_tfd.training.examples import Example
from erf_tfd.training.marks import (
    MARGIN,
    MOST_FORGED_WEIGHT,
    Mark,
    fit_correction,
    learn_from_marks,
)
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


def start_with_threshold(folder, clips, margin, erf="tree"):
    """Save a model whose threshold is `margin` above the tones' mean log odds."""
    model = new_model(tiny_settings(folder, f'[segments]\nerf = "{erf}"', end_to_end=False))
    sources = [Source(UPath(clips / f"{kind}0.mp4")) for kind in ("tone", "noise")]
    values = np.concatenate([model.audio.extract(x, Stopwatch()).values for x in sources])
    model.audio.output[-1].bias.data -= torch.from_numpy(values).mean(dim=0)  # As `base` centres.
    save_model(model, UPath(folder / "first"))
    model.set_threshold(
        1 / (1 + np.exp(-log_odds(folder / "first", [clips / "tone0.mp4"])[0] - margin))
    )
    save_model(model, UPath(folder / "first"))
    return model


def fine_tune(folder, name, marks, start_from="first", kept=None):
    (table := UPath(folder / "marks.csv")).write_text(HEADER + marks)
    model = start.from_folder(first := UPath(folder / start_from), None, kept)
    dataset = read_dataset(table, model.settings.training, fine_tuning=True)
    trained_with = read_model(first).settings.training
    learn_from_marks(model, dataset, UPath(folder / name), UPath(folder / "cache"), trained_with)
    return read_model(UPath(folder / name))


@pytest.mark.parametrize("erf", ["tree", "rule"])
def test_false_alarms_alone_are_corrected_and_no_weight_changes(clips, tmp_path, erf):
    first = start_with_threshold(tmp_path, clips, -0.3, erf)
    marks = "".join(f"{clips}/tone{number}.mp4,,,\n" for number in range(3))
    tuned = fine_tune(tmp_path, "tuned", marks)
    unseen = [clips / "tone3.mp4", clips / "noise3.mp4"]
    before, after = (log_odds(tmp_path / x, unseen) for x in ("first", "tuned"))
    assert before[0] > 0 > after[0] == pytest.approx(-MARGIN, abs=0.2)
    assert abs(after[1] - before[1]) < abs(after[0] - before[0])
    assert tuned.decision.model_copy(update={"corrections": {}}) == first.decision
    assert serialise(tuned) == serialise(first) and tuned.identify() != first.identify()
    with pytest.raises(UsageError, match="holds another model"):
        check_replaceable(UPath(tmp_path / "tuned"), first)

    # The same marks again, or a stream that is kept, change nothing: no video is scored anew.
    assert fine_tune(tmp_path, "again", marks, "tuned").identify() == tuned.identify()
    assert fine_tune(tmp_path, "kept", marks, kept="audio").identify() == first.identify()


@pytest.mark.parametrize("cells", ["any,,", "audio,0.2,0.8"])
def test_missed_forgeries_are_learnt(clips, tmp_path, cells):
    start_with_threshold(tmp_path, clips, 0.1)
    marks = "".join(f"{clips}/tone{number}.mp4,{cells}\n" for number in range(3))
    with pytest.raises(UsageError, match="mark 3 more as genuine"):
        fine_tune(tmp_path, "one-sided", marks)
    marks += "".join(f"{clips}/noise{number}.mp4,,,\n" for number in range(3))
    fine_tune(tmp_path, "tuned", marks)
    unseen = [clips / "tone3.mp4", clips / "noise3.mp4"]
    before, after = (log_odds(tmp_path / x, unseen) for x in ("first", "tuned"))
    assert before[0] < 0 < after[0] and after[1] < 0


def test_a_correction_reaches_the_margin_and_fades_away_from_the_marks():
    alarm, cleared, miss, elsewhere = np.eye(4)
    marks = [Mark("audio", alarm, False, 9), Mark("audio", cleared, False, -1)]
    assert fit_correction(marks[1:]) is None
    correction = fit_correction([*marks, Mark("audio", miss, True, 2)])
    shifts = [correction.log_odds(pooled) for pooled in (alarm, cleared, miss, elsewhere)]
    assert shifts == pytest.approx([-9, -0.06, MOST_FORGED_WEIGHT - 0.06, -0.06], abs=0.01)
    assert len(correction.marks) == 2


def test_pooling_leaves_out_frames_with_no_evidence_and_favours_suspects():
    values = np.repeat(np.eye(3, dtype=np.float16), 2, axis=0)
    features = Features(values, np.array([True, True, False]), 0.12)
    pooled = pool_features(features, np.array([0, 0.9, np.nan, np.nan]))
    assert pooled * 1.5**0.5 == pytest.approx([0.5, 0.5, 0, 0, 1, 0], abs=1e-6)


def test_marks_are_few_only_for_a_trained_model_with_nothing_to_validate_on(clips, tmp_path):
    settings, marks = tiny_settings(tmp_path).training, UPath(tmp_path / "marks.csv")
    marks.write_text(f"{HEADER}{clips}/tone0.mp4,,,\n{clips}/tone1.mp4,,,")
    dataset = read_dataset(marks, settings, fine_tuning=True)
    assert dataset.few_marks and len(dataset.training) == 2
    assert not read_dataset([write_table(tmp_path), marks], settings, fine_tuning=True).few_marks
    with pytest.raises(UsageError, match="no training clip is forged"):
        read_dataset(marks, settings)


@pytest.mark.parametrize(("stream", "track", "frame"), [("any", 1, 700), ("visual", 0, 990)])
def test_a_forged_clip_with_no_times_is_cut_down_to_its_suspect(
    tmp_path, monkeypatch, stream, track, frame
):
    def evidence(score, frame):
        return Evidence(np.zeros(1000), np.array([[score, frame / 25, (frame + 2) / 25]]))

    main, other = (Features(np.empty(0), np.ones(1000, bool), 40, track=Track(n)) for n in (1, 2))
    video = {"audio": replace(main, others=(other,)), "visual": main}
    found = {"audio": evidence(0.8, 100), "visual": evidence(0.7, 990)}
    findings = Findings(found, np.zeros(1000), {"audio": [evidence(0.9, 700)]})
    monkeypatch.setattr(suspects, "infer", lambda *_: [findings])
    label = Label(file="a", fake_segments=[], untimed=[stream])
    part = suspects.narrow_to_suspect(
        Example(Source(UPath("a")), label, ("audio", "visual"), 1000),
        new_model(tiny_settings(tmp_path)),
        SimpleNamespace(read=lambda _: video),
    )
    assert (part.track, part.n_frames) == (track, 512)
    assert part.first_frame == min(frame + 1 - 256, 1000 - 512)
