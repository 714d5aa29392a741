"""Check the user's Prefect server, or start a temporary one while torch is imported."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache
from tempfile import TemporaryFile
from threading import Thread

from prefect import get_client
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from erf_tfd.errors import ErfTfdError, reason
from erf_tfd.storage.paths import without_credentials
from erf_tfd.tasks.server_launch import launch, launched_early

_temporary_urls: set[str] = set()


def start_server() -> Future[str] | None:
    """Start a temporary server in the background, unless Prefect has a server already."""
    settings = get_current_settings()
    starting = _start_once() if not settings.api.url and settings.server.ephemeral.enabled else None
    while launched_early:
        launched_early.pop().communicate()  # It is not needed, and ends with its input.
    return starting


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


def wait_for_server() -> str | None:
    """Check the user's server, or wait for the temporary one and return its URL."""
    require_server()
    return starting.result() if (starting := start_server()) else None


@contextmanager
def using_server() -> Iterator[None]:
    """Point Prefect, and so any worker process, at the temporary server if the user has none."""
    if FlowRunContext.get() and not get_current_settings().api.url:  # Prefect started the caller's.
        url: str | None = str(get_client(sync_client=True).api_url).rstrip("/")
    else:
        url = wait_for_server()
    _temporary_urls.update([url] if url else [])
    with temporary_settings({PREFECT_API_URL: url} if url else {}):
        yield


@contextmanager
def hiding_temporary_server() -> Iterator[None]:
    """Keep its URL from a cluster's workers, which cannot reach it and so start their own."""
    is_temporary = get_current_settings().api.url in _temporary_urls
    with temporary_settings(restore_defaults=[PREFECT_API_URL] if is_temporary else []):
        yield


@cache
def _start_once() -> Future[str]:
    _require_home()
    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    process = launched_early.pop() if launched_early else launch(settings)
    url = Future[str]()

    def watch() -> None:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):  # It will then give no port.
            process.stdin.write(b"\n")
        if port := process.stdout.readline():
            url.set_result(f"http://127.0.0.1:{int(port)}/api")
        else:
            url.set_exception(ErfTfdError("Prefect's server cannot start: its error is above"))
        process.wait()

    # A daemon, because it holds the server's input open for as long as this process lives.
    Thread(target=watch, daemon=True).start()
    return url


def _require_home() -> None:
    """Check that the server can write its database."""
    home = get_current_settings().home
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=home).close()
    except OSError as error:
        raise ErfTfdError(
            f"Prefect cannot keep its database in {home} ({reason(error)}): set PREFECT_HOME to a "
            "folder that can be written"
        ) from error
