"""What all of the flows have in common."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow

from erf_tfd.storage import without_credentials
from erf_tfd.tasks.server import wait_for_server

P = ParamSpec("P")
R = TypeVar("R")


class _Flow(Flow[P, R]):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        wait_for_server()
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
