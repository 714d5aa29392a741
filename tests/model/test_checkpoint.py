"""A model folder loses neither the user's files nor its model."""

import shutil
from contextlib import suppress
from itertools import product

import pytest
import soundfile
from upath import UPath

from erf_tfd import ErfTfdError, UsageError
from erf_tfd.flows import calibrate, train
from erf_tfd.model import checkpoint
from erf_tfd.model.checkpoint import new_model, read_model, save_model
from erf_tfd.sample import speech
from erf_tfd.storage.paths import write_atomically
from erf_tfd.training.output_folder import check_training_files
from tests.stored.version_1 import STORED
from tests.training.clips import tiny_settings

MODEL_FILES = ["settings.json", "weights.safetensors"]
TRAINING_FILES = [*MODEL_FILES, "metrics.csv", "metrics.png", "training-run.txt"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("content", [b'{"theme": "dark"}', b"[1]", b"\xff\x00"])
@pytest.mark.parametrize("name", TRAINING_FILES)
def test_training_refuses_a_users_file_before_it_looks_for_clips(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name} would be replaced"):
        train.fn(tmp_path / "no clips", tmp_path)
    assert contents(tmp_path) == {name: content}


@pytest.mark.parametrize("name", [*MODEL_FILES, "metrics.csv"])
def test_a_users_file_is_told_from_those_of_an_earlier_training(tmp_path, name):
    folder = UPath(shutil.copytree(STORED / "model", tmp_path / "model"))
    check_training_files(folder)
    (folder / name).write_text("{}")
    with pytest.raises(UsageError, match=f"{name} would be replaced"):
        check_training_files(folder)


@pytest.mark.parametrize("name", MODEL_FILES)
def test_calibrating_refuses_a_users_file(tmp_path, name):
    soundfile.write(tmp_path / "a.wav", speech()[:16_000], 16_000)
    (out := tmp_path / "out").mkdir()
    (out / name).write_bytes(b"{}")
    with pytest.raises(UsageError, match=f"{name} would be replaced"):
        calibrate.fn([tmp_path / "a.wav"], out, false_alarms=0.5)
    assert contents(out) == {name: b"{}"}


def test_saves_that_are_cut_short_leave_the_old_model_or_the_new(tmp_path, monkeypatch):
    first, *later = (new_model(tiny_settings(tmp_path, seed=seed)) for seed in range(3))

    def save(model, folder, n_writes=9):
        allowed = iter(range(n_writes))

        def write(path, content):
            if next(allowed, None) is None:
                raise ErfTfdError("the disk is full")
            write_atomically(path, content)

        monkeypatch.setattr(checkpoint, "write_atomically", write)
        with suppress(ErfTfdError):
            save_model(model, folder)
        return read_model(folder).identify()

    for cuts in product([1, 2], range(4)):
        held = save(first, folder := UPath(tmp_path / str(cuts)))
        for model, n_writes in zip(later, cuts, strict=True):
            former, held = held, save(model, folder, n_writes)
            assert held in (former, model.identify()), cuts
            check_training_files(folder)
    assert save(first, folder) == first.identify()
    assert sorted(contents(folder)) == MODEL_FILES
