"""A face through Stable Diffusion's autoencoder, which current lip-sync systems draw with."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.forge.footage import SIZE, as_tensor
from erf_tfd.forge.neural_device import neural_device
from erf_tfd.media.faces import Box
from erf_tfd.storage.hub import download

REPOSITORY, REVISION = "stabilityai/sd-vae-ft-mse", "31f26fdeee1355a5c34592e401dd41e45d25a493"
DRAWN_SIZES = (96, 128, 128, 160, 192, 256)
"""From Wav2Lip's to LatentSync's. At the smallest, one face takes a core over a second."""
N_FRAMES_AT_ONCE = 8


def is_fast() -> bool:
    """Tell whether there is a GPU, without which only one frame of a forgery can be redrawn."""
    return neural_device().type == "cuda"


def redraw_face(frames: Tensor, face: Box, rng: np.random.Generator) -> Tensor:
    """Encode and decode the face in frames [frames, 3, 224, 224], and leave the rest."""
    half = face.side * rng.uniform(0.55, 0.9)
    rows, columns = (
        slice(max(0, round(centre - half)), min(SIZE, round(centre + half)))
        for centre in (face.y + 0.1 * face.side, face.x)
    )
    crop, redrawn = frames[..., rows, columns].contiguous().to(neural_device()), frames.clone()
    size = int(rng.choice(DRAWN_SIZES)) if is_fast() else DRAWN_SIZES[0]
    small = F.interpolate(crop, size, mode="bicubic", antialias=True) / 127.5 - 1
    # A model that predicts the latents gets them a little wrong: too smooth, or noisy.
    blur, noise = rng.uniform(0, 0.35) * (rng.random() < 0.4), max(0, rng.uniform(-0.1, 0.15))
    drawn = torch.cat([_redraw(some, blur, noise, rng) for some in small.split(N_FRAMES_AT_ONCE)])
    redrawn[..., rows, columns] = F.interpolate(
        (drawn + 1) * 127.5, crop.shape[2:], mode="bicubic", antialias=True
    ).cpu()
    return redrawn


@torch.no_grad()
def _redraw(faces: Tensor, blur: float, noise: float, rng: np.random.Generator) -> Tensor:
    model, n_faces = _autoencoder(), len(faces)
    if is_fast():  # cuDNN plans anew for each shape.
        faces = F.pad(faces, (0, 0, 0, 0, 0, 0, 0, N_FRAMES_AT_ONCE - n_faces))
    latents = model.encode(faces.to(model.dtype)).latent_dist.mode().float()
    latents = latents.lerp(F.avg_pool2d(latents, 3, 1, 1, count_include_pad=False), blur)
    latents += noise * latents.std() * as_tensor(rng.normal(size=latents.shape)).to(latents.device)
    return model.decode(latents.to(model.dtype)).sample[:n_faces].float()


@cache
def _autoencoder() -> Any:
    from diffusers import AutoencoderKL

    download(REPOSITORY, "config.json", REVISION)
    folder = download(REPOSITORY, "diffusion_pytorch_model.safetensors", REVISION).parent
    model = AutoencoderKL.from_pretrained(folder, low_cpu_mem_usage=False)
    model = model.half() if is_fast() else model
    return model.to(neural_device(), memory_format=torch.channels_last)
