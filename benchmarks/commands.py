"""Run the installed command, and measure it."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import psutil


def start(*arguments: object, errors: IO | int = subprocess.DEVNULL) -> psutil.Popen:
    command = [Path(sys.executable).with_name("erf-tfd"), *map(str, arguments)]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)


class Usage(NamedTuple):
    seconds: float
    core_seconds: float
    """Of all its processes. It changes far less than `seconds` when other jobs share the cores."""
    gigabytes: float
    """The peak of all its processes' memory."""


def usage(*arguments: object) -> Usage:
    errors, started = tempfile.TemporaryFile("w+"), time.perf_counter()  # noqa: SIM115
    process, peak, used = start(*arguments, errors=errors), 0, {}
    while True:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            used |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        with suppress(psutil.TimeoutExpired):
            if code := process.wait(0.25):
                errors.seek(0)
                raise SystemExit(f"{errors.read()}erf-tfd {arguments[0]} exited with {code}")
            return Usage(time.perf_counter() - started, sum(used.values()), peak / 1e9)


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of all its processes' memory in GB."""
    seconds, _, gigabytes = usage(*arguments)
    return seconds, gigabytes
