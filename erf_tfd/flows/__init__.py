"""The Prefect flows, to be deployed or called from a flow of your own."""

import erf_tfd.tasks  # noqa: F401  It turns telemetry off, and so comes before Prefect.
from erf_tfd.flows.calibration import calibrate
from erf_tfd.flows.extraction import extract
from erf_tfd.flows.scheduling import schedule
from erf_tfd.flows.scoring import score
from erf_tfd.flows.training import train

__all__ = ["calibrate", "extract", "schedule", "score", "train"]
