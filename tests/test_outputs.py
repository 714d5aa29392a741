import csv
import json
import zipfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.datasets.inputs import Video
from erf_tfd.media.source import Source
from erf_tfd.outputs.run import write_run
from erf_tfd.outputs.tables import Outcome
from erf_tfd.result import Result
from tests.outcomes import DESCRIPTION


def write(out, names, submission=None, layout=None, text_file="prediction.txt"):
    found = np.array([[0.25, 0.5, 1.0]])
    result = Result("real", 0.25, duration_seconds=2.0, proposals=found, merged_proposals=found)
    videos = [Video(Source(UPath("/in") / name), name, name, layout) for name in names]
    outcomes = [Outcome(video, result, None, True, datetime.now(UTC)) for video in videos]
    return write_run(UPath(out), outcomes, DESCRIPTION, submission, text_file)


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
