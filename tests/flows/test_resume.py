"""A run loses nothing and repeats nothing."""

import errno
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

from erf_tfd import ErfTfdError
from erf_tfd.errors import DecoderProcessError
from erf_tfd.media import isolation
from tests.commands import command
from tests.flows.runs import (
    assert_previews,
    assert_same_results,
    read_results,
    read_run,
    write_videos,
)
from tests.servers import running, wait_for

IN_PROCESSES = (
    "import erf_tfd.cli, erf_tfd.tasks.runners as r; "
    "r.MOST_THREADS = r.FEWEST_VIDEOS_A_PROCESS = 0; erf_tfd.cli.main()"
)


def heed_ctrl_c():
    """A shell's background job ignores SIGINT, and would hand that down."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def is_server(process):
    with suppress(psutil.NoSuchProcess):
        return "uvicorn" in str(process.cmdline())
    return False


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != "zombie"
    return False


@pytest.mark.parametrize(
    ("sign", "in_processes"),
    [(signal.SIGKILL, True), (signal.SIGINT, False), (signal.SIGINT, True)],
)
def test_a_stopped_run_leaves_no_process_and_is_finished_by_the_next(
    flows, model, many, unbroken, tmp_path, sign, in_processes
):
    os.mkfifo(hangs := tmp_path / "hangs.mp4")  # So that the run cannot end by itself.
    (listed := tmp_path / "list.txt").write_text(
        "\n".join(map(str, [*sorted(Path(many).iterdir()), hangs]))
    )
    arguments = command("score", listed, "--out", tmp_path, "--model", model, "--workers", 1)
    environment = {name: x for name, x in os.environ.items() if name != "PREFECT_API_URL"}
    if in_processes:  # This imports Prefect before the command can set it up.
        (script := tmp_path / "no_main_guard.py").write_text(IN_PROCESSES)
        arguments = [sys.executable, script, *arguments[1:]]
        environment["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
    options = {"preexec_fn": heed_ctrl_c, "text": True}
    with running(arguments, env=environment, stderr=subprocess.PIPE, **options) as process:
        wait_for(lambda: list(tmp_path.glob("journal/*.parquet")))
        children = psutil.Process(process.pid).children(recursive=True)
        assert sum(map(is_server, children)) == 1
        process.send_signal(sign)
        assert "Traceback" not in process.communicate(timeout=120)[1]
        assert process.returncode == {signal.SIGKILL: -9, signal.SIGINT: 130}[sign]
        wait_for(lambda: not any(map(is_alive, children)))
    n_done = len(pd.read_parquet(tmp_path / "journal"))
    flows.score([many], tmp_path, model)
    assert 0 < read_run(tmp_path)["scored"] == 24 - n_done
    assert_previews(tmp_path)
    assert_same_results(tmp_path, unbroken)


def test_ctrl_c_stops_a_command_that_is_still_starting(model, many, tmp_path):
    environment = {name: x for name, x in os.environ.items() if name != "PREFECT_API_URL"}
    arguments = command("score", many, "--out", tmp_path, "--model", model)
    with running(arguments, env=environment, preexec_fn=heed_ctrl_c) as process:
        family = psutil.Process(process.pid).children
        wait_for(lambda: any(map(is_server, family())))
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        assert process.wait(120)


def test_only_added_and_changed_videos_are_scored(flows, model, tmp_path):
    videos, out = tmp_path / "videos", tmp_path / "out"
    flows.score([write_videos(videos, range(4))], out, model, cache="none")
    before, submitted = read_results(out), (out / "submission.zip").read_bytes()
    assert flows.score([videos], out, model, cache="none").n_unchanged == 4
    pd.testing.assert_frame_equal(read_results(out), before.assign(new=False))
    assert len((out / "submission.zip").read_bytes()) == len(submitted)

    (videos / "000.mp4").replace(videos / "001.mp4")
    write_videos(videos, [4])
    assert flows.score([videos], out, model, cache="none").counts.extracted == 1
    after = read_results(out)
    assert after.index[after.scored_at > before.scored_at.max()].tolist() == ["004.mp4"]
    assert after.fake_probability["001.mp4"] == before.fake_probability["000.mp4"]
    flows.score([videos], tmp_path / "afresh", model)
    assert_same_results(out, tmp_path / "afresh")

    [journal] = (out / "journal").iterdir()
    journal.write_bytes(journal.read_bytes()[:-100])
    assert flows.score([videos], out, model).n_unchanged == 0
    assert flows.score([videos], out, model, threshold=0.9).n_unchanged == 0


def test_which_failures_are_tried_again(flows, model, tmp_path, monkeypatch):
    def send_or_hang(process, request):
        if b"hangs.mp4" in pickle.dumps(request):
            raise DecoderProcessError("the decoder hung")
        send(process, request)

    send = isolation._Process.send
    monkeypatch.setattr(isolation._Process, "send", send_or_hang)
    write_videos(tmp_path, [0])
    (tmp_path / "text.mp4").write_text("not a video")
    os.mkfifo(tmp_path / "hangs.mp4")
    (tmp_path / "list.txt").write_text("000.mp4\ntext.mp4\nhangs.mp4\n001.mp4")

    def tried(**options):
        started = pd.Timestamp.now("UTC")
        flows.score([tmp_path / "list.txt"], tmp_path / "out", model, **options)
        results = read_results(tmp_path / "out")
        return results.error[results.scored_at >= started].fillna("ok").str[:16].to_dict()

    late, hung = {"001.mp4": "the file cannot "}, {"hangs.mp4": "the decoder hung"}
    assert tried() == {"000.mp4": "ok", "text.mp4": "not a media file"} | hung | late
    assert tried() == hung | late
    write_videos(tmp_path, [1])
    assert tried() == {"001.mp4": "ok"}
    (tmp_path / "list.txt").write_text("000.mp4\ntext.mp4")
    assert tried(retry_failed=True) == {"text.mp4": "not a media file"}


def test_a_full_disk_stops_the_run_and_spoils_nothing(
    flows, model, many, unbroken, tmp_path, monkeypatch
):
    def fill_up(file):
        if list(tmp_path.glob("journal/*.parquet")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        with pytest.raises(ErfTfdError, match=r"cannot write .*\.parquet: No space left"):
            flows.score([many], tmp_path, model, workers=1)
    assert not list(tmp_path.rglob("*.draft"))
    assert flows.score([many], tmp_path, model).n_unchanged > 0
    assert_same_results(tmp_path, unbroken)


def test_a_run_that_cannot_fit_does_not_start(flows, model, many, tmp_path, monkeypatch):
    needed = 24 * 32 * 2 * 16 * 2
    usage = psutil.disk_usage(str(tmp_path))
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage._replace(free=0.9 * needed))
    with pytest.raises(ErfTfdError, match="the features need about"):
        flows.extract([many], tmp_path, model)
    assert [path.name for path in tmp_path.iterdir()] == ["digests"]
    monkeypatch.setattr("shutil.disk_usage", lambda path: usage._replace(free=1.2 * needed))
    assert flows.extract([many], tmp_path, model).counts.extracted == 24


def test_an_output_that_cannot_be_written_is_refused_first(flows, model, many, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ErfTfdError, match=r"cannot write .*file/out: Not a directory"):
        flows.score([many], tmp_path / "file/out", model)


def test_two_runs_share_one_cache(flows, model, many, unbroken, tmp_path):
    cache = tmp_path / "cache"
    arguments = command("score", many, "--out", tmp_path / "a", "--model", model, "--cache", cache)
    with running(arguments) as other:
        wait_for(lambda: list(cache.glob("*/*.parquet")))
        flows.score([many], tmp_path / "b", model, cache)
        assert other.wait(300) == 0
    for out in "ab":
        assert_same_results(tmp_path / out, unbroken)
    assert flows.extract([many], cache, model).counts.cached == 24
