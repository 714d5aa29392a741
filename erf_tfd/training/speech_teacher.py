"""Read wav2vec2's first layers into a `SpeechNetwork`, and prune a small copy from them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

import torch
from scipy.linalg.lapack import dpstrf
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.errors import UsageError
from erf_tfd.model.encoders.speech_backbone import SpeechBackbone
from erf_tfd.model.encoders.speech_network import HEAD_WIDTH, SpeechNetwork
from erf_tfd.settings.schema import SpeechBackboneSettings

RIDGE = 1e-2
"""Of the inputs' mean variance. It draws a refitted layer towards the teacher's weights."""


def load_teacher(settings: SpeechBackboneSettings) -> SpeechNetwork:
    assert settings.student
    model = SpeechBackbone(settings).load_unchanged()
    config, (first, *others) = model.config, model.feature_extractor.conv_layers
    kind = config.model_type, config.feat_extract_norm, config.hidden_size, config.conv_bias
    if kind != ("wav2vec2", "group", settings.student.width, False):
        raise UsageError(f"{settings.repository} is no wav2vec2-base as wide as its student")
    sizes = {
        "conv_widths": tuple(config.conv_dim),
        "n_heads": config.num_attention_heads,
        "mlp_width": config.intermediate_size,
        "n_position_taps": config.num_conv_pos_embeddings,
    }
    teacher = SpeechNetwork(settings.student.model_copy(update=sizes), settings.n_layers)
    state = {"filters.weight": first.conv.weight[:, 0], "filters.gain": first.layer_norm.weight}
    state["filters.bias"] = first.layer_norm.bias
    for index, layer in enumerate(others):
        state[f"convolutions.{index}.weight"] = layer.conv.weight.mT.flatten(1)
        state[f"convolutions.{index}.bias"] = torch.zeros(len(layer.conv.weight))
    same = {
        "project.0": [model.feature_projection.layer_norm],
        "project.1": [model.feature_projection.projection],
        "positions": [model.encoder.pos_conv_embed.conv],
        "norm": [model.encoder.layer_norm],
    }
    for index, layer in enumerate(model.encoder.layers):
        attention, mlp = layer.attention, layer.feed_forward
        same |= {
            f"layers.{index}.attend": [attention.q_proj, attention.k_proj, attention.v_proj],
            f"layers.{index}.merge": [attention.out_proj],
            f"layers.{index}.attended_norm": [layer.layer_norm],
            f"layers.{index}.widen": [mlp.intermediate_dense],
            f"layers.{index}.narrow": [mlp.output_dense],
            f"layers.{index}.norm": [layer.final_layer_norm],
        }
    for name, modules in same.items():
        for part in ("weight", "bias"):
            state[f"{name}.{part}"] = torch.cat([getattr(module, part) for module in modules])
    teacher.load_state_dict(state)
    return teacher


@torch.no_grad()
def prune(teacher: SpeechNetwork, student: SpeechNetwork, samples: Tensor, mask: Tensor) -> None:
    """Give the student the teacher's most telling channels and heads.

    Each layer is then refitted by least squares, to make up for the inputs that it lost.
    """
    theirs, own = dict(teacher.named_modules()), dict(student.named_modules())
    rows, columns, inputs, outputs = {}, {}, {}, {}

    def record(name: str, layer: nn.Linear, given: Tensor, found: Tensor) -> None:
        inputs[name], outputs[name] = given, found

    def refit(name: str, layer: nn.Linear, given: Tensor, found: Tensor) -> None:
        _refit(layer, given, outputs[name][:, rows.get(name, slice(None))] - found)
        found.copy_(F.linear(given, layer.weight, layer.bias))

    _visit_layers(teacher, samples, mask, record)
    for giver, taker, given, taken in _choose(teacher, student, inputs):
        rows[giver], columns[taker] = given, taken
    for name, module in own.items():
        for part, value in module.named_parameters(recurse=False):
            full = getattr(theirs[name], part)[rows.get(name, slice(None))]
            if full.ndim == 2:
                full = full[:, columns.get(name, slice(None))]
            elif full.ndim == 3:  # The middle taps.
                full = full.narrow(2, full.shape[2] // 2 - value.shape[2] // 2, value.shape[2])
            value.copy_(full)
    _visit_layers(student, samples, mask, refit)


def _choose(
    teacher: SpeechNetwork, student: SpeechNetwork, inputs: dict[str, Tensor]
) -> Iterator[tuple[str, str, Tensor, Tensor]]:
    """Yield each narrowed layer and the next, with the outputs and the inputs that they keep."""

    def weighted_inputs(name: str) -> Tensor:
        centred = inputs[name] - inputs[name].mean(dim=0)
        return centred.mul_(teacher.get_parameter(f"{name}.weight").norm(dim=0))

    names = ["filters", *(f"convolutions.{index}" for index in range(len(teacher.convolutions)))]
    for giver, taker in pairwise(names):
        n_all, n_kept = (len(x.get_parameter(f"{giver}.bias")) for x in (teacher, student))
        kept = _least_redundant(weighted_inputs(taker)[:, :n_all], n_kept)
        yield giver, taker, kept, _repeated(kept, n_all, inputs[taker].shape[1])
    for index in range(len(teacher.layers)):
        attend, merge, widen, narrow = (
            f"layers.{index}.{name}" for name in ("attend", "merge", "widen", "narrow")
        )
        n_heads = student.get_parameter(f"{merge}.weight").shape[1] // HEAD_WIDTH
        energies = weighted_inputs(merge).square().mean(dim=0).view(-1, HEAD_WIDTH)
        heads = energies.sum(dim=1).topk(n_heads).indices
        kept = torch.arange(energies.numel()).view(-1, HEAD_WIDTH)[heads.cpu()].flatten()
        yield attend, merge, _repeated(kept, energies.numel(), 3 * energies.numel()), kept
        n_kept = len(student.get_parameter(f"{widen}.bias"))
        kept = _least_redundant(weighted_inputs(narrow), n_kept)
        yield widen, narrow, kept, kept


def _least_redundant(values: Tensor, n_kept: int) -> Tensor:
    """Choose columns one by one, each the worst explained by those before (pivoted Cholesky)."""
    pivots = dpstrf((values.T @ values).double().numpy(force=True))[1]
    return torch.from_numpy(pivots[:n_kept]).long() - 1


def _repeated(indices: Tensor, period: int, total: int) -> Tensor:
    return (torch.arange(0, total, period)[:, None] + indices).flatten()


def _visit_layers(
    network: SpeechNetwork,
    samples: Tensor,
    mask: Tensor,
    visit: Callable[[str, nn.Linear, Tensor, Tensor], None],
) -> None:
    """Run a network, and show each linear layer's input and output as [all steps, channels]."""

    def hook(name: str, layer: nn.Linear, given: tuple[Tensor], found: Tensor) -> None:
        visit(name, layer, given[0].flatten(0, 1), found.flatten(0, 1))

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_hook(partial(hook, name)))
        network(samples, mask)


def _refit(layer: nn.Linear, inputs: Tensor, errors: Tensor) -> None:
    centred = inputs - (mean := inputs.mean(dim=0))
    gram = (centred.T @ centred).double()
    gram.diagonal().add_(RIDGE * gram.diagonal().mean())
    change = torch.linalg.solve(gram, (centred.T @ errors).double()).T.float()
    layer.weight += change
    layer.bias += errors.mean(dim=0) - change @ mean
