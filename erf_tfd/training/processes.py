"""Training in several processes, which torchrun starts. Alone, each of these does nothing much."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from erf_tfd.errors import UsageError
from erf_tfd.runtime.hardware import count_cores
from erf_tfd.runtime.progress import console
from erf_tfd.settings.schema import TrainingSettings

T = TypeVar("T")

PATIENCE = timedelta(days=1)
"""One process may finish its share of a large extraction hours before another."""
MOST_LOADERS = 8


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    if not distributed.is_torchelastic_launched():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    console.quiet = rank() > 0
    yield
    # Not after an error: it could wait for the others, whom torchrun stops once this one exits.
    distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def n_processes() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def check_batch_sizes(settings: TrainingSettings) -> None:
    staged = ["encoder_batch_size"] * any(settings.encoder_epochs.values())
    for name in ("batch_size", *staged):
        if getattr(settings, name) < n_processes():
            raise UsageError(
                f"training.{name} is over all processes: make it {n_processes()} or more"
            )


def own_share() -> slice:
    return slice(rank(), None, n_processes())


def n_loaders() -> int:
    """How many threads this process may read clips with."""
    return min(MOST_LOADERS, max(1, count_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def gather(own: list[T]) -> list[T]:
    """Every process's items. It returns only once all have come this far."""
    if not distributed.is_initialized():
        return own
    lists: list[Any] = [None] * n_processes()
    distributed.all_gather_object(lists, own)
    return [item for items in lists for item in items]


def sharing_gradients(module: nn.Module) -> nn.Module:
    if not distributed.is_initialized():
        return module
    # A batch without one modality leaves that branch unused.
    return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


def broadcast_from_first(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors if distributed.is_initialized() else ():
        distributed.broadcast(tensor, 0)
