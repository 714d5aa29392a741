"""The CUDA path against the plain fp32 one, with random weights and no network."""

import numpy as np
import pytest
import torch
from transformers import Wav2Vec2Config, Wav2Vec2Model

from erf_tfd.detector import Detector
from erf_tfd.model.checkpoint import new_model
from erf_tfd.settings.schema import load_preset

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("preset", ["base", "paper"])
def test_a_gpu_gives_the_scores_of_plain_fp32(preset, sample, tmp_path, monkeypatch):
    settings = load_preset(preset)
    if preset == "base":
        Wav2Vec2Model(Wav2Vec2Config(num_hidden_layers=3)).save_pretrained(tmp_path)
        settings = settings.changed({"audio": {"backbone": {"repository": str(tmp_path)}}})
    fast = Detector(new_model(settings).to("cuda")).score(sample / "forged.mp4")
    monkeypatch.setattr("erf_tfd.runtime.hardware.has_bfloat16", lambda device: False)
    plain = Detector(new_model(settings)).score(sample / "forged.mp4")

    for modality in ("audio", "visual"):
        expected, found = (getattr(result.frame_scores, modality) for result in (plain, fast))
        np.testing.assert_allclose(found, expected, atol=0.01)
        known = np.isfinite(expected)
        assert np.corrcoef(found[known], expected[known])[0, 1] > 0.99
