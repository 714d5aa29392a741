"""Launch the temporary server's process. It takes seconds to import, and this imports nothing."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

launched_early: list[subprocess.Popen] = []


def launch(settings: Mapping[str, str]) -> subprocess.Popen:
    """Start a process that imports the server, and serves once a byte comes on its input."""
    # No run has blocks, and registering their types would import every Prefect plug-in.
    unused = {"PREFECT_UI_ENABLED": "0", "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "0"}
    return subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("uvicorn_process.py")],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, **settings, **unused},
        start_new_session=True,  # Ctrl-C is for the parent to handle.
    )


def launch_early() -> None:
    """Launch it before this process imports Prefect, whose settings may yet name a server."""
    if not os.getenv("PREFECT_API_URL"):
        launched_early.append(launch({}))
