"""Calls and surroundings that must end in a result or in one line, and never in a traceback."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from erf_tfd import UsageError, cli
from tests.commands import command, run
from tests.servers import free_port


def find_options(group, words=()):
    for name, own in group.commands.items():
        if hasattr(own, "commands"):
            yield from find_options(own, (*words, name))
        else:
            options = (p for p in own.params if p.param_type_name == "option" and not p.is_flag)
            yield from (((*words, name), option) for option in options)


def test_only_a_repeatable_option_may_be_given_twice():
    options = list(find_options(typer.main.get_command(cli.app)))
    assert {option.multiple for _, option in options} == {False, True}
    for words, option in options:
        name = option.opts[0]
        done = CliRunner().invoke(cli.app, [*words, name, "1", f"{name}=2"])
        assert done.exit_code == 2
        assert (f"{name} takes one value, but is given 2" in done.output) != option.multiple


def test_the_version_is_the_packages():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert run("--version").stdout == f"erf-tfd {project['version']}\n"


def test_thousands_of_names_are_all_taken(flows, tmp_path):
    first, last = tmp_path / f"{'long' * 20}.mp4", tmp_path / "last.mp4"
    first.touch(), last.touch()
    names = [str(first)] * 9000 + [str(last)]
    assert flows.score(names, tmp_path / "out").counts.videos == 2
    with pytest.raises(UsageError, match="a text file that lists them"):
        flows.score.serve("nightly", parameters={"inputs": names})


@pytest.fixture
def video(tmp_path):
    (tmp_path / "a.mp4").touch()
    return tmp_path / "a.mp4"


def test_a_home_that_cannot_be_written_is_named(video, tmp_path, monkeypatch):
    """Below a file, since permissions do not hold root back."""
    monkeypatch.delenv("PREFECT_HOME")
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    done = run("score", video, "--out", tmp_path / "out", code=1, HOME=str(video))
    [line] = done.stderr.splitlines()
    assert f"{video}/.prefect" in line and "set PREFECT_HOME" in line


def test_a_prefect_server_that_does_not_answer_is_named(video, tmp_path):
    address = f"127.0.0.1:{free_port()}/api"
    url = f"http://user:secret@{address}"
    done = run("score", video, "--out", tmp_path / "out", code=1, PREFECT_API_URL=url)
    [line] = done.stderr.splitlines()
    assert f"{address} does not answer" in line and "secret" not in line


def test_no_temporary_server_starts_where_a_profile_names_one(video, tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    (home := tmp_path / "home").mkdir()
    url = f"http://127.0.0.1:{free_port()}/api"
    (home / "profiles.toml").write_text(f'active = "a"\n[profiles.a]\nPREFECT_API_URL = "{url}"')
    done = run("score", video, "--out", tmp_path / "out", code=1, PREFECT_HOME=str(home))
    assert f"{url} does not answer" in done.stderr and not [*home.glob("*.db")]


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    damaged = tmp_path / "é动/audio-0123456789abcdef" / f"{'0' * 32}.parquet"
    damaged.parent.mkdir(parents=True)
    damaged.write_text("PAR1, and no more")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    arguments = command("cache", "prune", damaged.parents[1])
    done = subprocess.run(arguments, env=environment, capture_output=True, encoding="cp1252")
    assert done.returncode == 0 and r"é\u52a8" in done.stdout, done.stderr
