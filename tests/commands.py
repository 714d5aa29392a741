import gc
import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from erf_tfd import cli


def command(*arguments, program="erf-tfd"):
    return [Path(sys.executable).with_name(program), *map(str, arguments)]


def run(*arguments, code=0, **environment):
    """Run the installed command as a user would, and check its exit code."""
    done = subprocess.run(
        command(*arguments),
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=400,
    )
    return checked(done, code)


def invoke(*arguments, code=0):
    """Like `run`, but in this process, which saves importing torch and Prefect again.

    A command that starts a flow needs the `flows` fixture.
    """
    words = command(*arguments)
    with (
        patch.object(sys, "argv", [*map(str, words)]),
        patch.dict(os.environ),
        patch.object(gc, "freeze"),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    done = subprocess.CompletedProcess(words, ended.value.code, out.getvalue(), errors.getvalue())
    return checked(done, code)


def checked(done, code):
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    return done
