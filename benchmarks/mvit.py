"""Our MViT blocks against torchvision's, which the tests also take as their oracle.

python benchmarks/mvit.py
"""

import time
from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torchvision.models.video.mvit import MSBlockConfig, MultiscaleBlock

from erf_tfd.model.encoders.mvit import block_shapes
from erf_tfd.model.encoders.mvit_block import MViTBlock
from erf_tfd.settings.schema import load_preset

NAMES = {
    "norm.": "norm1.",
    "qkv.": "attn.qkv.",
    "merge.": "attn.project.0.",
    "resize.": "project.",
    "mlp.0.": "norm2.",
    "mlp.1.": "mlp.0.",
    "mlp.3.": "mlp.3.",
    "positions.down": "attn.rel_pos_h",
    "positions.across": "attn.rel_pos_w",
    "positions.time": "attn.rel_pos_t",
    **{f"{x}.weight": f"attn.pool_{x[0]}.pool.weight" for x in ("query", "key", "value")},
    **{f"{x}.norm.": f"attn.pool_{x[0]}.norm_act.0." for x in ("query", "key", "value")},
}


def torchvision_block(ours: MViTBlock, n_frames: int) -> MultiscaleBlock:
    shape, kernel = ours.shape, [3, 3, 3]
    strides = ([1, stride, stride] for stride in (shape.query_stride, shape.key_stride))
    theirs = MultiscaleBlock(
        [n_frames, shape.side, shape.side],
        MSBlockConfig(shape.n_heads, shape.n_in, shape.n_out, kernel, kernel, *strides),
        residual_pool=True,
        residual_with_cls_embed=False,
        rel_pos_embed=True,
        proj_after_attn=True,
        norm_layer=partial(nn.LayerNorm, eps=1e-6),
    )
    state = {}
    for name, tensor in ours.state_dict().items():
        prefix = next(prefix for prefix in NAMES if name.startswith(prefix))
        state[NAMES[prefix] + name.removeprefix(prefix)] = tensor
    centre = len(ours.positions.time) // 2
    state["attn.rel_pos_t"] = state["attn.rel_pos_t"][centre - n_frames + 1 : centre + n_frames]
    theirs.load_state_dict(state)
    return theirs.eval()


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


@torch.inference_mode()
def main() -> None:
    torch.set_num_threads(1)
    settings = load_preset("paper").visual
    shapes = block_shapes(settings)
    for n_frames in (215, settings.window_frames):
        ours = theirs = 0.0
        for shape in dict.fromkeys(shapes):
            block = MViTBlock(shape, settings.window_frames, 0).eval()
            tokens = torch.randn(1, 1 + n_frames * shape.side**2, shape.n_in)
            grid = (n_frames, shape.side, shape.side)
            rival = partial(torchvision_block(block, n_frames), tokens, grid)
            ours += shapes.count(shape) * seconds(partial(block, tokens))
            theirs += shapes.count(shape) * seconds(rival)
        print(f"{n_frames} frames: {ours:.2f} core-seconds, torchvision's {theirs:.2f}", end="")
        print(f", {theirs / ours:.2f} times as long")


if __name__ == "__main__":
    main()
