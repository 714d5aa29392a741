"""Run the installed command, and measure it."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def start(*arguments: object) -> psutil.Popen:
    command = [Path(sys.executable).with_name("erf-tfd"), *map(str, arguments)]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of all its processes' memory in GB."""
    started, process, peak = time.perf_counter(), start(*arguments), 0
    while True:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with suppress(psutil.TimeoutExpired):
            if code := process.wait(0.25):
                raise SystemExit(f"erf-tfd {arguments[0]} exited with {code}")
            return time.perf_counter() - started, peak / 1e9
