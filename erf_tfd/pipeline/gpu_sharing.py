"""Share one process's models on a GPU with worker processes, which then never touch the GPU."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from torch import nn

from erf_tfd.model.checkpoint import Model
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.runtime.gpu_server import GpuClient, serve_gpu


def share_models(models: Sequence[Model]) -> AbstractContextManager[str]:
    """Serve the models, and give the address for `use_shared_models`."""
    return serve_gpu(_modules(models))


def use_shared_models(models: Sequence[Model], address: str) -> None:
    """Make these copies on the CPU leave all their computing to the models at the address."""
    client = GpuClient(address, modules := _modules(models))
    for module in modules:
        if isinstance(module, Encoder):
            module.remote = client


def _modules(models: Sequence[Model]) -> list[nn.Module]:
    return [module for model in models for module in model.modules()]
