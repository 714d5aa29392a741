import shutil

import numpy as np
import pytest
import soundfile
from upath import UPath

from erf_tfd import UsageError, load_model
from erf_tfd.cli.printing import print_caught
from erf_tfd.model.checkpoint import SHIPPED_MODEL, check_replaceable, new_model, save_model
from erf_tfd.sample import speech
from erf_tfd.segments.threshold import choose_threshold, count_caught, require_enough
from tests.commands import invoke


@pytest.mark.parametrize(("n_videos", "rate"), [(99, 0.01), (250, 0.01), (19, 0.1)])
def test_new_genuine_videos_are_flagged_at_the_chosen_rate(n_videos, rate):
    draws = np.random.default_rng(0).random((1000, n_videos))
    thresholds = [choose_threshold(probabilities, rate) for probabilities in draws]
    true_rates = np.array([1 - threshold.value for threshold in thresholds])
    assert 0.7 * rate < true_rates.mean() < 1.1 * rate
    assert np.mean(true_rates < thresholds[0].highest_rate) == pytest.approx(0.95, abs=0.02)


def test_too_little_footage_is_refused_with_the_number_needed():
    require_enough(99, 0.01)
    with pytest.raises(UsageError, match=r"1% needs at least 99 .* there are 98"):
        require_enough(98, 0.01)
    with pytest.raises(UsageError, match="between 0 and 1"):
        require_enough(1000, 5)


def test_another_model_is_not_overwritten(detector, tmp_path):
    folder = UPath(shutil.copytree(str(SHIPPED_MODEL), tmp_path / "model"))
    check_replaceable(folder, detector.model)
    with pytest.raises(UsageError, match="holds another model"):
        check_replaceable(folder, new_model(detector.model.settings))


def test_the_calibrated_model_flags_the_chosen_share_and_no_unreadable_file_counts(flows, tmp_path):
    (genuine := tmp_path / "genuine").mkdir()
    for number in range(5):
        soundfile.write(genuine / f"{number}.wav", speech()[16_000 * number :][:24_000], 16_000)
    (genuine / "empty.wav").touch()
    shutil.copy(genuine / "0.wav", genuine / "copy.wav")
    (fakes := tmp_path / "fakes").mkdir()
    for number in range(5):
        samples = speech()[16_000 * number :][:24_000][:: (-1) ** number]
        soundfile.write(fakes / f"{number}.wav", samples[:20_000], 16_000)
    shutil.copy(fakes / "0.wav", genuine / "copy of a fake.wav")
    options = ("--false-alarms", 0.4, "--fakes", fakes)
    done = invoke("calibrate", genuine, "--out", tmp_path / "model", *options, code=3)
    assert "By these 5 videos" in done.stdout
    calibrated = load_model(tmp_path / "model")
    caught = np.mean([calibrated.score(path).verdict == "fake" for path in fakes.iterdir()])
    assert f"It catches {caught:.1%} of your 5 forgeries" in done.stdout
    ranked = sorted(calibrated.score(genuine / f"{n}.wav").fake_probability for n in range(5))
    assert calibrated.model.decision.threshold == pytest.approx(ranked[-2], abs=1e-4)


def test_the_cost_is_told_from_the_models_own_forgeries(flows, model, many, tmp_path, capsys):
    carrier = load_model(model).model
    model_id = carrier.identify()
    carrier.decision = carrier.decision.model_copy(
        update={"fake_probabilities": (1e-9,) * 3 + (1,)}
    )
    assert carrier.identify() == model_id
    save_model(carrier, UPath(tmp_path / "carrier"))
    genuine = sorted(UPath(many).iterdir())[:2]
    done = flows.calibrate([*map(str, genuine)], tmp_path / "out", tmp_path / "carrier", 0.4)
    print_caught(done.caught)
    said = capsys.readouterr().out
    assert "25.0% of the model's validation forgeries, where the former caught 100.0%" in said
    assert "misses most" in said and count_caught([], 0.5, 0.6, False) is None
