import io
import re

import numpy as np
import pytest
import soundfile
from rich.console import Console
from upath import UPath

from erf_tfd.media.header import Header
from erf_tfd.media.source import Source
from erf_tfd.runtime import progress
from erf_tfd.storage.paths import Stamp
from erf_tfd.tasks.media_progress import MediaProgress, ShardProgress
from tests.servers import wait_for


def source(name, n_bytes):
    return Source(UPath(name), stamp=Stamp(n_bytes, "", ""))


def test_the_time_left_follows_the_seconds_of_media_and_not_the_videos():
    long, short = source("long", 10**9), [source(str(n), 10**5) for n in range(20)]
    headers = {long: Header(("audio", "visual"), 3600, 1)}
    media = MediaProgress([short[:10], [long], short[10:]], headers, ["audio", "visual"])
    media.add(ShardProgress(0, 100, is_finished=True))
    media.add(ShardProgress(0, 50))  # A report may be overtaken.
    assert media.status(10)[:2] == (100, 3800)
    media.add(ShardProgress(1, 3600))
    expected = "10 of 21 videos, 0:31:40 of about 1:03:20 of media, 0:01:00 left"
    assert media.status(60).text == expected


@pytest.mark.parametrize("in_processes", [False, True])
def test_progress_moves_within_one_long_file(flows, model, tmp_path, monkeypatch, in_processes):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 40 * 16_000)
    soundfile.write(tmp_path / "long.wav", noise, 16_000)
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", -1)
    monkeypatch.setattr(progress, "console", Console(file=(log := io.StringIO()), width=200))

    from erf_tfd.tasks.worker import final_report  # Prefect must not be imported before `flows`.

    def after_the_workers_reports(*arguments):
        wait_for(lambda: "1 of 1 videos" in log.getvalue())  # It could overtake those in the pipe.
        return final_report(*arguments)

    monkeypatch.setattr("erf_tfd.tasks.shards.final_report", after_the_workers_reports)
    if in_processes:
        monkeypatch.setattr("erf_tfd.tasks.runners.MOST_THREADS", 0)
        monkeypatch.setattr("erf_tfd.tasks.runners.FEWEST_VIDEOS_A_PROCESS", 1)
    flows.extract([tmp_path / "long.wav"], tmp_path / "cache", model)
    shown = re.findall(r"0 of 1 videos, 0:00:(\d\d) of about 0:00:40 ", log.getvalue())
    assert [*map(int, shown)] == [*range(1, 41)]
    assert log.getvalue().endswith("1 of 1 videos, 0:00:40 of media\n")
