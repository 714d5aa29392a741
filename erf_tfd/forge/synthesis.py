"""Neural speech synthesis with Piper's voices."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import resample_poly

from erf_tfd.core.clock import SAMPLE_RATE_HZ
from erf_tfd.storage.hub import download

REPOSITORY, REVISION = "rhasspy/piper-voices", "787e2bde51f316fdd6727dbe37b765f37c766413"
VOICES = (
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "en/en_US/john/medium/en_US-john-medium.onnx",
)
STOCK_SENTENCES = (
    "nobody in the room had expected the answer to arrive before the end of the week",
    "we never agreed to sell the northern fields and we do not intend to start now",
    "the figures for the second quarter were rather better than the committee had feared",
    "please move all of the money to the other account by five o'clock this evening",
)
WORDS_PER_SECOND = 3.2


def speak(n_samples: int, sentences: Sequence[str], rng: np.random.Generator) -> np.ndarray:
    """Unbroken speech of a given length, in a voice shifted up or down by chance."""
    voice = _voice(VOICES[rng.integers(len(VOICES))], seed=int(rng.integers(1, 2**31)))
    sentences = [line for line in sentences if line.strip()] or STOCK_SENTENCES
    speech = np.empty(0, np.float32)
    while len(speech) < n_samples:
        words = sentences[rng.integers(len(sentences))].split()
        n_words = 2 + int(WORDS_PER_SECOND * (n_samples - len(speech)) / SAMPLE_RATE_HZ)
        first = rng.integers(max(1, len(words) - n_words))
        for chunk in voice.synthesize(" ".join(words[first : first + n_words])):
            played_at = round(chunk.sample_rate * rng.uniform(0.85, 1.18) / 200)
            samples = resample_poly(chunk.audio_float_array, SAMPLE_RATE_HZ // 200, played_at)
            loud = np.flatnonzero(abs(samples) >= 0.05 * abs(samples).max())
            speech = np.concatenate([speech, samples[loud[0] : loud[-1] + 1]])
    return speech[:n_samples]


def _voice(name: str, seed: int) -> Any:
    """Load a voice anew: the network draws its own noise, and takes a seed only as it loads."""
    import onnxruntime
    from piper import PiperConfig, PiperVoice

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_seed(seed)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Clips are already forged in parallel.
    session = onnxruntime.InferenceSession(str(download(REPOSITORY, name, REVISION)), options)
    config = json.loads(Path(download(REPOSITORY, f"{name}.json", REVISION)).read_bytes())
    return PiperVoice(session=session, config=PiperConfig.from_dict(config))
