"""What the first release stored of a file holds only if the file is still read the same way."""

from dataclasses import replace

import numpy as np
import pytest
from upath import UPath

from erf_tfd.core.features import Features
from erf_tfd.datasets.listing import list_videos
from erf_tfd.feature_cache.keys import version_1_feature_key, version_1_result_key
from erf_tfd.feature_cache.parquet import CacheEntry, RowHeader
from erf_tfd.feature_cache.pruning import inspect
from erf_tfd.outputs.history import History
from erf_tfd.outputs.journal import Journal
from erf_tfd.outputs.tables import Outcome
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.runtime.stopwatch import Stopwatch
from tests.outcomes import make_outcome

OLD = Features(np.ones((50, 1), np.float16), np.ones(25, bool), end_seconds=123.0)
KEPT = {
    "five-fps.mp4": {"audio", "visual"},
    "hdr-pq.mp4": {"audio"},
    "two-tracks.mp4": {"visual"},
}
FAILURES = {"cut-off.webm": "truncated", "too-large.avi": "pixels", "grows-too-large.ts": "pixels"}


def as_version_1_cached(detector, path, cache):
    source, encoders = list_videos([path]).videos[0].source, detector.model.encoders
    for modality, own in Extractor(encoders.values(), cache).caches.items():
        key = version_1_feature_key(source, modality, encoders[modality].fingerprint())
        own.put([CacheEntry(RowHeader(key, str(source.path), source.stamp), OLD)])
    return lambda: Extractor(encoders.values(), cache).extract([source], Stopwatch())[0]


@pytest.mark.parametrize("name", KEPT)
def test_only_a_stream_that_is_read_otherwise_is_extracted_again(
    data, detector, tmp_path, monkeypatch, name
):
    extract = as_version_1_cached(detector, data / "cases" / name, cache := UPath(tmp_path))
    assert {m for m, own in extract().features.items() if own.end_seconds == 123} == KEPT[name]
    orphaned = {folder.name.partition("-")[0] for folder in inspect(cache) if folder.waste}
    assert orphaned == {"audio", "visual"} - KEPT[name]
    monkeypatch.setattr("erf_tfd.pipeline.extractor.with_revisions", None)
    assert not extract().fresh


@pytest.mark.parametrize("name", FAILURES)
def test_a_file_that_was_wrongly_passed_fails_despite_its_features(data, detector, tmp_path, name):
    extract = as_version_1_cached(detector, data / "cases" / name, UPath(tmp_path))
    for _ in range(2):
        assert FAILURES[name] in str(extract().error)


def test_only_a_file_that_is_read_as_it_was_keeps_its_verdict(data, tmp_path, monkeypatch):
    videos = list_videos([data / "cases" / name for name in (*KEPT, *FAILURES)]).videos
    journal = Journal(UPath(tmp_path), "model")
    with monkeypatch.context() as patch:
        patch.setattr("erf_tfd.outputs.journal.result_key", version_1_result_key)
        journal.add([replace(make_outcome(v.source.path, 0.1), video=v) for v in videos])
    known = History(journal).recall(videos)
    assert [x.video.name for x in known if isinstance(x, Outcome)] == ["five-fps.mp4"]
