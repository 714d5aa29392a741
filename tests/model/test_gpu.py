"""The CUDA path against the plain fp32 one, with random weights and no network."""

from copy import deepcopy
from itertools import product

import numpy as np
import pytest
import torch
from upath import UPath

from erf_tfd.detector import Detector
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import new_model
from erf_tfd.pipeline.gpu_sharing import share_models, use_shared_models
from erf_tfd.pipeline.shared_extractor import SharedExtractor
from erf_tfd.pipeline.stages import run_pipeline
from erf_tfd.runtime import hardware
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.sample import make_streams, speech
from erf_tfd.settings.schema import load_preset

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    frames, samples = make_streams({"audio": [(0.6, 1.0)]}, speech()[: 70 * 640])
    for n in (70, 33, 50, 64):
        (folder / f"{n}.mp4").write_bytes(encode_mp4(frames[:n], samples[: n * 640]))
    return sorted(folder.iterdir())


@gpu
@pytest.mark.parametrize("preset", ["base", "paper"])
def test_a_gpus_batches_give_the_scores_of_plain_fp32(preset, clips, tmp_path, monkeypatch):
    """In bf16 and, as on an older card, without it."""
    settings = load_preset(preset)
    if hasattr(getattr(settings.audio, "backbone", None), "repository"):
        from transformers import Wav2Vec2Config, Wav2Vec2Model

        Wav2Vec2Model(Wav2Vec2Config(num_hidden_layers=3)).save_pretrained(tmp_path)
        settings = settings.changed({"audio": {"backbone": {"repository": str(tmp_path)}}})
    model, sources = new_model(settings), [Source(UPath(path)) for path in clips]
    worker, on_gpu = deepcopy(model), deepcopy(model).to("cuda")
    with share_models([on_gpu]) as address:
        use_shared_models([worker], address)
        _, fast = run_pipeline([worker], SharedExtractor([worker]), sources, Stopwatch())
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: False)
    _, older = run_pipeline([on_gpu], SharedExtractor([on_gpu]), sources, Stopwatch())
    plain = [Detector(model).score(path) for path in clips]

    for results, modality in product((fast, older), ("audio", "visual")):
        expected, found = (
            np.concatenate([getattr(x.frame_scores, modality) for x in own])
            for own in (plain, results)
        )
        np.testing.assert_allclose(found, expected, atol=0.01)
        known = np.isfinite(expected)
        assert np.corrcoef(found[known], expected[known])[0, 1] > 0.99


def test_a_card_that_only_emulates_bf16_does_not_use_it(monkeypatch):
    def is_supported(including_emulation=True):
        return including_emulation

    monkeypatch.setattr(torch.cuda, "is_bf16_supported", is_supported)
    assert not hardware.has_bfloat16(torch.device("cuda"))
