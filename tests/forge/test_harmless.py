"""What is done to genuine and forged clips alike must leave their labels true."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import correlate, welch

from erf_tfd.core.clock import SAMPLES_PER_FRAME
from erf_tfd.forge import editing, events
from erf_tfd.forge.compression import MU_LAW, SOUND_CODECS, recode_sound
from erf_tfd.forge.filters import change_top, room_tone, rotate_phase
from erf_tfd.forge.footage import Footage
from erf_tfd.forge.takes import Take
from erf_tfd.forge.transmission import CHANNEL_SHARES
from erf_tfd.media.faces import Box
from erf_tfd.sample import speech

N_FRAMES = 60


def numbered_take(picture=True):
    """Each frame is as bright as its number."""
    frames = torch.arange(float(N_FRAMES)).view(-1, 1, 1, 1).expand(-1, 3, 224, 224)
    footage = Footage(frames, Box(112, 112, 110)) if picture else None
    return Take(("a",), footage, speech()[16_000:][: N_FRAMES * SAMPLES_PER_FRAME])


@pytest.mark.parametrize("event", events.EVENT_SHARES)
def test_an_event_changes_a_take_and_keeps_its_streams_equally_long(event):
    take = numbered_take(picture=event not in (events.pause, events.waiting))
    changed = event(take, np.random.default_rng(0))
    assert len(changed.samples) == changed.n_frames * SAMPLES_PER_FRAME
    same_picture = not take.footage or torch.equal(changed.footage.frames, take.footage.frames)
    assert not (same_picture and np.array_equal(changed.samples, take.samples))
    assert not take.footage or len(changed.footage.frames) == changed.n_frames


def test_a_cut_keeps_each_frame_with_its_own_sound():
    take = numbered_take()
    changed = events.cut(take, np.random.default_rng(0))
    shown = changed.footage.frames[:, 0, 0, 0].long().numpy()
    before, after = (t.samples.reshape(-1, SAMPLES_PER_FRAME)[:, 320:] for t in (take, changed))
    assert len(shown) < N_FRAMES
    np.testing.assert_array_equal(after, before[shown])


@pytest.mark.parametrize("codec", [*SOUND_CODECS, MU_LAW], ids=lambda codec: codec.name)
def test_a_sound_codec_adds_no_delay(codec):
    genuine = speech()[16_000:48_000]
    recoded = recode_sound(genuine, np.random.default_rng(0), [replace(codec, share=1)])
    assert not np.array_equal(recoded, genuine)
    assert correlate(recoded, genuine).argmax() == pytest.approx(len(genuine) - 1, abs=1)


@pytest.mark.parametrize("channel", CHANNEL_SHARES)
def test_a_channel_changes_the_sound_and_not_its_timing(channel):
    genuine = np.random.default_rng(0).normal(size=32_000).astype(np.float32)
    heard = channel(genuine, {}, np.random.default_rng(0))
    assert len(heard) == len(genuine) and not np.allclose(heard, genuine, atol=1e-3)
    assert correlate(heard, genuine).argmax() == pytest.approx(len(genuine) - 1, abs=1)


@pytest.mark.parametrize("retime", editing.RETIMING_SHARES)
def test_labels_follow_frames_that_are_dropped_and_held(retime):
    for first in range(N_FRAMES - 5):
        shown = retime(N_FRAMES, np.random.default_rng(first))
        moved = editing.spans_as_shown([(first / 25, (first + 5) / 25)], shown)
        forged = np.flatnonzero((shown >= first) & (shown < first + 5)).tolist()
        assert moved == ([(forged[0] / 25, (forged[-1] + 1) / 25)] if forged else [])


@pytest.mark.parametrize("edit", editing.EDIT_SHARES)
def test_an_edit_changes_a_copy_of_the_picture_and_not_its_timing(edit):
    frames = 255 * torch.rand(12, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    given = Footage(frames.clone(), Box(112, 112, 110))
    edited = edit(given, np.random.default_rng(1))
    assert edited.shape == frames.shape and edited.isfinite().all()
    assert torch.equal(given.frames, frames) and (edited - frames).abs().max() > 20


def test_filters_change_only_what_they_name():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=64_000)
    hertz, power = welch(noise, 16_000)
    dull, turned = change_top(noise, -20, rng), rotate_phase(noise, rng)
    gains = welch(dull, 16_000)[1] / power
    assert gains[hertz < 6800] == pytest.approx(1, abs=0.01)
    assert gains[-1] < 0.2
    assert (welch(turned, 16_000)[1] / power)[2:-2] == pytest.approx(1, abs=0.15)
    assert abs(np.corrcoef(turned, noise)[0, 1]) < 0.95


def test_room_tone_is_as_loud_as_the_pauses():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=32_000) * np.repeat([1, 0.01], 16_000)
    assert room_tone(samples, 8000, rng).std() == pytest.approx(0.01, rel=0.15)
