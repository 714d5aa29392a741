"""Low-rank updates to a speech model's layers, as in LoRA (Hu et al., 2021)."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from erf_tfd.model.encoders.encoder import digest


class LowRankUpdates(nn.Module):
    """An update for each matrix of the attention and feed-forward blocks. They start at zero."""

    def __init__(self, config: dict[str, Any], n_layers: int, rank: int) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        shapes = {f"attention.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
        shapes["feed_forward.intermediate_dense"] = width, inner
        shapes["feed_forward.output_dense"] = inner, width
        self._targets = [f"encoder.layers.{n}.{name}" for n in range(n_layers) for name in shapes]
        self.matrices = nn.ModuleList(
            _Update(*shape, rank) for _ in range(n_layers) for shape in shapes.values()
        )
        self.requires_grad_(False).register_load_state_dict_post_hook(_note_digest)
        self.digest = ""
        """Of the weights that were last loaded. It is empty while they change nothing."""

    @torch.no_grad()
    def add_to(self, model: nn.Module) -> None:
        """Merge the updates into a model's weights, after which they cost nothing."""
        for layer, update in self._pairs(model.to(next(self.parameters()).device)):
            layer.weight.copy_(update(layer.weight))

    def attach_to(self, model: nn.Module) -> None:
        """Make a model compute its weights from the updates, so that they get gradients."""
        for layer, update in self._pairs(model):
            register_parametrization(layer, "weight", update)

    def _pairs(self, model: nn.Module) -> Iterator[tuple[Any, nn.Module]]:
        return zip(map(model.get_submodule, self._targets), self.matrices, strict=True)


def _note_digest(updates: LowRankUpdates, _: object) -> None:
    updates.digest = digest("", updates.state_dict())


class _Update(nn.Module):
    def __init__(self, n_in: int, n_out: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(nn.Linear(n_in, rank).weight.detach())
        self.up = nn.Parameter(torch.zeros(n_out, rank))

    def forward(self, weight: Tensor) -> Tensor:
        with torch.autocast(weight.device.type, enabled=False):  # bf16 would round them away.
            return torch.addmm(weight, self.up, self.down)
