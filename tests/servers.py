"""Real servers, on 127.0.0.1 and with their telemetry off."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from tests.commands import command


def free_port():
    return free_ports(1)[0]


def free_ports(n_ports):
    with ExitStack() as held:
        probes = [
            held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(n_ports)
        ]
        return [probe.getsockname()[1] for probe in probes]


def wait_for(condition, seconds=180):
    for _ in range(10 * seconds):
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.1)
    pytest.fail("it never got there")


@contextmanager
def running(arguments, **options):
    """In a process group of its own, none of which is left afterwards."""
    with subprocess.Popen(arguments, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def prefect_server(home):
    port = free_port()
    start = ("server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui", "--analytics-off")
    environment = {"PREFECT_HOME": str(home), "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5"}
    with (
        running(
            command(*start, program="prefect"),
            stdout=subprocess.DEVNULL,
            env=os.environ | environment,
        ),
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}/api", trust_env=False, timeout=60
        ) as client,
    ):
        wait_for(lambda: client.get("/health").is_success)
        yield client
