"""The same speaker through Kyutai's Mimi, a codec of the kind that speech editors speak through."""

from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.signal import resample

from erf_tfd.forge.filters import equalise, rotate_phase
from erf_tfd.forge.footage import as_tensor
from erf_tfd.forge.neural_device import neural_device
from erf_tfd.storage.hub import download

REPOSITORY, REVISION = "kyutai/mimi", "89091b3e466eb6a9d11e537bf26b144f194978f7"
OWN_PHASE_SHARE = 0.5
"""A codec keeps the waveform's shape. A vocoder, which is given only a spectrum, makes one up."""
KEPT_BASS_SHARE = 0.4
"""Of the others. The best codecs get the lower harmonics exactly right."""
BLOCK_SAMPLES = 6 * 1920
"""A whole number of the codec's frames. Few lengths mean few plans for cuDNN to make."""


def neural_codec(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # The codec's own rate is 1.5 times ours. At others its artefacts fall on other frequencies.
    given = resample(samples, round(len(samples) * rng.uniform(1.1, 1.6)))
    scale = rng.uniform(0.04, 0.12) / (given.std() + 1e-9)
    wave = as_tensor(np.pad(given * scale, (0, -len(given) % BLOCK_SAMPLES)))[None, None]
    wave = wave.to(neural_device())
    with torch.inference_mode():
        rebuilt = _mimi()(wave, num_quantizers=int(rng.choice([6, 8, 12, 16, 24, 32]))).audio_values
    fake = resample(rebuilt[0, 0, : len(given)].numpy(force=True), len(samples)) / scale
    if rng.random() < OWN_PHASE_SHARE:
        return np.roll(rotate_phase(fake, rng), rng.integers(-60, 61))
    if rng.random() < KEPT_BASS_SHARE:
        corner = rng.uniform(300, 2000)
        return fake + equalise(samples - fake, np.array([0, -40]), [corner, 2 * corner])
    return fake


@cache
def _mimi() -> Any:
    from transformers import MimiModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    download(REPOSITORY, "config.json", REVISION)
    folder = download(REPOSITORY, "model.safetensors", REVISION).parent
    model: Any = MimiModel.from_pretrained(folder, dtype=torch.float32)
    return model.to(neural_device())
