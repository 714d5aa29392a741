"""How commands begin and end."""

import gc
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from erf_tfd.outputs.summary import Summary

EXIT_ERROR, EXIT_WRONG_CALL, EXIT_SOME_FAILED = 1, 2, 3


def require_paths(locations: list[str]) -> None:
    """Refuse a mistyped path at once, before torch and Prefect's server start."""
    from erf_tfd.storage.paths import locate_existing

    for location in locations:
        locate_existing(location)


def require_videos(inputs: list[str]) -> None:
    from erf_tfd.datasets.listing import locate_input

    for location in inputs:
        locate_input(location)


def start_up() -> None:
    """Import the flows while Prefect's server and a decoding process start."""
    from erf_tfd.runtime.progress import console
    from erf_tfd.tasks.server_launch import launch_early

    launch_early()
    if console.is_terminal:
        console.print("Loading the model and starting Prefect...", style="dim")
    gc.disable()  # Imports make millions of objects, and no garbage.
    from erf_tfd.tasks.server import start_server, wait_for_server

    start_server()
    import erf_tfd.flows  # noqa: F401
    from erf_tfd.media.isolation import start_spare

    start_spare("erf_tfd.media.picture", "erf_tfd.media.sound")
    wait_for_server()
    gc.freeze()
    gc.enable()


def finish(summary: "Summary", folder: str) -> None:
    from erf_tfd.cli.printing import print_summary

    print_summary(summary, folder)
    raise typer.Exit(EXIT_SOME_FAILED if summary.counts.failed else 0)
