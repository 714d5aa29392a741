"""The same speaker through Kyutai's Mimi, a codec of the kind that speech editors speak through."""

from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.signal import resample

from erf_tfd.forge.filters import rotate_phase
from erf_tfd.storage.hub import download

REPOSITORY, REVISION = "kyutai/mimi", "89091b3e466eb6a9d11e537bf26b144f194978f7"
OWN_PHASE_SHARE = 0.5
"""A codec keeps the waveform's shape. A vocoder, which is given only a spectrum, makes one up."""


def neural_codec(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # The codec's own rate is 1.5 times ours. At others its artefacts fall on other frequencies.
    given = resample(samples, round(len(samples) * rng.uniform(1.1, 1.6)))
    scale = rng.uniform(0.04, 0.12) / (given.std() + 1e-9)
    wave = torch.from_numpy(given * scale).float()[None, None]
    with torch.inference_mode():
        rebuilt = _mimi()(wave, num_quantizers=int(rng.choice([6, 8, 12, 16, 24, 32]))).audio_values
    fake = resample(rebuilt[0, 0].numpy(), len(samples)) / scale
    if rng.random() < OWN_PHASE_SHARE:
        fake = np.roll(rotate_phase(fake, rng), rng.integers(-60, 61))
    return fake


@cache
def _mimi() -> Any:
    from transformers import MimiModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    download(REPOSITORY, "config.json", REVISION)
    return MimiModel.from_pretrained(download(REPOSITORY, "model.safetensors", REVISION).parent)
