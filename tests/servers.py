"""Real servers, on 127.0.0.1 and with their telemetry off."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from erf_tfd.storage.paths import STORAGE_ERRORS, locate
from tests.commands import command

KEY, SECRET = "testkey", "very/secret+words"
SERVICES = ("master", "volume", "filer", "s3")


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
    environment["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "0"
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


class SeaweedFS:
    def __init__(self, folder):
        identity = {"name": "test", "actions": ["Admin", "Read", "Write", "List"]}
        identity["credentials"] = [{"accessKey": KEY, "secretKey": SECRET}]
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{service}.port{grpc}" for service in SERVICES for grpc in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.url, self.folder, self.stack = (
            f"http://127.0.0.1:{ports['s3.port']}",
            folder,
            ExitStack(),
        )
        self.arguments = [
            *("weed", "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=32", "-master.electionTimeout=1s"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.stack.enter_context(running(self.arguments, cwd=self.folder, **quiet))


def use_s3_at(url, patch):
    patch.setenv("AWS_ENDPOINT_URL", url)
    patch.setenv("AWS_ACCESS_KEY_ID", KEY)
    patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@contextmanager
def s3_server(folder):
    server = SeaweedFS(folder)
    with server.stack, pytest.MonkeyPatch.context() as patch:
        use_s3_at(server.url, patch)
        patch.setenv("AWS_MAX_ATTEMPTS", "10")  # On a busy machine, a restart takes minutes.
        server.start()

        def has_bucket():
            with suppress(*STORAGE_ERRORS):
                locate("s3://bucket").fs.makedirs("bucket", exist_ok=True)
                return locate("s3://bucket/ready").write_bytes(b"yes")

        wait_for(has_bucket)
        # After its first write the server warms up for 15 s, and fails writes that come together.
        # A lone one is held back until that is over.
        wait_for(has_bucket)
        yield server
        locate("s3://bucket").fs.clear_instance_cache()
