import numpy as np
import torch
from scipy.signal import lfilter

from erf_tfd.forge.filters import equalise
from erf_tfd.model.encoders import voice

N_BROAD = len(voice.LOW_BANDS_HZ) + len(voice.VOICE_BANDS_HZ)
N_TOP = len(voice.TOP_BANDS_HZ) - 1
N_PULSE = len(voice.PULSE_BANDS_HZ)


def traces(samples):
    found = voice.measure_voice(torch.from_numpy(samples / samples.std()).float(), 320)
    assert found.shape == (len(samples) // 320, voice.WIDTH)
    return found[5:-5].mean(dim=0)


def vowel(source):
    return lfilter([1], [1, -1.6, 0.85], source)


def pulses():
    return vowel(np.arange(16_000) % 128 == 0)


def test_a_band_edge_shows_in_the_top_bands_alone():
    noise = np.random.default_rng(0).normal(size=16_000)
    change = traces(equalise(noise, np.array([0, -30]), [7780, 7830])) - traces(noise)
    assert change[N_BROAD + N_TOP - 1] < -3
    assert change[: N_BROAD + 4].abs().max() < 0.05


def test_a_voice_repeats_at_its_pitch_and_a_whisper_does_not():
    at_pitch = slice(-4 * N_PULSE - len(voice.VOICE_BANDS_HZ), -4 * N_PULSE)
    whisper = vowel(np.random.default_rng(0).normal(size=16_000))
    assert (traces(pulses()) - traces(whisper))[at_pitch].min() > 1


def test_turning_a_voice_upside_down_turns_its_phase_and_nothing_else():
    upright, turned = traces(pulses()), traces(-pulses())
    assert upright[-2 * N_PULSE : -N_PULSE - 1].min() > 1
    torch.testing.assert_close(turned[-2 * N_PULSE :], -upright[-2 * N_PULSE :])
    torch.testing.assert_close(turned[: -2 * N_PULSE], upright[: -2 * N_PULSE])
