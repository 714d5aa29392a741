"""Put the page together."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from itertools import islice

from jinja2 import Environment, StrictUndefined
from upath import UPath

from erf_tfd.outputs.summary import RunRecord
from erf_tfd.outputs.tables import Outcome, most_suspicious
from erf_tfd.report import data, timeline
from erf_tfd.storage.paths import printable

SCRIPTS = (
    *("common", "charts", "timeline", "files", "player", "marks", "labels"),
    *("detail", "table", "keys", "main"),
)
N_LISTED = 20
"""Of the failures, of the skipped files, and of the videos for a reader that runs no scripts."""


def render(
    out: UPath,
    outcomes: Sequence[Outcome],
    run: RunRecord,
    submitted: Iterable[str],
    skipped: Mapping[UPath, str],
) -> bytes:
    """Render `report.html`. `submitted` has the submission's names, if any."""
    style, script = _asset("style.css"), "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"printable": printable, "digest": _digest, "count": "{:,}".format}
    page = environment.from_string(_asset("page.html")).render(
        run=run,
        written_at=datetime.now(UTC),
        verdicts=Counter("failed" if o.error else o.result.verdict for o in outcomes),
        seconds=sum(outcome.result.duration_seconds or 0 for outcome in outcomes),
        suspects=most_suspicious(outcomes, N_LISTED),
        failures=list(islice((outcome for outcome in outcomes if outcome.error), N_LISTED)),
        skipped=list(islice(skipped.items(), N_LISTED)),
        style=style,
        script=script,
        constants={
            "threshold": run.threshold,
            "folderLink": data.link(out),
            "videosPerBlock": data.VIDEOS_PER_BLOCK,
            "lowestCode": timeline.LOWEST,
            "nLevels": timeline.N_LEVELS,
        },
        table=data.table(outcomes),
        details=data.details(outcomes),
        evaluation_tag=evaluation_tag(submitted),
    )
    return page.encode()


def evaluation_tag(submitted: Iterable[str]) -> str:
    """Make the tag of the block that `evaluate` fills, tied to one list of videos in one order."""
    return f'<script type="text/plain" id="evaluation" data-of="{_digest(ascii([*submitted]))}">'


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
