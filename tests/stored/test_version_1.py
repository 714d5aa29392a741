"""What the first release stored opens whole, and none of its work is done again."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from erf_tfd import load_model
from erf_tfd.datasets.listing import list_videos
from erf_tfd.feature_cache.pruning import inspect
from erf_tfd.model.checkpoint import save_model
from erf_tfd.model.version_1 import upgrade
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.runtime import hardware
from erf_tfd.runtime.stopwatch import Stopwatch
from tests.stored.version_1 import PLACE, STORED, figures

SCORES = json.loads((STORED / "scores.json").read_text())


def extract(detector, cache):
    videos = list_videos([PLACE / "clips"], None, "auto").videos
    sources = {video.source.path.name: video.source for video in videos}
    extractor = Extractor(detector.model.encoders.values(), cache)
    return extractor.extract([sources[name] for name in SCORES], Stopwatch())


def test_a_model_keeps_its_id_and_its_cache_folders(stored):
    detector = load_model(stored / "model", device="cpu")
    run = json.loads((stored / "run/run.json").read_text())
    assert detector.model.identify() == run["model_id"]
    assert set(detector.cache_folders()) == {path.name for path in (STORED / "cache").iterdir()}


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_cache_is_not_extracted_again_and_the_model_gives_its_scores(stored, saved_again):
    if saved_again:
        model = load_model(stored / "model", device="cpu").model
        save_model(model, stored / "model")
        assert json.loads((stored / "model/settings.json").read_text())["format_version"] == 2
        assert load_model(stored / "model").model.identify() == model.identify()
    detector = load_model(stored / "model", device="cpu", threshold=0)
    cached = extract(detector, stored / "cache")
    assert not any(extraction.fresh or extraction.error for extraction in cached)
    results = detector.score_features([e.features for e in cached], Stopwatch())
    for (clip, expected), result in zip(SCORES.items(), results, strict=True):
        for name, found in figures(result).items():
            assert found == pytest.approx(expected[name], abs=1e-3), (clip, name)


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.01)])
def test_the_media_get_the_probabilities_that_they_got(stored, monkeypatch, bf16, tolerance):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: bf16)
    detector = load_model(stored / "model", device="cpu")
    for clip in ("genuine.mp4", "partly.mp4", "wholly.mp4"):
        found = figures(detector.score(PLACE / "clips" / clip))["probabilities"]
        assert found == pytest.approx(SCORES[clip]["probabilities"], abs=tolerance), clip


def test_a_model_is_not_moved_by_other_defaults_and_a_tuned_one_has_another_id(stored):
    model = load_model(stored / "model", device="cpu").model
    settings, ids = model.settings, {model.identify()}
    model.settings = settings.changed({"segments": {"refinement": {"edge_share": 0.4}}})
    assert upgrade(model.settings) == settings
    ids.add(model.identify())
    model.settings = settings
    model.decision.regressions["audio"].weights["edge"] = 0.1
    assert len({*ids, model.identify()}) == 3


def test_the_encoders_give_the_features_that_they_gave(stored, monkeypatch):
    """In fp32, as they were made. The speech model asks for no normalising, and was normalised."""
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: False)
    detector = load_model(stored / "model", device="cpu")
    pairs = zip(extract(detector, None), extract(detector, stored / "cache"), strict=True)
    for fresh, cached in pairs:
        assert fresh.fresh and not cached.fresh
        for modality, features in fresh.features.items():
            np.testing.assert_array_equal(features.present, cached.features[modality].present)
            errors = np.abs(features.values.astype(float) - cached.features[modality].values)
            assert errors.sum() <= 0.005 * errors.size


def test_a_runs_folder_is_not_scored_again(flows, stored):
    summary = flows.score([PLACE / "clips"], str(stored / "run"), str(stored / "model"), "none")
    assert summary.n_unchanged == len(SCORES) + 1
    for name in ("results.parquet", "segments.parquet"):
        before, after = (pd.read_parquet(str(folder / "run" / name)) for folder in (STORED, stored))
        pd.testing.assert_frame_equal(after[before.columns], before)


def test_a_runs_videos_are_known_by_content_and_kept_while_away(flows, stored):
    def score(*inputs):
        summary = flows.score([*inputs], str(stored / "run"), str(stored / "model"), "none")
        return summary.n_unchanged, summary.counts.removed

    assert score(PLACE / "clips/partly.mp4") == (1, len(SCORES))
    assert score(PLACE / "clips") == (len(SCORES) + 1, 0)
    assert score(str(stored / "clips/wholly.mp4")) == (1, len(SCORES) + 1)


def test_a_cache_that_was_taken_over_serves_copies_and_outlasts_pruning(stored):
    detector, cache = load_model(stored / "model", device="cpu"), stored / "cache"
    extract(detector, cache)
    assert not any(folder.waste for folder in inspect(cache))
    shutil.copy(PLACE / "clips/partly.mp4", str(copy := stored / "copy.mp4"))
    extractor = Extractor(detector.model.encoders.values(), cache)
    [found] = extractor.extract([list_videos([copy]).videos[0].source], Stopwatch())
    assert found.features and not found.fresh
