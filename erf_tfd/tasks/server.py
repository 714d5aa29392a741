"""Check the user's Prefect server, or start a temporary one while torch is imported."""

import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from tempfile import TemporaryFile
from threading import Thread
from typing import Any

from prefect import get_client
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from erf_tfd.errors import ErfTfdError, reason
from erf_tfd.storage.paths import without_credentials

NEEDED_SOON = ("transformers", "transformers.activations", "transformers.modeling_utils")


def start_server() -> Future[str] | None:
    """Begin in the background, unless Prefect has a server already. The future gives its URL."""
    settings = get_current_settings()
    return _start_once() if not settings.api.url and settings.server.ephemeral.enabled else None


def require_server() -> None:
    """Raise an error if the user has named a server that does not answer."""
    if not (url := get_current_settings().api.url):
        return
    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            cause = reason(problem).replace(url, shown := without_credentials(url)).splitlines()[0]
            raise ErfTfdError(
                f"the Prefect server at {shown} does not answer ({cause}): start it, or correct "
                "or unset PREFECT_API_URL"
            )


def wait_for_server() -> None:
    require_server()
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

    _require_home()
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


def _require_home() -> None:
    """Check that the server can write its database. Prefect would restart it without end."""
    home = get_current_settings().home
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=home).close()
    except OSError as error:
        raise ErfTfdError(
            f"Prefect cannot keep its database in {home} ({reason(error)}): set PREFECT_HOME to a "
            "folder that can be written"
        ) from error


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
