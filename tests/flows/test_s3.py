"""Against SeaweedFS."""

import json
import shutil
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
import s3fs

from erf_tfd import ErfTfdError, UsageError
from erf_tfd.datasets.listing import list_videos
from erf_tfd.outputs.journal import Journal
from erf_tfd.storage import locking
from erf_tfd.storage.inventory import Inventory
from erf_tfd.storage.paths import list_folder, locate, locate_existing, without_credentials
from tests.commands import run
from tests.flows.runs import assert_previews, assert_same_results, read_run
from tests.servers import KEY, SECRET, s3_server, use_s3_at, wait_for


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH")
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


def test_a_run_wholly_on_s3_outlasts_a_restart(
    server, flows, prefect_api, model, many, unbroken, monkeypatch
):
    bucket = locate("s3://bucket")
    bucket.fs.put(many, "bucket/videos", recursive=True)
    bucket.fs.put(model, "bucket/model", recursive=True)
    places = {"out": "s3://bucket/out", "model": "s3://bucket/model", "cache": "s3://bucket/c[1]"}

    def add_and_restart(journal, outcomes):
        add(journal, outcomes)
        if not before_restart:
            before_restart.extend(outcomes)
            server.stack.close()
            server.start()

    add, before_restart = Journal.add, []
    monkeypatch.setattr(Journal, "add", add_and_restart)
    summary = flows.score(["s3://bucket/videos"], workers=1, **places)
    assert 0 < len(before_restart) < summary.counts.extracted == 24
    assert_same_results("s3://bucket/out", unbroken)

    # The same process sees a new object, and the command works as the flow does.
    bucket.fs.put(f"{many}/001.mp4", "bucket/videos/new #1.mp4")
    bucket.fs.put(f"{many}/001.mp4", "bucket/videos/000.mp4")
    summary = flows.score(["s3://bucket/videos"], export=["vtt", "wav"], **places)
    assert (summary.counts.extracted, summary.n_unchanged) == (0, 25)
    exported = {path.name for path in (bucket / "out/flagged").iterdir() if "new #1" in path.name}
    assert {name[-4:] for name in exported} == {".vtt", ".wav"}
    assert_previews(locate(places["out"]), n_duplicates=2)
    done = run("cache", "prune", places["cache"], "--yes")
    assert done.stdout.count("rows are orphans") == 2
    stored = prefect_api.post("/flow_runs/filter").text + prefect_api.post("/logs/filter").text
    assert SECRET not in stored + json.dumps(read_run(places["out"])) + done.stderr


def test_a_second_run_is_refused_and_a_killed_ones_lease_lapses(server, monkeypatch):
    def wait_for_a_renewal(seconds):
        before = (leases / "2").read_bytes()
        wait_for(lambda: (leases / "2").read_bytes() != before)

    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.05)
    leases = (folder := locate("s3://bucket/locked [1]")) / locking.LEASE_FOLDER
    (leases / "1").write_bytes(b"of a killed run")
    with locking.lock_folder(folder) as confirm:
        monkeypatch.setattr(locking, "time", SimpleNamespace(sleep=wait_for_a_renewal))
        with pytest.raises(UsageError, match="another run"), locking.lock_folder(folder):
            pass
        confirm()
    assert [path.read_bytes() for path in list_folder(leases, "*")] == [locking.RELEASED]


def test_a_listing_of_over_a_thousand_keys_is_whole(server):
    names = [f"{number % 2}/{number:04}.wav" for number in range(1005)]
    objects = {f"bucket/long/{name}": b"x" for name in [*names, ".hidden/a.wav", "a.txt"]}
    locate("s3://bucket").fs.pipe(objects)
    videos = (listing := list_videos(["s3://bucket/long"])).videos
    assert [*listing.skipped.values()] == ["hidden", "not video or sound"]
    assert [video.name for video in videos] == sorted(names)
    assert all(video.source.stamp.n_bytes == 1 for video in videos)


def test_a_listing_that_fails_does_not_pass_for_an_empty_one(server, monkeypatch):
    def refuse(*arguments, **options):
        raise refusal

    path, refusal = locate("s3://bucket/ready"), PermissionError()
    monkeypatch.setattr(path.fs, "ls", refuse)
    assert Inventory([]).stamp(path).n_bytes == 3
    refusal = OSError("SlowDown")
    with pytest.raises(OSError, match="SlowDown"):
        Inventory([]).stamp(path)


def test_many_readers_outlast_passing_errors_together(monkeypatch):
    """Retries that draw on one allowance run out when every reader needs some."""
    attempts = Counter()

    class FailsTwice(BaseHTTPRequestHandler):
        def do_GET(self):
            attempts[self.path] += 1
            self.send_response(200 if attempts[self.path] > 2 else 500)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), FailsTwice) as flaky:
        Thread(target=flaky.serve_forever, daemon=True).start()
        use_s3_at(f"http://127.0.0.1:{flaky.server_port}", monkeypatch)
        s3fs.S3FileSystem.clear_instance_cache()
        keys = [f"bucket/{number}" for number in range(60)]
        try:
            found = locate("s3://bucket").fs.cat_ranges(keys, 0, 1, batch_size=30)
        finally:
            flaky.shutdown()
            s3fs.S3FileSystem.clear_instance_cache()
    assert found == [b""] * len(keys)
    assert set(attempts.values()) == {3}


@pytest.mark.parametrize(("mode", "n_attempts"), [("legacy", 10), ("standard", 20)])
def test_waits_that_double_without_end_are_few(monkeypatch, mode, n_attempts):
    monkeypatch.setenv("AWS_RETRY_MODE", mode)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "20")
    retries = locate("s3://bucket").storage_options["config_kwargs"]["retries"]
    assert retries == {"mode": mode, "total_max_attempts": n_attempts}


def test_a_lasting_error_is_named_and_not_retried(server, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    s3fs.S3FileSystem.clear_instance_cache()
    sent = []
    client = locate("s3://bucket").fs.s3
    client.meta.events.register("before-send.s3", lambda **event: sent.append(event))
    with pytest.raises(ErfTfdError, match=r"cannot read s3://bucket/ready: (Forbidden|.*signing)"):
        locate_existing("s3://bucket/ready")
    operations = [event["event_name"] for event in sent]  # s3fs may go on to list the name.
    assert len(operations) == len(set(operations)) > 0
    s3fs.S3FileSystem.clear_instance_cache()


def test_a_credential_in_a_url_is_refused_and_stored_nowhere(flows, prefect_api, tmp_path):
    with pytest.raises(UsageError, match=r"s3://\*\*\*@bucket/a has a credential") as error:
        flows.score([f"s3://{KEY}:{SECRET}@bucket/a"], tmp_path)
    stored = prefect_api.post("/flow_runs/filter", json={"sort": "START_TIME_DESC"}).text
    assert "s3://***@bucket/a" in stored and SECRET not in stored + str(error.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://host/a.mp4?X-Amz-Signature=abc", "https://host/a.mp4?***"),
        ("https://token@host/a.mp4", "https://***@host/a.mp4"),
        ("s3://bucket/at 10:30/me@home?.mp4", None),
        ("s3://KEY:7/secret@bucket/a", "s3://***@bucket/a"),
        ("http://host:8080/me@home.mp4", None),
        ("/videos/me:1@home?.mp4", None),
    ],
)
def test_only_credentials_are_blanked(url, shown):
    assert without_credentials(url) == (shown or url)
