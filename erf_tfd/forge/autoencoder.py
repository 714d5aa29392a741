"""A face through Stable Diffusion's autoencoder, which current lip-sync systems draw with."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.forge.footage import SIZE
from erf_tfd.media.faces import Box
from erf_tfd.storage.hub import download

REPOSITORY, REVISION = "stabilityai/sd-vae-ft-mse", "31f26fdeee1355a5c34592e401dd41e45d25a493"
DRAWN_SIZE = 96
"""Wav2Lip's. Even so, one face takes a core over a second."""


def redraw_face(frame: Tensor, face: Box) -> Tensor:
    """Encode and decode one frame [1, 3, 224, 224]."""
    rows, columns = (
        slice(max(0, round(centre - face.side / 2)), min(SIZE, round(centre + face.side / 2)))
        for centre in (face.y + 0.1 * face.side, face.x)
    )
    crop, redrawn = frame[..., rows, columns], frame.clone()
    small = F.interpolate(crop, DRAWN_SIZE, mode="bicubic", antialias=True)
    with torch.no_grad():
        drawn = _autoencoder()(small / 127.5 - 1).sample
    redrawn[..., rows, columns] = F.interpolate((drawn + 1) * 127.5, crop.shape[2:], mode="bicubic")
    return redrawn


@cache
def _autoencoder() -> Any:
    from diffusers import AutoencoderKL

    download(REPOSITORY, "config.json", REVISION)
    folder = download(REPOSITORY, "diffusion_pytorch_model.safetensors", REVISION).parent
    model = AutoencoderKL.from_pretrained(folder, low_cpu_mem_usage=False)
    return model.to(memory_format=torch.channels_last)
