"""How commands begin and end."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from erf_tfd.outputs.run import Summary

EXIT_ERROR, EXIT_WRONG_CALL, EXIT_SOME_FAILED = 1, 2, 3


def require(locations: list[str]) -> None:
    """A mistyped path should not wait for torch and for Prefect's server."""
    from erf_tfd.storage import locate_existing

    for location in locations:
        locate_existing(location)


def require_videos(inputs: list[str]) -> None:
    from erf_tfd.datasets.inputs import locate_input

    for location in inputs:
        locate_input(location)


def announce() -> None:
    """Torch and Prefect take a while, and a terminal should not look stuck."""
    from erf_tfd.progress import console

    if console.is_terminal:
        console.print("Loading the model and starting Prefect...", style="dim")


def finish(summary: "Summary", folder: str) -> None:
    from erf_tfd.terminal import print_summary

    print_summary(summary, folder)
    raise typer.Exit(EXIT_SOME_FAILED if summary.counts.failed else 0)
