"""Errors whose message is all that a user needs: the command line shows no traceback for them."""

from collections.abc import Callable, Iterator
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


class TransientError(MediaError):
    """A failure outside the file, such as a lost connection. The next run tries again."""


class DecoderProcessError(MediaError):
    """The decoder hung, crashed or ran out of memory."""


class Stopped(Exception):
    """The run has ended, so this part of it is given up."""


def reason(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def foreign_file_error(path: object) -> UsageError:
    return UsageError(
        f"{path} would be replaced, but erf-tfd did not write it, or it was changed since: move "
        "it away, or name another folder"
    )


def read_error(error: Exception) -> TransientError:
    return TransientError(f"the file cannot be read: {reason(error)}")


@contextmanager
def installation_errors(package: str, remedy: str) -> Iterator[None]:
    """Blame the installation for any error within, so that no video is recorded as failed."""
    try:
        yield
    except Exception as error:
        raise ErfTfdError(f"{package} cannot be used ({reason(error)}): {remedy}") from error


def decode_error(error: Exception) -> ErfTfdError:
    """Blame the file for an unforeseen error in decoding, unless it is a failed import."""
    if isinstance(error, ImportError):
        return ErfTfdError(f"the installation is incomplete ({error}): reinstall erf-tfd")
    kind = DecoderProcessError if isinstance(error, MemoryError) else MediaError
    return kind(f"the file cannot be decoded: {str(error) or type(error).__name__}")


def describe_invalid(
    error: "ValidationError", suggest: Callable[[str], str] = lambda key: ""
) -> str:
    """Put pydantic's first complaint on one line. `suggest` adds a hint to an unknown key."""
    first = error.errors()[0]
    where = ".".join(str(part) for part in first["loc"])
    if first["type"] == "extra_forbidden":
        return f"{where}: no such setting{suggest(where)}"
    return f"{where}: {first['msg']}" if where else first["msg"]
