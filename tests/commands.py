import os
import subprocess
import sys
from pathlib import Path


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
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    return done
