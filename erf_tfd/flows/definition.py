"""What all of the flows have in common."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from threading import Thread
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.settings import get_current_settings

from erf_tfd.storage import without_credentials

P = ParamSpec("P")
R = TypeVar("R")


class _Flow(Flow[P, R]):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        settings = get_current_settings()
        if not settings.api.url and settings.server.ephemeral.enabled:
            _guard_temporary_server()
        return super().__call__(*arguments, **options)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """A URL with a credential in it is refused, but Prefect stores the parameters first."""
        return super().serialize_parameters({k: _discreet(x) for k, x in parameters.items()})


def _discreet(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_discreet(item) for item in value]
    return value if isinstance(value, int | float | None) else without_credentials(str(value))


def flow(function: Callable[P, R]) -> Flow[P, R]:
    return _Flow(function, name=f"erf-tfd-{function.__name__}", persist_result=False)


@cache
def _guard_temporary_server() -> None:
    """Prefect stops it at exit, which a killed process never reaches."""
    from prefect.server.api.server import SubprocessASGIServer

    def guard(server: SubprocessASGIServer) -> None:
        while not (process := server.server_process):
            time.sleep(0.02)
        # Its input ends when this process does.
        code = f"import os, sys; sys.stdin.read(); os.kill({process.pid}, 9)"
        quiet = subprocess.DEVNULL
        arguments = [sys.executable, "-I", "-S", "-c", code]
        watcher = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
        watcher.wait()

    Thread(target=guard, args=[SubprocessASGIServer()], daemon=True).start()
