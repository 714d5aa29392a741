"""The command line: arguments and exit codes. Each command imports only what it needs."""

import os
import sys

import typer

from erf_tfd.cli import cache, models, scoring
from erf_tfd.cli.steps import EXIT_ERROR, EXIT_WRONG_CALL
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
    app.command(short_help=summary)(command)  # type: ignore[type-var]

cache_app = typer.Typer(help="Look after a feature cache.", no_args_is_help=True)
cache_app.command()(cache.info)
cache_app.command()(cache.prune)
app.add_typer(cache_app, name="cache")


def main() -> None:
    # Errors are reported here, in one line. A Prefect server still gets the whole log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app()
    except Exception as error:
        from erf_tfd.storage import STORAGE_ERRORS

        if not isinstance(error, (ErfTfdError, *STORAGE_ERRORS)):
            raise
        print(f"erf-tfd: {error}", file=sys.stderr)
        sys.exit(EXIT_WRONG_CALL if isinstance(error, UsageError) else EXIT_ERROR)
