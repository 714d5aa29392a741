import json
import os

import pandas as pd
import pytest

from erf_tfd import UsageError
from tests.commands import command
from tests.flows.runs import read_results, write_videos
from tests.servers import running, wait_for


def test_a_scheduled_run_fires_and_the_next_scores_only_what_is_new(prefect_api, model, tmp_path):
    videos, out = write_videos(tmp_path / "videos", [0, 1]), tmp_path / "out"
    (tmp_path / "videos/text.mp4").write_text("not a video")
    every_five_seconds = "* * * * * */5"
    arguments = command("schedule", "videos", "--out", "out", "--model", model, "--cron")
    arguments += [every_five_seconds, "--timezone", "Asia/Tokyo"]

    def find(kind, **filters):
        return prefect_api.post(f"/{kind}/filter", json=filters).json()

    def runs(state):
        chosen = {"state": {"type": {"any_": [state]}}, "deployment_id": {"is_null_": False}}
        return find("flow_runs", flow_runs=chosen, sort="START_TIME_ASC")

    def artifacts(run):
        found = find("artifacts", artifacts={"flow_run_id": {"any_": [run["id"]]}})
        return {artifact["key"]: artifact["data"] for artifact in found}

    environment = os.environ | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}
    write_videos(tmp_path, [2])
    with running(arguments, cwd=tmp_path, env=environment):
        wait_for(lambda: list(out.glob("journal/*.parquet")))  # The first run has its list.
        (tmp_path / "002.mp4").rename(f"{videos}/[a](b).mp4")
        first, second, *_ = wait_for(lambda: len(done := runs("COMPLETED")) > 1 and done)

    assert first["end_time"] <= second["start_time"] and not runs("FAILED")
    is_later = read_results(out).scored_at > pd.Timestamp(first["end_time"])
    assert is_later[is_later].index.tolist() == ["[a](b).mp4"]
    assert not (out / "submission.zip").exists()
    flagged = (json.loads(artifacts(run)["erf-tfd-newly-flagged"]) for run in (first, second))
    assert [{row["video"] for row in rows} for rows in flagged] == [
        {"000.mp4", "001.mp4"},
        {r"\[a\](b).mp4"},
    ]
    assert "text.mp4: not a media file" in artifacts(first)["erf-tfd-summary"]
    assert "| failed | 1 | 0 |" in artifacts(second)["erf-tfd-summary"]
    [deployment] = find("deployments")
    assert deployment["schedules"][0]["schedule"]["timezone"] == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("cron", "timezone", "cause"), [("nightly", "UTC", "cron"), ("0 2 * * *", "Mars", "timezone")]
)
def test_a_wrong_time_is_named(flows, tmp_path, cron, timezone, cause):
    with pytest.raises(UsageError, match=cause):
        flows.schedule([tmp_path], tmp_path, cron, timezone)
