"""Forging from real generators' files."""

import csv

import numpy as np
import pytest
import soundfile
from upath import UPath

from erf_tfd.errors import UsageError
from erf_tfd.forge import speech as forged_speech
from erf_tfd.forge.alignment import align
from erf_tfd.forge.dataset import forge_dataset
from erf_tfd.forge.material import Material, split_material
from erf_tfd.forge.recordings import list_recordings
from erf_tfd.forge.takes import Take
from erf_tfd.sample import speech

COLUMNS = ["file", "kind", "speaker", "corpus", "generator", "family", "pair", "aligned"]


@pytest.fixture
def folder(tmp_path):
    """Six speakers, each rendered by each of four vocoders; a room; and a partly forged file."""
    rows = [["room.wav", "room-ir"], ["edit.wav", "speech", "0", "books", "editor", "speech-edit"]]
    for speaker in range(6):
        for generator in ("genuine", "a", "b", "c", "d"):
            name = f"{speaker}-{generator}.wav"
            rows.append([name, "speech", speaker, "books", generator, "vocoder", speaker, "yes"])
    (folder := tmp_path / "sounds").mkdir()
    for name, *_ in rows:
        soundfile.write(folder / name, np.sin(np.arange(1600)), 16_000)
    with (folder / "index.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    return UPath(folder)


def test_no_held_out_generator_or_speaker_is_trained_on(folder):
    materials = split_material(list_recordings([folder]), [], seed=0)
    speakers = {s: {own[0].speaker for own in m.genuine["sound"]} for s, m in materials.items()}
    generators = {
        s: {own[0].generator for own in m.generated["books"]} for s, m in materials.items()
    }
    assert sorted(map(len, speakers.values())) == [1, 1, 4]
    assert generators["train"] | generators["val"] == {"a", "b", "c", "d"}
    assert len(generators["val"]) == 1 and not generators["train"] & generators["val"]
    pairs = [pair for own in materials["train"].pairs for pair in own]
    assert {genuine.speaker for genuine, _ in pairs} == speakers["train"]
    assert {fake.generator for _, fake in pairs} == generators["train"]
    assert [room.source.path.name for room in materials["val"].ambience["room"]] == ["room.wav"]


def test_a_folder_is_refused_once_recordings_were_added(folder, tmp_path):
    out = UPath(tmp_path / "forged")
    for _ in range(2):
        forge_dataset([folder], out, n_clips=0)
    soundfile.write(folder / "newcomer.wav", np.sin(np.arange(1600)), 16_000)
    with pytest.raises(UsageError, match="two splits"):
        forge_dataset([folder], out, n_clips=0)


@pytest.mark.parametrize("delay", [-700, 0, 123])
def test_a_generators_delay_is_taken_out(delay):
    genuine = speech()[16_000:64_000]
    generated, shared = align(speech()[16_000 - delay : 64_000], genuine)
    assert len(shared) > 47_000
    np.testing.assert_array_equal(generated, shared)


def test_a_twin_is_spliced_in_within_its_labels_and_nowhere_else(monkeypatch):
    monkeypatch.setattr(forged_speech, "_augment", lambda take, rng: take)
    monkeypatch.setattr(forged_speech, "TWIN_SHARE", 1)
    genuine = speech()[: 100 * 640] + np.float32(1e-3)
    take = Take(("a",), samples=genuine, twin=Take(("a",), samples=-genuine))
    n_whole = 0
    for seed in range(10):
        made = forged_speech.make_speech(take, True, Material(), np.random.default_rng(seed))
        seconds = np.arange(len(genuine)) / 16_000
        depth = np.max([np.minimum(seconds - a, b - seconds) for a, b in made.spans], axis=0)
        changed = made.take.samples != genuine
        assert changed[depth > 0.007].mean() > 0.99 and not changed[depth < -0.007].any()
        n_whole += made.spans == [(0, 4)]
    assert 0 < n_whole < 10
