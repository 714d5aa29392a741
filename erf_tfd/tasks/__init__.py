"""Thin Prefect tasks: one for each stage, and one that takes a shard through them."""

import os

# Prefect reads these when it is imported, which for erf-tfd's own runs is after this line.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
