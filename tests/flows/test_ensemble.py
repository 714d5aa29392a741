import pytest
import torch
from scipy.special import expit, logit
from upath import UPath

from erf_tfd import UsageError, load_model
from erf_tfd.model.checkpoint import save_model
from erf_tfd.model.encoders.encoder import Encoder
from tests.flows.runs import read_results, read_run, write_videos


def test_an_ensemble_runs_each_distinct_encoder_once(flows, model, tmp_path, monkeypatch):
    other = load_model(model).model
    with torch.no_grad():  # It keeps the first model's picture encoder.
        for weight in (*other.network.parameters(), *other.audio.parameters()):
            weight.mul_(1.1)
    save_model(other, UPath(second := tmp_path / "other"))
    videos, out = write_videos(tmp_path / "videos", [1]), tmp_path / "out"
    (tmp_path / "videos/bad.mp4").write_text("no video")
    clip = f"{videos}/001.mp4"
    alone = [load_model(folder).score(clip).audio_probability for folder in (model, second)]
    assert alone[0] != pytest.approx(alone[1], abs=1e-3)

    extract, decoded = Encoder.extract, []

    def count(self, source, stopwatch):
        decoded.append((source.path.name, self.modality))
        return extract(self, source, stopwatch)

    monkeypatch.setattr(Encoder, "extract", count)
    assert flows.score([videos], out, [model, second]).counts.failed == 1
    assert sorted(m for name, m in decoded if name == "001.mp4") == ["audio", "audio", "visual"]
    row = read_results(out).loc["001.mp4"]
    assert row.audio_probability == pytest.approx(expit(logit(alone).mean()), abs=1e-4)
    assert read_run(out)["model"] == f"{model} + {second}"

    ensemble = load_model([second, model])
    assert row.model_id == ensemble.identify() not in [m.identify() for m in ensemble.models]
    assert ensemble.score(clip).fake_probability == pytest.approx(row.fake_probability, abs=1e-4)
    assert flows.score([videos], out, second).counts.cached == 1
    with pytest.raises(UsageError, match="given twice"):
        load_model([model, model])
