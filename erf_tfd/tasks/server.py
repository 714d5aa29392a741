"""Prefect's temporary server, which takes as long to start as torch does to import."""

import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module
from threading import Thread
from typing import Any

from prefect.settings import get_current_settings

NEEDED_SOON = ("transformers", "transformers.activations", "transformers.modeling_utils")


def start_server() -> Future[None] | None:
    """Begin in the background, unless Prefect has a server already."""
    settings = get_current_settings()
    return _start_once() if not settings.api.url and settings.server.ephemeral.enabled else None


def wait_for_server() -> None:
    if starting := start_server():
        for name in NEEDED_SOON:
            if not starting.done():
                import_module(name)
        starting.result()


@cache
def _start_once() -> Future[None]:
    from prefect.server.api.server import SubprocessASGIServer

    server = SubprocessASGIServer()
    Thread(target=_guard, args=[server], daemon=True).start()
    return ThreadPoolExecutor(1).submit(server.start)


def _guard(server: Any) -> None:
    """Prefect stops it at exit, which a killed process never reaches."""
    while not (process := server.server_process):
        time.sleep(0.02)
    # Its input ends when this process does.
    code = f"import os, sys; sys.stdin.read(); os.kill({process.pid}, 9)"
    quiet = subprocess.DEVNULL
    arguments = [sys.executable, "-I", "-S", "-c", code]
    subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet).wait()
