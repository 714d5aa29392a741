"""What a run shows on the Prefect server."""

import re
from collections.abc import Sequence

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from erf_tfd.outputs.summary import Counts
from erf_tfd.outputs.tables import Outcome, most_suspicious

MOST_ROWS = 1000
MOST_FAILURES = 50


def publish_artifacts(outcomes: Sequence[Outcome]) -> None:
    """Publish the counts and the newly flagged videos: new since the last run that got this far."""
    new, counts = [outcome for outcome in outcomes if outcome.is_new], Counts.of(outcomes)
    flagged = [outcome for outcome in new if outcome.result.verdict == "fake"]
    failed = [outcome for outcome in new if outcome.error]
    n_fake = sum(outcome.result.verdict == "fake" for outcome in outcomes if not outcome.removed)
    lines = [
        "| | all | new |\n|---|---|---|",
        f"| videos | {counts.videos} | {len(new)} |",
        f"| flagged | {n_fake} | {len(flagged)} |",
        f"| failed | {counts.failed} | {len(failed)} |",
        f"| removed | {counts.removed} | |\n",
        *(f"- {_escape_markdown(f'{o.video.name}: {o.error}')}" for o in failed[:MOST_FAILURES]),
    ]
    create_markdown_artifact("\n".join(lines), key="erf-tfd-summary")
    rows = [
        {
            "video": _escape_markdown(outcome.video.name),
            "fake_probability": round(outcome.result.fake_probability or 0, 4),
            "n_segments": len(outcome.result.segments),
        }
        for outcome in most_suspicious(flagged, MOST_ROWS)
    ]
    create_table_artifact(rows, key="erf-tfd-newly-flagged")


def _escape_markdown(text: str) -> str:
    """Escape text, which Prefect's pages would read as Markdown."""
    return re.sub(r"([\\`*\[\]<>|~&]|\b_|_\b)", r"\\\1", " ".join(text.splitlines()))
