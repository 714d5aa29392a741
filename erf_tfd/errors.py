"""Errors whose message is all that a user needs: the command line shows no traceback for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class ErfTfdError(Exception):
    """The work cannot be done, for the reason given."""


class UsageError(ErfTfdError):
    """The call is wrong: a missing path, a misspelt setting, a malformed label file."""


class MediaError(ErfTfdError):
    """One file cannot be decoded. A run records the cause and goes on."""


class PassingError(MediaError):
    """The cause lies outside the file, as with a lost connection, so the next run tries again."""


class DecoderLost(MediaError):
    """The decoder hung, crashed or ran out of memory."""


class Stopped(Exception):
    """The run has ended, so this part of it is given up."""


def reason(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def foreign_file(path: object) -> UsageError:
    return UsageError(
        f"{path} would be replaced, but erf-tfd did not write it, or it was changed since: move "
        "it away, or name another folder"
    )


def unreachable(error: Exception) -> PassingError:
    return PassingError(f"the file cannot be read: {reason(error)}")


@contextmanager
def loading(package: str, remedy: str) -> Iterator[None]:
    """Blame the installation for any error within, so that no video is recorded as failed."""
    try:
        yield
    except Exception as error:
        raise ErfTfdError(f"{package} cannot be used ({reason(error)}): {remedy}") from error


def undecodable(error: Exception) -> ErfTfdError:
    """Blame the file for an unforeseen error in decoding, unless it is a failed import."""
    if isinstance(error, ImportError):
        return ErfTfdError(f"the installation is incomplete ({error}): reinstall erf-tfd")
    kind = DecoderLost if isinstance(error, MemoryError) else MediaError
    return kind(f"the file cannot be decoded: {str(error) or type(error).__name__}")


def explain(error: "ValidationError") -> str:
    """Put pydantic's first complaint on one line."""
    first = error.errors()[0]
    where = ".".join(str(part) for part in first["loc"])
    if first["type"] == "extra_forbidden":
        from erf_tfd.spelling import suggest_setting  # The settings import this module.

        return f"{where}: no such setting{suggest_setting(where)}"
    return f"{where}: {first['msg']}" if where else first["msg"]
