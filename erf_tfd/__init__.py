"""Find whether and where a video's sound or picture was forged."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from erf_tfd.errors import ErfTfdError, MediaError, UsageError

if TYPE_CHECKING:
    from erf_tfd.detector import Detector, load_model
    from erf_tfd.result import FrameScores, Result, Segment

__all__ = [
    "Detector",
    "ErfTfdError",
    "FrameScores",
    "MediaError",
    "Result",
    "Segment",
    "UsageError",
    "load_model",
]

# These are imported on first use, so that `--help` and `evaluate` do not wait for torch.
_HOMES = dict.fromkeys(("Detector", "load_model"), "detector")
_HOMES |= dict.fromkeys(("FrameScores", "Result", "Segment"), "result")


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # A type checker would otherwise take any misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
