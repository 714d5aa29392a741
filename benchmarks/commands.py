"""Run the installed command, and measure it."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


def start(*arguments: object) -> psutil.Popen:
    command = [Path(sys.executable).with_name("erf-tfd"), *map(str, arguments)]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


class Usage(NamedTuple):
    seconds: float
    core_seconds: float
    """Of all its processes. It changes far less than `seconds` when other jobs share the cores."""
    gigabytes: float
    """The peak of all its processes' memory."""


def usage(*arguments: object) -> Usage:
    started, process, peak, used = time.perf_counter(), start(*arguments), 0, {}
    while True:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            used |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        with suppress(psutil.TimeoutExpired):
            if code := process.wait(0.25):
                raise SystemExit(f"erf-tfd {arguments[0]} exited with {code}")
            return Usage(time.perf_counter() - started, sum(used.values()), peak / 1e9)


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of all its processes' memory in GB."""
    seconds, _, gigabytes = usage(*arguments)
    return seconds, gigabytes
