import io
import os
import subprocess
import sys
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
from rich.console import Console
from typer.testing import CliRunner

from erf_tfd import cli
from erf_tfd.cli.printing import print_summary
from erf_tfd.outputs.summary import Counts, Summary, Suspect
from erf_tfd.result import Segment
from erf_tfd.runtime import progress

COMMANDS = [*(command.__name__ for command in cli.COMMANDS), "cache info", "cache prune"]
DOWNLOAD = "from erf_tfd.storage.hub import download; download('some/model', ['a.bin', 'b.bin'])"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_an_example(command):
    assert f"  erf-tfd {command} " in CliRunner().invoke(cli.app, f"{command} --help").output


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ((3000, 12_000, 60), "3,000 of 12,000, 50.0 a second, 0:03:00 left"),
        ((2, 2, 90), "2 of 2, 45.0 s each"),
        ((30, None, 10), "30, 3.0 a second"),
    ],
)
def test_progress_gives_the_rate_and_the_time_left(state, expected):
    assert progress.describe(*state) == expected


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_a_bar(monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", -1)
    console = Console(file=(file := io.StringIO()), force_terminal=is_terminal)
    monkeypatch.setattr(progress, "console", console)
    list(progress.with_progress(range(3), "Scoring", 3))
    assert "3 of 3" in file.getvalue() and ("\x1b" in file.getvalue()) == is_terminal
    assert is_terminal or file.getvalue().count(" left\n") == 2


@pytest.mark.parametrize(
    ("offline", "advice"), [("1", "connect this machine"), ("0", "no a.bin or b.bin of some/model")]
)
def test_a_hub_out_of_reach_is_told_from_a_wrong_name(tmp_path, offline, advice):
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        environment = (
            os.environ | hub | {"HF_HUB_OFFLINE": offline, "HF_HUB_ETAG_TIMEOUT": "1500000000"}
        )
        done = subprocess.run(
            [sys.executable, "-c", DOWNLOAD], env=environment, capture_output=True
        )
        server.shutdown()
    assert advice in done.stderr.decode().splitlines()[-1]


def test_the_summary_names_a_segments_track(capsys):
    segments = Segment("audio", 1, 2, 0.9, 2, (1,)), Segment("visual", 3, 4, 0.9)
    suspect = Suspect("a.mp4", "fake", 0.9, segments)
    print_summary(Summary(Counts(1, 1, 0, 0), {}, suspects=[suspect]), "out")
    assert "1.00-2.00 s (track 2, channel 1), visual 3.00-4.00 s\n" in capsys.readouterr().out
