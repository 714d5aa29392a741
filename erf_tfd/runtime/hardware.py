"""What this machine can run, and how fast paths are chosen."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import joblib
import torch

from erf_tfd.errors import ErfTfdError, UsageError

DeviceChoice = Literal["auto", "cpu", "cuda"]


def count_cores() -> int:
    """The cores that this process may use, which a container can hold below the machine's."""
    return joblib.cpu_count()


@contextmanager
def share_cores(n_shards: int, workers: int | None = None) -> Iterator[int]:
    """Give the number of worker threads to use, and divide torch's threads among them."""
    n_threads = torch.get_num_threads()
    n_workers = max(1, min(workers or count_cores(), n_shards))
    torch.set_num_threads(max(1, min(n_threads, count_cores() // n_workers)))
    try:
        yield n_workers
    finally:
        torch.set_num_threads(n_threads)


@contextmanager
def gpu_memory_errors() -> Iterator[None]:
    """Explain a lack of GPU memory that no smaller batch can cure."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ErfTfdError("the GPU lacks the memory for one window: use --device cpu") from error


def choose_device(choice: DeviceChoice) -> torch.device:
    if choice == "cuda" and not torch.cuda.is_available():
        raise UsageError("the device is cuda, but torch finds no GPU: choose cpu or auto")
    return torch.device("cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether bf16 is in hardware. Emulated, it is over twenty times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu.get_capabilities().get("avx512_bf16", False)


def fast_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """Compute in bf16 where the hardware has it.

    Without the cache of cast weights, which all threads share and any of them empties on leaving.
    A cached weight's gradients are summed in bf16, so the rounding would depend on threads' timing.
    """
    enabled = wanted and has_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)
