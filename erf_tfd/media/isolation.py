"""Run decoding in processes that can be killed. A hang or a crash in FFmpeg then costs one file.

A process answers each request with the next item of a generator. It ends when its input does,
so none outlives its parent.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import IO, Any, TypeVar

from erf_tfd.errors import DecoderProcessError, ErfTfdError, Stopped, decode_error
from erf_tfd.media.blocks import Block, Stream, windows

if sys.platform == "linux":
    import fcntl

T = TypeVar("T")

STALL_SECONDS = 300.0
"""With nothing decoded. A stream that ends early may still have gigabytes of another to pass."""
FRAMES_PER_MESSAGE = 25
PIPE_BYTES = 2**20
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Or glibc gives each message's memory back, and touching new pages costs as much as decoding.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}

_idle: list["_Process"] = []


def decode_in_subprocess(stream: Stream, stop: Event | None = None) -> Iterator[Block]:
    """Yield the stream's blocks, and then set what reading it has found, such as its length."""
    for item in iterate_in_subprocess(_messages, stream, stop=stop):
        if isinstance(item, Block):
            yield item
        else:
            vars(stream).update(item)


def call_in_subprocess(function: Callable[..., T], *arguments: Any) -> T:
    [result] = iterate_in_subprocess(_once, function, *arguments)
    return result


def iterate_in_subprocess(
    generator: Callable[..., Iterator[T]], *arguments: Any, stop: Event | None = None
) -> Iterator[T]:
    process = _take()
    try:
        process.send((generator, arguments))
        while not isinstance(reply := process.receive(stop), Exception):
            process.send(None)  # It decodes the next item while this one is used.
            try:
                yield reply
            except GeneratorExit:
                with suppress(DecoderProcessError, Stopped):
                    process.receive(stop)
                    reply = StopIteration()
                    break
                raise
    except BaseException:
        process.kill()
        raise
    _idle.append(process)
    if not isinstance(reply, StopIteration):
        raise reply


def start_spare(*modules: str) -> None:
    """Start a process that imports these modules, so that the first file need not wait for it."""
    if not _idle:
        _idle.append(_Process(*modules))


def _messages(stream: Stream) -> Iterator[Block | dict[str, Any]]:
    started = time.process_time()
    yield from (block for block, _ in windows(stream, FRAMES_PER_MESSAGE, 0))
    stream.cost_seconds = time.process_time() - started
    yield {name: value for name, value in vars(stream).items() if not name.startswith("_")}


def _once(function: Callable[..., T], *arguments: Any) -> Iterator[T]:
    yield function(*arguments)


def _take() -> "_Process":
    with suppress(IndexError):
        while not (process := _idle.pop()).is_usable():
            process.kill()
        return process
    return _Process()


def _aws_settings() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith("AWS_")}


class _Process:
    def __init__(self, *modules: str) -> None:
        imports = ", ".join([f"{__name__} as decoder", *modules])
        self._aws_settings = _aws_settings()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {imports}; decoder.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent to handle.
        )
        if sys.platform == "linux" and self._process.stdout:
            with suppress(PermissionError):  # A user has only so much room for pipes.
                fcntl.fcntl(self._process.stdout, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._replies = _listen(self._process.stdout, lambda replies: replies.put(EOFError))

    def is_usable(self) -> bool:
        """Tell whether it is alive, and was started with today's AWS settings."""
        return self._process.poll() is None and self._aws_settings == _aws_settings()

    def send(self, request: Any) -> None:
        with suppress(BrokenPipeError):  # `receive` will tell.
            _write(request, self._process.stdin)

    def receive(self, stop: Event | None) -> Any:
        # Counted in short waits, so that a suspended machine is not taken for a hang.
        for _ in range(round(STALL_SECONDS / 0.2)):
            if stop and stop.is_set():
                raise Stopped
            with suppress(Empty):
                if (reply := self._replies.get(timeout=0.2)) is EOFError:
                    if (status := self._process.wait()) == 1:  # Python's own, and no file's fault.
                        raise ErfTfdError("a decoding process cannot start: its error is above")
                    raise DecoderProcessError(f"the decoder crashed with status {status}")
                return reply
        raise DecoderProcessError(f"the decoder hung for {STALL_SECONDS:g} s")

    def kill(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.stdin.close()  # type: ignore[union-attr]


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that a library prints may get among the replies.
    requests = _listen(sys.stdin.buffer, lambda _: os._exit(0))
    items: Iterator[Any] = iter(())
    with suppress(BrokenPipeError):
        while True:
            try:
                if request := requests.get():
                    items = request[0](*request[1])
                reply = next(items)
            except (StopIteration, ErfTfdError) as end:
                reply = end
            except Exception as error:
                reply = decode_error(error)
            _write(reply, replies)
    os._exit(0)


def _listen(pipe: IO[bytes] | None, at_end: Callable[[SimpleQueue], None]) -> SimpleQueue:
    """Queue a pipe's messages. It joins two processes of our own, so unpickling is safe."""
    assert pipe
    messages: SimpleQueue = SimpleQueue()

    def read() -> None:
        try:
            with pipe, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    messages.put(pickle.load(pipe))
        finally:
            at_end(messages)

    Thread(target=read, daemon=True).start()
    return messages


def _write(message: Any, pipe: IO[bytes] | None) -> None:
    assert pipe
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
