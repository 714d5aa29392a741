import json
import shutil
import zipfile

import pandas as pd
import pytest

from tests.commands import invoke, run
from tests.servers import wait_for

OTHERS = {"removed": 0, "skipped": 1}


@pytest.fixture(scope="module")
def scored(sample, tmp_path_factory):
    """Two clips and three bad files, scored once."""
    videos = shutil.copytree(sample, tmp_path_factory.mktemp("run") / "videos")
    (videos / "empty.mp4").touch()
    (videos / "text.mp4").write_text("not a video")
    (videos / "cut.mp4").write_bytes((videos / "forged.mp4").read_bytes()[:20_000])
    (videos / "README").write_text("Five files to score.")
    out = videos.with_name("out")
    return videos, out, run("score", videos, "--out", out, code=3)


def read_counts(out):
    return json.loads((out / "run.json").read_text())["counts"]


def test_bad_files_fail_with_their_cause_and_the_others_are_scored(scored):
    videos, out, done = scored
    results = pd.read_parquet(out / "results.parquet").set_index("video")
    assert results.verdict[results.status == "ok"].to_dict() == {
        "forged.mp4": "fake",
        "untouched.mp4": "real",
    }
    failed = results[results.status == "failed"]
    assert set(failed.verdict) == {"unknown"} and failed.fake_probability.isna().all()
    for name, cause in [
        ("empty.mp4", "empty"),
        ("text.mp4", "not a media"),
        ("cut.mp4", "truncated"),
    ]:
        assert cause in failed.error[name]
    assert read_counts(out) == {"videos": 5, "extracted": 2, "cached": 0, "failed": 3} | OTHERS
    assert pd.read_parquet(out / "segments.parquet").modality.tolist() == ["audio", "visual"]
    assert "Scoring: 5 of 5" in done.stderr and "1 fake, 1 real, 3 unknown" in done.stdout
    assert "New in this run: 5, of which 1 flagged and 0 duplicates" in done.stdout
    assert f"skipped  {videos}/README: not video or sound" in done.stdout


def test_the_submission_lists_every_input(scored):
    videos, out, _ = scored
    with zipfile.ZipFile(out / "submission.zip") as archive:
        lines = dict(line.split(",") for line in archive.read("prediction.txt").decode().split())
        proposals = json.loads(archive.read("prediction.json"))
    assert set(lines) == set(proposals) == {path.name for path in videos.glob("*.mp4")}
    assert float(lines["empty.mp4"]) == 0.5 and proposals["empty.mp4"][0][0] == 0
    for rows in proposals.values():
        assert [row[0] for row in rows] == sorted((row[0] for row in rows), reverse=True)
        assert rows and all(0 <= start < end < 7.1 for _, start, end in rows)


def test_a_second_run_extracts_nothing_and_gives_the_same(flows, scored, tmp_path):
    videos, out, _ = scored
    invoke("score", videos, "--out", tmp_path, "--cache", out / "cache", "--workers", 1, code=3)
    assert read_counts(tmp_path) == {"videos": 5, "extracted": 0, "cached": 2, "failed": 3} | OTHERS
    for name in ("results.parquet", "segments.parquet"):
        tables = (
            pd.read_parquet(folder / name).drop(columns="scored_at", errors="ignore")
            for folder in (out, tmp_path)
        )
        pd.testing.assert_frame_equal(*tables, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "cause"), [("missing", "does not exist"), ("", "no video or sound")]
)
def test_no_input_is_a_one_line_error(tmp_path, name, cause):
    done = run("score", tmp_path / name, "--out", tmp_path / "out", code=2)
    [line] = (done.stdout + done.stderr).splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


def test_every_real_container_scores(flows, data, containers, tmp_path):
    invoke("score", data / "containers", "--out", tmp_path, "--cache", "none")
    results = pd.read_csv(tmp_path / "results.csv", index_col="video")
    assert (results.duration_seconds - containers.seconds).abs().max(skipna=False) <= 0.04
    assert not (tmp_path / "cache").exists()


def test_the_users_server_sees_each_stage_as_a_task(flows, sample, tmp_path, prefect_api):
    invoke("extract", sample, "--cache", tmp_path / "cache")
    run("score", sample, "--out", tmp_path)
    assert read_counts(tmp_path)["cached"] == 2

    [latest] = prefect_api.post(
        "/flow_runs/filter",
        json={
            "sort": "START_TIME_DESC",
            "limit": 1,
            "flow_runs": {"deployment_id": {"is_null_": True}},
        },
    ).json()

    def completed():
        own = {"flow_runs": {"id": {"any_": [latest["id"]]}}}
        runs = prefect_api.post("/task_runs/filter", json=own).json()
        return {run["name"].split("-")[0] for run in runs if run["state_type"] == "COMPLETED"}

    wait_for(lambda: {"extraction", "fusion", "classification", "localization"} <= completed())
