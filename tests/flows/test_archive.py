"""An archive changes between runs, and no result is lost or left stale."""

import os
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import soundfile
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.outputs.summary import News
from erf_tfd.storage.locking import lock_folder
from tests.files import keeping_the_date
from tests.flows.runs import read_results, read_run, write_videos


@pytest.fixture
def score(flows, model, tmp_path):
    def score(given, **options):
        return flows.score([given], tmp_path / "out", model, **options)

    return score


def exports(out):
    return {path.name: path.read_bytes() for path in (out / "flagged").rglob("*.flagged*")}


def test_a_subfolder_that_is_away_keeps_its_results_and_exports(score, tmp_path, monkeypatch):
    videos, out, published = tmp_path / "videos", tmp_path / "out", []
    monkeypatch.setattr("erf_tfd.flows.scoring.publish_artifacts", published.append)
    write_videos(videos, [0])
    write_videos(videos / "disk", [1])
    score(videos, export=["vtt", "wav"])
    before, exported = read_results(out).assign(new=False), exports(out)

    (videos / "disk").rename(tmp_path / "away")
    counts = score(videos, export=["vtt", "wav"]).counts
    assert (counts.videos, counts.removed, read_run(out)["counts"]["removed"]) == (1, 1, 1)
    pd.testing.assert_frame_equal(read_results(out), before.assign(removed=[False, True]))
    assert exports(out) == exported
    assert b"001.mp4" not in zipfile.ZipFile(out / "submission.zip").read("prediction.txt")

    (tmp_path / "list.txt").write_text("videos/000.mp4\nvideos/disk/001.mp4")
    counts = score(tmp_path / "list.txt").counts
    assert (counts.failed, counts.removed) == (0, 1) and exports(out) == exported

    (tmp_path / "away").rename(videos / "disk")
    assert score(videos).n_unchanged == 2
    assert not any(outcome.is_new for outcome in published[-1])
    pd.testing.assert_frame_equal(read_results(out), before)

    shutil.rmtree(videos / "disk")
    assert score(videos, drop_removed=True).counts.removed == 0
    assert score(videos).counts.removed == 0
    assert set(exports(out)) == {name for name in exported if name.startswith("000")}


def test_other_inputs_and_another_model_leave_the_earlier_results(score, tmp_path):
    score(write_videos(tmp_path / "first", [0]), export=["vtt", "wav"])
    before, exported = read_results(out := tmp_path / "out"), exports(out)
    write_videos(second := tmp_path / "second", [1])
    (second / "001.mp4").rename(second / "000.mp4")
    assert score(second, threshold=0.001).counts.removed == 1
    after = read_results(out)
    assert after.index.tolist() == ["000.mp4", f"{tmp_path}/first/000.mp4"]
    assert (after.model_id == before.model_id.iloc[0]).tolist() == [False, True]
    assert sorted(exports(out).values()) == sorted(exported.values())


def test_a_result_follows_the_content(score, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 16_000)
    soundfile.write(videos / "a.wav", noise, 16_000)
    score(videos)
    before = read_results(out := tmp_path / "out")

    moved = videos.rename(tmp_path / "moved")
    os.utime(moved / "a.wav", (1, 1))
    shutil.copy(moved / "a.wav", moved / "copy")
    summary = score(moved)
    assert (summary.n_unchanged, summary.counts.removed) == (2, 0)

    with keeping_the_date(moved / "a.wav"):
        soundfile.write(moved / "a.wav", np.sin(np.arange(16_000)) / 2, 16_000)
    assert score(moved).counts.extracted == 1
    same = read_results(out).fake_probability == before.fake_probability["a.wav"]
    assert same.to_dict() == {"a.wav": False, "copy": True}


def test_a_run_within_its_input_lists_only_the_users_files_as_skipped(score, tmp_path):
    write_videos(out := tmp_path / "out", [0])
    (out / "README").write_text("One clip.")
    for _ in range(2):
        counts = score(out, export=["vtt", "wav"]).counts
        assert (counts.videos, counts.skipped) == (1, 1)
    listed = pd.read_csv(out / "skipped.csv").values.tolist()
    assert listed == [[f"{out}/README", "not video or sound"]]
    assert f"<dt>{out}/README</dt>" in (out / "report.html").read_text()


@pytest.mark.parametrize("name", ["results.csv", "journal/reported.parquet"])
def test_a_users_file_is_refused_before_the_work(score, many, tmp_path, name):
    (path := tmp_path / "out" / name).parent.mkdir(parents=True)
    path.write_text("my own")
    with pytest.raises(UsageError, match=f"{path} would be replaced"):
        score(many)
    assert path.read_text() == "my own" and not (tmp_path / "out/cache").exists()


@pytest.mark.parametrize("flow", ["score", "calibrate", "train"])
def test_a_second_run_into_a_folder_is_refused(flows, model, many, tmp_path, flow):
    given = many if flow == "train" else [many]
    options = {"false_alarms": 0.2} if flow == "calibrate" else {}
    with lock_folder(UPath(tmp_path)), pytest.raises(UsageError, match="another run is writing"):
        getattr(flows, flow)(given, tmp_path, model=model, **options)


@pytest.mark.parametrize("cache", [None, "none"])
def test_copies_in_different_shards_are_extracted_once(score, tmp_path, monkeypatch, cache):
    monkeypatch.setattr("erf_tfd.pipeline.sharding.SHARD_VIDEOS", 1)
    (videos := tmp_path / "videos").mkdir()
    for name, seed in zip("abcd", (0, 1, 0, 0), strict=True):  # All have one size.
        noise = np.random.default_rng(seed).uniform(-0.5, 0.5, 16_000)
        soundfile.write(videos / f"{name}.wav", noise, 16_000)
    for name in "ef":
        (videos / f"{name}.mp4").write_text("no video")
    summary = score(videos, cache=cache, workers=2, export=["jsonl"])
    assert (summary.counts.extracted, summary.counts.cached, summary.counts.failed) == (2, 2, 2)
    assert summary.news == News(videos=6, flagged=4, duplicates=3)
    assert [suspect.video for suspect in summary.suspects] in (
        ["a.wav", "b.wav"],
        ["b.wav", "a.wav"],
    )
    results = read_results(tmp_path / "out")
    copies = {"c.wav": "a.wav", "d.wav": "a.wav", "f.mp4": "e.mp4"}
    assert results.duplicate_of.dropna().to_dict() == copies
    assert results.fake_probability.nunique() == 2 and "results.jsonl" in summary.files
    assert score(videos, cache=cache).news == News(0, 0, 0)
