"""The robustness benchmark's edits do what their rows say, and only a true catch is counted."""

from importlib import import_module
from pathlib import Path

import av
import numpy as np
import pytest
from upath import UPath

from erf_tfd.media.blocks import join
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source
from erf_tfd.result import Result, Segment

SIDE, N_FRAMES, SPAN = 64, 40, range(15, 30)


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")


@pytest.fixture
def clip(tmp_path):
    """A grey ramp that brightens in time, with noise for sound, and a dark scene to cut to."""
    editing = import_module("editing")
    ramp = 40 + 2 * np.arange(N_FRAMES)[:, None, None, None] + 2 * np.arange(SIDE)[:, None]
    frames = np.broadcast_to(ramp, (N_FRAMES, SIDE, SIDE, 3)).astype(np.uint8, order="C")
    noise = np.random.default_rng(0).normal(0, 0.1, N_FRAMES * editing.SOUND_RATE_HZ // 25)
    editing.write(editing.Video(frames, samples=noise), own := tmp_path / "own.mp4")
    editing.write(editing.Video(frames // 4), other := tmp_path / "other.mp4")
    return import_module("edits").Material(own, [other], SPAN)


def changes(clip, edit):
    """The largest change in each frame, as the product reads the edited file."""
    import_module("editing").write(edit(clip), path := clip.path.with_name("edited.mp4"))
    frames = join(Picture(Source(UPath(path)), SIDE)).values
    return abs(frames.astype(int) - clip.frames).max(axis=(1, 2, 3))


@pytest.mark.parametrize(
    "name", ["emoji", "logo", "hand", "microphone", "cut", "zoom", "flash", "colour grade"]
)
def test_a_passing_edit_changes_its_span_alone(clip, name):
    changed = changes(clip, import_module("edits").HONEST_EDITS[name])
    assert changed[SPAN].max() > 12
    assert changed[: SPAN.start].max() < changed[SPAN].max() / 2
    assert changed[-5:].max() < changed[SPAN].max() / 2


@pytest.mark.parametrize("rate_hz", [5, 50])
def test_another_frame_rate_keeps_the_length(clip, tmp_path, rate_hz):
    video = import_module("edits").HONEST_EDITS[f"{rate_hz} fps"](clip)
    import_module("editing").write(video, path := tmp_path / "edited.mp4")
    with av.open(str(path)) as container:
        times = [frame.time for frame in container.decode(video=0)]
    assert times == pytest.approx(np.arange(N_FRAMES * rate_hz // 25) / rate_hz)


def test_the_sound_is_delayed_by_200_ms_or_swapped_within_the_span(clip):
    edits = import_module("edits")
    own = edits.with_own_sound(clip).samples
    np.testing.assert_array_equal(edits.with_delayed_sound(clip).samples[8820:], own[:-8820])
    changed = np.flatnonzero(edits.with_swapped_span(clip).samples != own) / 44_100
    assert changed[[0, -1]] == pytest.approx([0.6, 1.2], abs=1e-3)


def test_an_alarm_at_another_time_or_on_another_face_is_no_catch():
    is_caught = import_module("robustness").is_caught
    result = Result("fake", segments=(Segment("visual", 61, 62, 0.9, box=(0.1, 0.2, 0.4, 0.8)),))
    assert is_caught(result, [(1.5, 3)], delay_seconds=60)
    assert not is_caught(result, [(1.5, 3)])
    assert is_caught(result, [(61, 62)], right_of=0.2)
    assert not is_caught(result, [(61, 62)], right_of=0.6)
