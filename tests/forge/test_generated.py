"""Forging from real generators' files."""

import csv

import numpy as np
import pytest
import soundfile
from upath import UPath

from erf_tfd.errors import UsageError
from erf_tfd.forge import filming
from erf_tfd.forge import speech as forged_speech
from erf_tfd.forge.alignment import align
from erf_tfd.forge.dataset import forge_dataset
from erf_tfd.forge.filming import film
from erf_tfd.forge.material import Material, split_material
from erf_tfd.forge.recordings import list_recordings
from erf_tfd.forge.takes import Take, draw_recording
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.sample import make_streams, speech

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
    materials = split_material(list_recordings([folder]), seed=0)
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


def test_an_imitation_is_in_the_speakers_own_voice(folder):
    material, rng = split_material(list_recordings([folder]), 0)["train"], np.random.default_rng(0)
    for [genuine] in material.genuine["sound"]:
        imitation = material.pick_imitation(genuine, rng)
        assert imitation.generator and imitation.speaker == genuine.speaker


def test_a_generated_video_is_forged_throughout_and_never_genuine(tmp_path, monkeypatch):
    for name in ("real", "made"):
        (tmp_path / f"{name}.mp4").write_bytes(encode_mp4(make_streams({})[0][:30], None))
    (tmp_path / "index.csv").write_text("file,generator\nmade.mp4,animator\n")
    material, rng = (
        split_material(list_recordings([UPath(tmp_path)]), 0)["train"],
        np.random.default_rng(0),
    )
    assert [r.source.path.name for own in material.genuine["video"] for r in own] == ["real.mp4"]
    monkeypatch.setattr(filming, "GENERATED_VIDEO_SHARE", 1)
    shot = film(draw_recording(material, "video", 25, rng), True, material, rng)
    assert (shot.generator, shot.spans) == ("animator", [(0, 1)])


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
        assert changed[depth > 0.008].mean() > 0.99 and not changed[depth < -0.008].any()
        n_whole += made.spans == [(0, 4)]
    assert 0 < n_whole < 10
