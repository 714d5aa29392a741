"""Serve Prefect's API on a free port, print the port, and stop when standard input ends.

It touches no database until a first byte of input shows that it is wanted.
It ends when the parent does, even if that is killed. Prefect's own temporary server would live on.
"""

import gc
import os
import socket
import sys
import time
import warnings
from threading import Event, Thread
from typing import Any

import uvicorn

GRACE_SECONDS = 5

_wanted = Event()


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()
        gc.enable()
        if self.started:
            os.write(1, b"%d\n" % self.servers[0].sockets[0].getsockname()[1])
            os.dup2(2, 1)  # Nobody reads the pipe any further.

    def stop_with_parent(self) -> None:
        while os.read(0, 1):
            _wanted.set()
        self.should_exit = True
        time.sleep(GRACE_SECONDS if self.started else 0)
        os._exit(0)


def _create_app() -> Any:
    from prefect.server.api.server import create_app

    _wanted.wait()
    return create_app(ephemeral=True, final=True)


if __name__ == "__main__":
    sys.stdout = sys.stderr
    gc.disable()  # Imports make millions of objects, and no garbage.
    warnings.filterwarnings("ignore", "Failed to create the Prefect home directory")
    server = _Server(uvicorn.Config(_create_app, "127.0.0.1", 0, factory=True, log_level="error"))
    Thread(target=server.stop_with_parent, daemon=True).start()
    server.run()
