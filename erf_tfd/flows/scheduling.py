"""Score the same inputs again and again, through a Prefect deployment."""

import hashlib
from collections.abc import Sequence
from typing import Any

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import EntrypointType
from prefect.settings import get_current_settings
from pydantic import ValidationError

from erf_tfd.errors import UsageError, describe_invalid
from erf_tfd.flows.scoring import score
from erf_tfd.runtime.progress import console
from erf_tfd.storage.paths import locate, prepare_folder
from erf_tfd.tasks.server import require_server
from erf_tfd.tasks.worker import ModelChoice

ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


def schedule(
    inputs: Sequence[str], out: str, cron: str, timezone: str = "UTC", **options: Any
) -> None:
    """Serve `score` until stopped. It takes that flow's options, and writes no submission."""
    try:
        times = CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from error
    if not get_current_settings().api.url:
        raise UsageError(
            "a schedule needs a Prefect server: run `prefect server start`, and set "
            "PREFECT_API_URL=http://127.0.0.1:4200/api"
        )
    require_server()
    # A mistake should show now and not tonight, and a run may start in another folder.
    (choice := ModelChoice.of(options.pop("model", None), "cpu")).load()
    parameters = {"model": [*map(str, choice.locations)], "submission": "none"}
    parameters |= {"inputs": [str(locate(given)) for given in inputs]}
    parameters |= {"out": (folder := str(prepare_folder(out)))}
    for key, value in options.items():
        if value is not None:
            is_place = key == "cache" and value != "none"
            parameters[key] = str(locate(value)) if is_place else value
    # Named for its folder, so that two schedules which would write the same one are the same one.
    name = f"to-{hashlib.sha256(ascii(folder).encode()).hexdigest()[:8]}"
    console.print(f"Serving {score.name}/{name} at '{cron}' ({timezone}). Ctrl-C pauses it.")
    score.serve(
        name,
        schedules=[times],
        parameters=parameters,
        description="Scores new and changed videos.",
        global_limit=ONE_AT_A_TIME,
        print_starting_message=False,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
