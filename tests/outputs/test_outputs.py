import csv
import errno
import json
import os
import zipfile
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from upath import UPath

from erf_tfd import ErfTfdError, UsageError
from erf_tfd.datasets.listing import Video
from erf_tfd.media.source import Source
from erf_tfd.outputs import folder
from erf_tfd.outputs.tables import Outcome
from erf_tfd.pipeline.writing import write_run
from erf_tfd.result import Result, Segment
from tests.outcomes import RUN, make_outcome


def write(out, names, submission=None, layout=None, text_file="prediction.txt", jsonl=False):
    found = np.array([[0.25, 0.5, 1.0]])
    result = Result("real", 0.25, duration_seconds=2.0, proposals=found, merged_proposals=found)
    videos = [Video(Source(UPath("/in") / name), name, name, layout) for name in names]
    outcomes = [Outcome(video, result, None, True, datetime.now(UTC)) for video in videos]
    return write_run(UPath(out), outcomes, RUN, submission, text_file, with_jsonl=jsonl)


@pytest.mark.parametrize(
    ("layout", "key", "separator"), [(None, "a.mp4", ","), ("av1m", "id/a.mp4", ";")]
)
def test_the_submission_takes_the_data_sets_own_format(tmp_path, layout, key, separator):
    write(tmp_path, ["id/a.mp4"], layout=layout, text_file="track2.txt")
    with zipfile.ZipFile(tmp_path / "submission.zip") as archive:
        assert archive.namelist() == ["track2.txt", "prediction.json"]
        assert archive.read("track2.txt").decode() == f"{key}{separator}0.25000000\n"
        assert json.loads(archive.read("prediction.json")) == {key: [[0.25, 0.5, 1.0]]}


@pytest.mark.parametrize("names", [["x/a.mp4", "y/a.mp4"], ["a,b.mp4"], ["a\nb.mp4"]])
def test_names_that_a_format_cannot_hold_skip_it_unless_it_was_asked_for(tmp_path, names):
    write(tmp_path, ["earlier.mp4"])
    assert repr(names[-1]) in write(tmp_path, names).skipped_submission
    assert not (tmp_path / "submission.zip").exists()
    with pytest.raises(UsageError, match="no ddl-av submission"):
        write(tmp_path / "asked", names, "ddl-av")
    assert pd.read_parquet(tmp_path / "asked/results.parquet").video.tolist() == names


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1.mp4", "@a.mp4", "-a.mp4", 'a "b",\r\nc.mp4', "视频.mp4"]
    write(tmp_path, names)
    with (tmp_path / "results.csv").open(encoding="utf-8", newline="") as file:
        cells = [row["video"] for row in csv.DictReader(file)]
    assert cells == ["'=1+1.mp4", "'@a.mp4", "'-a.mp4", *names[3:]]
    assert pd.read_parquet(tmp_path / "results.parquet").video.tolist() == names


def test_json_lines_and_the_segments_csv_hold_what_the_tables_do(tmp_path):
    box = (0.0, 0.25, 0.5, 1.0)
    found = Segment("audio", 0.2, 0.6, 0.9, 2, (1, 2)), Segment("visual", 1.0, 1.4, 0.8, box=box)
    outcomes = [make_outcome('/=a\n"视".mp4', 0.9), make_outcome("/b", error="empty")]
    outcomes[0] = replace(outcomes[0], result=replace(outcomes[0].result, segments=found))
    write_run(UPath(tmp_path), outcomes, RUN, "none", "prediction.txt", with_jsonl=True)
    fake, failed = map(json.loads, (tmp_path / "results.jsonl").read_bytes().splitlines())
    results, segments = (
        pd.read_parquet(tmp_path / f"{n}.parquet") for n in ("results", "segments")
    )
    first, second = fake.pop("segments")
    assert [*first] == [*segments][1:] and (first["channels"], second["track"]) == ([1, 2], None)
    assert [*fake] == [*results] and fake["video"] == results.video[0]
    assert pd.Timestamp(fake["scored_at"]) == results.scored_at[0]
    assert (failed["fake_probability"], failed["error"], failed["segments"]) == (None, "empty", [])
    with (tmp_path / "segments.csv").open(encoding="utf-8", newline="") as file:
        assert [*csv.reader(file)] == [
            [*segments],
            [f"'{fake['video']}", "audio", "0.2", "0.6", "0.9", "2", "1 2", ""],
            [f"'{fake['video']}", "visual", "1.0", "1.4", "0.8", "", "", "0 0.25 0.5 1"],
        ]


def test_a_run_with_no_json_lines_removes_stale_ones_and_leaves_a_users(tmp_path):
    write(tmp_path, ["a.mp4"], jsonl=True)
    write(tmp_path, ["b.mp4"])
    path = tmp_path / "results.jsonl"
    assert not path.exists()
    write(tmp_path, ["a.mp4"], jsonl=True)
    path.write_text("my own")
    write(tmp_path, ["b.mp4"])
    assert path.read_text() == "my own"


def contents(out):
    return {path.name: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.parametrize("is_used", [False, True])
@pytest.mark.parametrize("name", folder.FILES)
def test_a_users_own_file_is_refused_by_name(tmp_path, name, is_used):
    if is_used:
        write(tmp_path, ["a.mp4"])
    (tmp_path / name).write_text('{"my": "own"}')
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=f"{name} would be replaced"):
        write(tmp_path, ["b.mp4"], "none", jsonl=True)
    assert contents(tmp_path) == before


def test_a_table_that_the_user_added_to_is_refused(tmp_path):
    write(tmp_path, ["a.mp4"])
    with (tmp_path / "results.csv").open("a") as file:
        file.write("a.mp4 was checked")
    with pytest.raises(UsageError, match=r"results\.csv would be replaced"):
        write(tmp_path, ["a.mp4"])


@pytest.mark.parametrize("n_written", range(5))
def test_a_disk_that_fills_leaves_the_earlier_run_whole(tmp_path, monkeypatch, n_written):
    write(tmp_path, ["a.mp4"])
    before, room = contents(tmp_path), iter(range(n_written))

    def fill_up(file):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(ErfTfdError, match="No space left"):
        write(tmp_path, ["b.mp4"], "none")
    assert contents(tmp_path) == before


def test_a_replacement_that_was_cut_short_is_finished(tmp_path, monkeypatch):
    write(tmp_path, ["a.mp4"])

    def move_two(path, target):
        if path.name == "segments.parquet":
            raise KeyboardInterrupt
        path.replace(target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder, "move", move_two)
        write(tmp_path, ["b.mp4", "c.mp4"], "none")
    folder.require_own_files(UPath(tmp_path))
    folder.finish_replacing(UPath(tmp_path))
    assert json.loads((tmp_path / "run.json").read_text())["counts"]["videos"] == 2
    assert set(contents(tmp_path)) == set(folder.FILES) - {
        "submission.zip",
        "skipped.csv",
        "results.jsonl",
    }
