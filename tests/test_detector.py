"""The shipped model, through the Python API."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from upath import UPath

import erf_tfd
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import SHIPPED_MODEL, save_model
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.pipeline.sharding import N_FILES_AT_ONCE
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.sample import PLANTED, make_streams, speech
from tests.files import write_media


def spans(result):
    return [(s.modality, s.start_seconds, s.end_seconds) for s in result.segments]


def near(modality, start, end, tolerance=0.1):
    return modality, pytest.approx(start, abs=tolerance), pytest.approx(end, abs=tolerance)


def test_the_samples_forgeries_are_found(detector, sample):
    forged, untouched = (detector.score(sample / name) for name in ("forged.mp4", "untouched.mp4"))
    assert (forged.verdict, untouched.verdict) == ("fake", "real")
    assert spans(forged) == [near(m, *span) for m in PLANTED for span in PLANTED[m]]
    assert forged.frame_scores.fused[115:130].min() > 0.5


@pytest.mark.parametrize("name", ["synthetic-voice-note.opus", "phone-call.wav"])
def test_forged_speech_is_flagged_at_a_low_bitrate(detector, data, name):
    assert detector.score(data / "cases" / name).verdict == "fake"


@pytest.mark.parametrize("name", ["captions.mp4", "slideshow.mp4", "five-fps.mp4"])
def test_an_honest_edit_is_not_flagged(detector, data, name):
    assert detector.score(data / "cases" / name).verdict == "real"


@pytest.mark.parametrize("name", ["hdr-pq.mp4", "hdr-control.mp4"])
def test_a_forged_mouth_is_placed_in_hdr_as_in_sdr(detector, data, name):
    assert spans(detector.score(data / "cases" / name)) == [near("visual", 1.04, 1.4)]


def test_segments_are_found_late_in_a_long_video_and_across_its_windows(detector, tmp_path):
    # 35 s is two windows, which meet at 17.5 s.
    planted = {"audio": [(29.9, 30.7)], "visual": [(16.8, 18.2)]}
    (tmp_path / "a.mp4").write_bytes(encode_mp4(*make_streams(planted, np.tile(speech(), 5))))
    result = detector.score(tmp_path / "a.mp4")
    # The allowance for length may keep a lone forgery under the threshold. It is still placed.
    placed = replace(result, segments=result.segments + result.candidates)
    assert spans(placed) == [near("visual", 16.8, 18.2), near("audio", 29.9, 30.7)]


def test_a_result_does_not_depend_on_its_batch(detector, sample, tmp_path):
    frames, samples = make_streams(PLANTED)
    (tmp_path / "short.mp4").write_bytes(encode_mp4(frames[:77], samples[:45_000]))
    sources = [Source(UPath(path)) for path in (tmp_path / "short.mp4", *sample.iterdir())]
    extractions = Extractor(detector.model.encoders.values()).extract(sources, Stopwatch())
    together = detector.score_features([e.features for e in extractions], Stopwatch())[0]
    alone = detector.score(tmp_path / "short.mp4")
    assert together.audio_probability == pytest.approx(alone.audio_probability, abs=1e-4)
    assert together.visual_probability == pytest.approx(alone.visual_probability, abs=1e-4)
    np.testing.assert_allclose(together.frame_scores.fused, alone.frame_scores.fused, atol=1e-4)
    np.testing.assert_allclose(together.proposals[:3], alone.proposals[:3], atol=1e-4)


def test_a_missing_stream_is_not_evidence(detector, tmp_path):
    soundfile.write(tmp_path / "a.wav", speech(), 16_000)
    result = detector.score(tmp_path / "a.wav")
    assert (result.verdict, result.visual_probability) == ("real", None)
    assert result.notes == ("no picture",)


def test_silence_is_no_verdict(detector, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(32_000), 16_000)
    result = detector.score(tmp_path / "a.wav")
    assert (result.verdict, result.notes) == ("unknown", ("no audible sound", "no picture"))


@pytest.mark.parametrize("n_samples", [1, 700])
def test_a_moment_of_sound_is_no_verdict(detector, tmp_path, n_samples):
    soundfile.write(tmp_path / "a.wav", speech()[16_000:][:n_samples], 16_000)
    result = detector.score(tmp_path / "a.wav")
    assert (result.verdict, result.duration_seconds) == ("unknown", n_samples / 16_000)


def test_an_unreadable_file_raises_with_its_cause(detector, tmp_path):
    with pytest.raises(erf_tfd.MediaError, match=r"a\.mp4.*No such file"):
        detector.score(tmp_path / "a.mp4")


def test_the_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in SHIPPED_MODEL.iterdir()) < 20e6


def test_a_model_folder_loads_whole_or_not_at_all(detector, tmp_path):
    with pytest.raises(erf_tfd.UsageError, match="erf-tfd train"):
        erf_tfd.load_model(tmp_path)
    save_model(detector.model, UPath(tmp_path))
    state = torch.get_rng_state()
    assert erf_tfd.load_model(tmp_path).model.identify() == detector.model.identify()
    assert torch.equal(state, torch.get_rng_state())
    weights = tmp_path / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(erf_tfd.UsageError, match="damaged"):
        erf_tfd.load_model(tmp_path)


def test_files_taken_at_once_as_on_a_gpu_give_the_same_features(detector, sample, monkeypatch):
    sources = [Source(UPath(sample / name)) for name in ("forged.mp4", "none.mp4", "untouched.mp4")]
    extractor = Extractor([detector.model.visual])
    in_turn = extractor.extract(sources, Stopwatch())
    monkeypatch.setitem(N_FILES_AT_ONCE, "cpu", 2)
    at_once = extractor.extract(sources, Stopwatch())
    assert [bool(extraction.error) for extraction in at_once] == [False, True, False]
    for found, expected in zip(at_once[::2], in_turn[::2], strict=True):
        np.testing.assert_array_equal(*(x.features["visual"].values for x in (found, expected)))


def test_another_container_frame_rate_or_rotation_gives_the_same_segments(detector, tmp_path):
    frames, _ = make_streams({"visual": [(1.0, 1.8)]}, speech()[:48_000])

    def score(name, rate_hz=25, turned=False):
        def draw(seconds):
            return np.rot90(frames[int(seconds * 25 + 1e-6)], -turned)

        def prepare(stream):
            stream.cctx.options = {"crf": "18"}
            if turned:
                stream.set_display_rotation(90)

        times = tuple(np.arange(3 * rate_hz) / rate_hz)
        options = {"frame_times": times, "draw": draw, "prepare_video": prepare, "sound_spans": ()}
        return spans(detector.score(write_media(tmp_path / name, **options)))

    [plain] = score("plain.mp4")
    for form in [("a.mkv",), ("a.ts",), ("30.mp4", 30), ("60.mp4", 60), ("turned.mp4", 25, True)]:
        assert score(*form) == [near(*plain, tolerance=0.081)], form
