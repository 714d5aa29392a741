"""Several sound tracks, channels or faces in a file: each is examined, and segments say which."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from upath import UPath

from erf_tfd import load_model
from erf_tfd.core.tracks import Track
from erf_tfd.media.blocks import join
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source
from erf_tfd.outputs.exports import require_own_exports, write_exports
from erf_tfd.outputs.journal import Journal
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.result import Segment
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.sample import make_streams
from tests.files import write_media, write_tracks
from tests.outcomes import make_outcome

HISS = np.random.default_rng(0).normal(0, 1e-3, 32_000)
FIRST_HALF = np.arange(32_000) < 16_000


@pytest.fixture(scope="module")
def voices():
    """Two stretches of speech, of two seconds each."""
    return make_streams({})[1][:64_000].reshape(2, -1)


@pytest.fixture(scope="module")
def flagging():
    return load_model(device="cpu", threshold=0)


def read(path, **options):
    sound = Sound(Source(UPath(path), **options))
    return sound, join(sound).values.ravel()


@pytest.mark.parametrize(
    ("channels", "groups"),
    [
        (lambda a, b: [a * FIRST_HALF + HISS, b * ~FIRST_HALF + HISS], [(1,), (2,)]),
        (lambda a, b: [a, b / 8], [(1,), (2,)]),
        (lambda a, b: [a, a, b, HISS * 99, a / 2, a / 2], [(1, 2, 4, 5, 6), (3,)]),
        (lambda a, b: [a, a / 8], []),
        (lambda a, b: [a, HISS], []),
        (lambda a, b: [a + np.roll(b, 40) / 3, b + np.roll(a, 40) / 3], []),
    ],
    ids=["a call", "both at once", "5.1", "panned", "one side", "two microphones in a room"],
)
def test_channels_are_examined_apart_only_if_they_differ(tmp_path, voices, channels, groups):
    path = write_tracks(tmp_path / "a.wav", np.transpose(channels(*voices)))
    assert [track.channels for track in read(path)[0].others] == groups


def test_the_channels_of_a_sidecar_are_examined_apart(tmp_path, voices):
    video = write_media(tmp_path / "a.mp4", sound_spans=())
    sidecar = UPath(write_tracks(tmp_path / "a.wav", voices.T))
    _, right = read(video, sidecar=sidecar)[0].others
    np.testing.assert_allclose(read(video, sidecar=sidecar, track=right)[1], voices[1], atol=1e-6)


def test_each_track_and_channel_is_judged_as_it_is_alone(tmp_path, voices, flagging):
    alone = [flagging.score(write_tracks(tmp_path / "a.wav", voice)) for voice in voices]
    together = flagging.score(write_tracks(tmp_path / "a.mov", voices[0], voices[::-1].T))
    expected = {"track 1": 0, "track 2, channel 1": 1, "track 2, channel 2": 0}
    assert {segment.track_name for segment in together.segments} == expected.keys()
    for name, voice in expected.items():
        found = [segment.score for segment in together.segments if segment.track_name == name]
        assert found == pytest.approx([s.score for s in alone[voice].segments], abs=0.01)
    highest = max(result.fake_probability for result in alone)
    assert together.fake_probability == pytest.approx(highest, abs=0.01)
    assert {segment.track_name for segment in alone[0].segments} == {""}


def test_a_forged_second_track_is_found(data, detector):
    result = detector.score(data / "cases/two-tracks.mp4")
    [best] = result.segments
    assert (result.verdict, best.modality, best.track) == ("fake", "audio", 2)
    assert (best.start_seconds, best.end_seconds) == pytest.approx((1.9, 2.7), abs=0.15)


@pytest.mark.parametrize("codec", [b"A_UNKNOWN", b"A_TRUEHD\0"])
def test_a_track_that_cannot_be_decoded_is_noted(tmp_path, voices, detector, codec):
    path = write_tracks(tmp_path / "a.mkv", *voices)
    before, name, after = path.read_bytes().rpartition(b"A_PCM/FLOAT/IEEE")
    path.write_bytes(before + codec.ljust(len(name), b"\0") + after)
    result = detector.score(path)
    assert result.audio_probability is not None
    assert any(note.startswith("sound track 2 was not examined: ") for note in result.notes)


def test_the_cache_keeps_every_track(tmp_path, voices, detector):
    source = Source(UPath(write_tracks(tmp_path / "a.mov", voices.T, voices[0, :9000])))
    extractor = Extractor([detector.model.audio], UPath(tmp_path / "cache"))
    fresh, cached = (extractor.extract([source], Stopwatch())[0] for _ in range(2))
    assert fresh.fresh and not cached.fresh
    made, kept = (x.features["audio"].tracks for x in (fresh, cached))
    assert [own.track for own in kept] == [Track(1), Track(2), Track(1, (1,)), Track(1, (2,))]
    np.testing.assert_equal(*([vars(replace(x, others=())) for x in own] for own in (made, kept)))


def test_a_forged_second_face_is_found_with_its_box(data, detector, tmp_path):
    source = Source(UPath(data / "cases/two-faces.mp4"))
    extractor = Extractor(detector.model.encoders.values(), UPath(tmp_path))
    videos = [extractor.extract([source], Stopwatch())[0].features for _ in range(2)]
    fresh, cached = detector.score_features(videos, Stopwatch())
    [segment], [kept] = ([s for s in x.segments if s.modality == "visual"] for x in (fresh, cached))
    assert (segment.track_name, segment.box) == (kept.track_name, kept.box) == ("face 2", kept.box)
    assert segment.start_seconds == pytest.approx(1.36, abs=0.1) and segment.end_seconds > 2.2
    main = videos[0]["visual"].track.box_within(1.36, 2.28)
    assert segment.box[2] - segment.box[0] < main[2] - main[0]


@pytest.mark.xfail(strict=True, reason="the shipped model ends it at 2.92 s")
def test_a_forgery_on_a_second_face_ends_where_it_does(data, detector):
    [segment] = detector.score(data / "cases/two-faces.mp4").segments
    assert segment.end_seconds == pytest.approx(2.28, abs=0.1)


def test_the_journal_and_the_exports_follow_a_segments_track(tmp_path, voices):
    outcome = make_outcome(write_tracks(tmp_path / "a.mov", HISS, voices.T), 0.9)
    segments = tuple(Segment("audio", 0.5, 1, 0.9, 2, (channel,)) for channel in (1, 2))
    outcome = replace(outcome, result=replace(outcome.result, segments=segments))
    (journal := Journal(out := UPath(tmp_path), "model")).add([outcome])
    assert journal.read()[0].result.segments == segments
    write_exports(out, [outcome], ["wav", "vtt"])
    require_own_exports(out)
    assert "sound (track 2, channel 1) may" in (out / "flagged/a.mov.flagged.vtt").read_text()
    for channel, voice in enumerate(voices, 1):
        name = f"flagged/a.mov.flagged-0.500-1.000s-track-2-channel-{channel}.wav"
        np.testing.assert_allclose(
            soundfile.read(tmp_path / name)[0], voice[8000:16_000], atol=1e-4
        )
