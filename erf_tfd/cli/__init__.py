"""The command line: arguments and exit codes. Each command imports only what it needs."""

import io
import os
import sys
import warnings
from typing import Annotated

import typer

from erf_tfd.cli import cache, models, scoring
from erf_tfd.cli.lifecycle import EXIT_ERROR, EXIT_WRONG_CALL
from erf_tfd.cli.options import StrictCommand
from erf_tfd.errors import ErfTfdError, UsageError

HELP = """Find whether and where a video's sound or picture was forged.

\b
Start with this, and then open results/report.html:
  erf-tfd score videos/ --out results/
"""
COMMANDS = {
    scoring.score: "Score videos, and write a report, tables and a submission.",
    models.evaluate: "Measure predictions against labels.",
    models.calibrate: "Set the false-alarm rate on your own genuine footage.",
    models.train: "Train or fine-tune a model.",
    models.forge: "Make a labelled set of forgeries.",
    scoring.extract: "Cache videos' features, without scoring them.",
    scoring.schedule: "Score what is new at set times.",
}
CACHE_COMMANDS = (cache.info, cache.prune)

app = typer.Typer(
    help=HELP,
    epilog="erf-tfd COMMAND --help gives a command's options, with examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command, summary in COMMANDS.items():
    app.command(short_help=summary, cls=StrictCommand)(command)  # type: ignore[type-var]

cache_app = typer.Typer(help="Look after a feature cache.", no_args_is_help=True)
for command in CACHE_COMMANDS:
    cache_app.command(cls=StrictCommand)(command)
app.add_typer(cache_app, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"erf-tfd {version('erf-tfd')}")
        raise typer.Exit


@app.callback()
def _take_general_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the options that come before a command. Their callbacks do the work."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a file name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Errors are reported here, in one line. A Prefect server still gets the whole log.
    warnings.filterwarnings("ignore", "Failed to create the Prefect home directory")
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    # Or torch's threads spin on the cores that the decoders, and they themselves, are waiting for.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app()
    except Exception as error:
        from erf_tfd.storage.paths import STORAGE_ERRORS

        if not isinstance(error, (ErfTfdError, *STORAGE_ERRORS)):
            raise
        print(f"erf-tfd: {error}", file=sys.stderr)
        sys.exit(EXIT_WRONG_CALL if isinstance(error, UsageError) else EXIT_ERROR)
