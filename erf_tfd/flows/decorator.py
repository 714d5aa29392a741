"""What all of the flows have in common."""

import json
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.settings import get_current_settings

from erf_tfd.errors import ErfTfdError, UsageError
from erf_tfd.storage.paths import without_credentials
from erf_tfd.tasks.server import require_server, using_server

P = ParamSpec("P")
R = TypeVar("R")

N_ITEMS_RECORDED = 100
"""Of a list, in Prefect's record of a call. Its server refuses half a megabyte of parameters."""


class _Flow(Flow[P, R]):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            with using_server():
                return super().__call__(*arguments, **options)
        except Exception as error:
            if not isinstance(error, ErfTfdError):
                require_server()  # If it went away during the run, that is the cause to give.
            raise

    def serve(self, *arguments: Any, **options: Any) -> None:
        """Refuse parameters that the server cannot store. A deployment needs all of them."""
        limit = get_current_settings().server.api.max_parameter_size
        if 0 < limit < len(json.dumps(options.get("parameters"), default=str)):
            raise UsageError(
                "the inputs' names are more than Prefect can store: name their folder, or a text "
                "file that lists them"
            )
        super().serve(*arguments, **options)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Blank URLs' credentials, since Prefect stores the parameters before they are refused."""
        return {name: _redact(value) for name, value in parameters.items()}


def _redact(value: Any) -> Any:
    if isinstance(value, list | tuple):
        shown, rest = value[:N_ITEMS_RECORDED], value[N_ITEMS_RECORDED:]
        return [*map(_redact, shown), *[f"and {len(rest):,} more"] * bool(rest)]
    return value if isinstance(value, int | float | None) else without_credentials(str(value))


def flow(function: Callable[P, R]) -> Flow[P, R]:
    return _Flow(function, name=f"erf-tfd-{function.__name__}", persist_result=False)
