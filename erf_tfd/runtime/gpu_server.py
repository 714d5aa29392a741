"""Let worker processes call functions in the one process that has the models on a GPU.

A call goes through a socket in a private folder, and its arrays through shared memory. Only this
process's own children know the key to it, so unpickling is safe.
"""

import mmap
import os
import pickle
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import AuthenticationError, current_process
from multiprocessing.connection import Client, Connection, Listener
from multiprocessing.reduction import recv_handle, send_handle
from threading import Event, Thread
from traceback import format_exc
from typing import Any, TypeVar

import numpy as np
from torch import nn

R = TypeVar("R")

SHARED_BYTES = 2**28
"""For each connection. Only what is used takes memory, and anything more takes the socket."""
ALIGNMENT = 64


@dataclass(frozen=True)
class _Held:
    """Stands for something in the server: a module, or a result that it has kept."""

    key: Hashable


class _Channel:
    def __init__(self, connection: Connection, memory_file: int) -> None:
        self._connection = connection
        self._memory = np.frombuffer(mmap.mmap(memory_file, SHARED_BYTES), np.uint8)
        os.close(memory_file)

    def send(self, message: Any) -> None:
        places: list[slice] = []

        def share(buffer: pickle.PickleBuffer) -> bool:
            content = np.frombuffer(buffer.raw(), np.uint8)
            start = -(-places[-1].stop // ALIGNMENT) * ALIGNMENT if places else 0
            if fits := start + len(content) <= SHARED_BYTES:
                places.append(slice(start, start + len(content)))
                self._memory[places[-1]] = content
            return not fits

        self._connection.send((pickle.dumps(message, 5, buffer_callback=share), places))

    def receive(self, copy: bool) -> Any:
        """Without `copy`, the message's arrays last only until the next message."""
        pickled, places = self._connection.recv()
        buffers = (self._memory[place].copy() if copy else self._memory[place] for place in places)
        return pickle.loads(pickled, buffers=buffers)


class GpuClient:
    """Has the same modules as the server, on the CPU, and sends each by its number."""

    def __init__(self, address: str, modules: Sequence[nn.Module]) -> None:
        self._address = address
        self._numbers = {id(module): number for number, module in enumerate(modules)}
        self._idle: list[_Channel] = []

    def call(self, function: Callable[..., R], *arguments: Any, keep: bool = False) -> R:
        """Call a function in the server. With `keep`, the result stays there as an argument.

        It lasts until a call without `keep`. No other thread here may call in the meantime.
        """
        sent = [_Held(self._numbers[id(x)]) if isinstance(x, nn.Module) else x for x in arguments]
        try:
            channel = self._idle.pop()
        except IndexError:
            channel = self._connect()
        channel.send((function, sent, keep))
        reply = channel.receive(copy=True)
        self._idle.append(channel)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _connect(self) -> _Channel:
        connection = Client(self._address, authkey=current_process().authkey)
        memory_file = os.memfd_create("erf-tfd")  # A container's /dev/shm is often 64 MB.
        os.ftruncate(memory_file, SHARED_BYTES)
        send_handle(connection, memory_file, None)
        return _Channel(connection, memory_file)


@contextmanager
def serve_gpu(modules: Sequence[nn.Module]) -> Iterator[str]:
    """Answer each connection in a thread of its own, and give the address. It needs Linux."""
    closing = Event()

    def accept() -> None:
        while not closing.is_set():
            with suppress(EOFError, ConnectionError, AuthenticationError):
                Thread(target=_answer, args=(listener.accept(), modules), daemon=True).start()

    with Listener(backlog=1024, authkey=current_process().authkey) as listener:
        (accepting := Thread(target=accept, daemon=True)).start()
        try:
            yield listener.address
        finally:
            closing.set()
            Client(listener.address).close()  # Nothing else wakes it.
            accepting.join()


def _answer(connection: Connection, modules: Sequence[nn.Module]) -> None:
    with connection, suppress(EOFError, ConnectionError):
        channel, kept = _Channel(connection, recv_handle(connection)), dict[Hashable, Any]()
        while True:
            channel.send(_call(channel.receive(copy=False), modules, kept))


def _call(
    request: tuple[Callable[..., Any], list[Any], bool],
    modules: Sequence[nn.Module],
    kept: dict[Hashable, Any],
) -> Any:
    def find(key: Hashable) -> Any:
        return modules[key] if isinstance(key, int) else kept[key]

    function, arguments, keep = request
    try:
        reply = function(*(find(x.key) if isinstance(x, _Held) else x for x in arguments))
    except Exception as error:
        error.add_note(format_exc())  # Pickling drops the traceback, whose frames hold tensors.
        reply, keep = error.with_traceback(None), False
    if not keep:
        kept.clear()
        return reply
    kept[key := f"result {len(kept)}"] = reply
    return _Held(key)
