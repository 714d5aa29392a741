"""Prefect's temporary server, which takes as long to start as torch does to import."""

import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from threading import Thread
from typing import Any

from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

NEEDED_SOON = ("transformers", "transformers.activations", "transformers.modeling_utils")


def start_server() -> Future[str] | None:
    """Begin in the background, unless Prefect has a server already. The future gives its URL."""
    settings = get_current_settings()
    return _start_once() if not settings.api.url and settings.server.ephemeral.enabled else None


def wait_for_server() -> None:
    if starting := start_server():
        for name in NEEDED_SOON:
            if not starting.done():
                import_module(name)
        starting.result()


@contextmanager
def sharing_the_server() -> Iterator[None]:
    """Or each worker process would start a temporary one of its own."""
    started = start_server()
    with temporary_settings({PREFECT_API_URL: started.result()} if started else {}):
        yield


@cache
def _start_once() -> Future[str]:
    from prefect.server.api.server import SubprocessASGIServer

    server, url = SubprocessASGIServer(), Future[str]()

    def start() -> None:
        try:
            server.start()
            url.set_result(server.api_url)
        except Exception as error:
            url.set_exception(error)

    # Daemons, because an executor's thread would hold up the exit after Ctrl-C.
    Thread(target=start, daemon=True).start()
    Thread(target=_guard, args=[server], daemon=True).start()
    return url


def _guard(server: Any) -> None:
    """Prefect stops it at exit, which a killed process never reaches."""
    while True:  # It starts another if its port is taken.
        while not (process := server.server_process) or process.poll() is not None:
            time.sleep(0.05)
        # Its input ends when this process does.
        code = f"import os, sys; sys.stdin.read(); os.kill({process.pid}, 9)"
        arguments, quiet = [sys.executable, "-I", "-S", "-c", code], subprocess.DEVNULL
        watcher = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
        while process.poll() is None:
            time.sleep(0.2)
        watcher.kill()
