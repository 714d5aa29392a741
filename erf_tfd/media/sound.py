"""A file's sound as 16 kHz mono samples, placed by their timestamps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import av
import numpy as np
import soundfile
from av.container import InputContainer
from upath import UPath

from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLE_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.core.limits import MOST_TRACKS
from erf_tfd.core.tracks import Track
from erf_tfd.errors import MediaError
from erf_tfd.media.blocks import Block, Stream
from erf_tfd.media.channels import ChannelMeter
from erf_tfd.media.container import open_file, open_to_decode, sound_stream
from erf_tfd.media.source import Source
from erf_tfd.media.timestamps import TimedFrame, priming_seconds, timed_frames

# Timestamps are rounded and jittery. Following smaller errors would put splices in genuine sound.
DRIFT_TOLERANCE_SECONDS = 1 / FRAME_RATE_HZ
LOUDEST_SAMPLE = 1e6
"""Floating-point sound may be scaled as integers are. Anything beyond that is garbage."""
BLOCK_SAMPLES = 2 * SAMPLE_RATE_HZ

Mixer = Callable[[np.ndarray, int, Sequence[int]], np.ndarray]
"""Makes mono of [samples, channels], given their rate and the columns that hold only bass."""


class Sound(Stream):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source, self._meter = source, ChannelMeter()
        self.track = source.track or Track()

    def _blocks(self) -> Iterator[Block]:
        waiting: list[np.ndarray] = []
        n_waiting = 0
        for samples in self._timeline():
            waiting.append(samples)
            n_waiting += len(samples)
            if n_waiting >= BLOCK_SAMPLES:
                n_waiting %= SAMPLES_PER_FRAME
                held = np.concatenate(waiting)
                ready, rest = np.split(held, [len(held) - n_waiting])
                waiting = [rest]
                yield _block(ready)
        if n_waiting:
            padding = np.zeros(-n_waiting % SAMPLES_PER_FRAME, np.float32)
            yield _block(np.concatenate([*waiting, padding]))

    def _timeline(self) -> Iterator[np.ndarray]:
        """Yield every sample from time zero, with NaN where the stream has none."""
        n_done = 0
        for position, samples in _resample(self._frames(), self._to_mono):
            while n_done < position:
                n_missing = min(position - n_done, BLOCK_SAMPLES)
                n_done += n_missing
                yield np.full(n_missing, np.nan, np.float32)
            if position < n_done:
                samples = samples[n_done - position :]
                if n_done:  # Catching up with the clock leaves a splice, which is no forgery.
                    samples[:1] = np.nan
            n_done += len(samples)
            yield samples
        self.end_seconds = n_done / SAMPLE_RATE_HZ
        if self._source.track and not n_done:
            raise MediaError("it holds no sound that can be decoded")
        self.others += [replace(self.track, channels=group) for group in self._meter.groups()]

    def _to_mono(self, samples: np.ndarray, rate_hz: int, bass: Sequence[int]) -> np.ndarray:
        if not (channels := self.track.channels):
            self._meter.add(samples, rate_hz, bass)
        elif max(channels) <= samples.shape[1]:  # A broadcast may change its layout.
            samples = samples[:, [channel - 1 for channel in channels]]
        return _mix(samples)

    def _frames(self) -> Iterator[TimedFrame]:
        if self._source.sidecar:
            yield from _sidecar_frames(self._source.sidecar, self._to_mono)
            return
        with open_to_decode(self._source.path) as container:
            if stream := self._choose(container):
                self.is_revised = bool(priming_seconds(container))
                for timed in timed_frames(container, stream):
                    self.damaged |= timed.after_damage
                    yield timed

    def _choose(self, container: InputContainer) -> av.AudioStream | None:
        """Choose the track that was asked for. Or choose the main one, and list the others."""
        streams, main = container.streams.audio, sound_stream(container)
        if self._source.track:
            return streams[self.track.number - 1] if self.track.number else main
        for number, stream in enumerate(streams, 1):
            if stream is main:
                self.track = Track(number if len(streams) > 1 else None)
            elif stream.cctx is None:
                self.notes.append(f"sound track {number} was not examined: it has no decoder")
            elif number <= MOST_TRACKS:
                self.others.append(Track(number))
        if len(streams) > MOST_TRACKS:
            self.notes.append(f"sound tracks after the first {MOST_TRACKS} were not examined")
        return main


def _block(samples: np.ndarray) -> Block:
    frames = samples.reshape(-1, SAMPLES_PER_FRAME)
    known = abs(frames) < LOUDEST_SAMPLE
    return Block(np.where(known, frames, np.float32(0)), np.asarray(known.all(axis=1)))


def _sidecar_frames(path: UPath, mix: Mixer) -> Iterator[TimedFrame]:
    try:
        with open_file(path) as file, soundfile.SoundFile(file) as sound:
            rate_hz, start = sound.samplerate, 0.0
            for samples in sound.blocks(rate_hz, dtype="float32", always_2d=True):
                mono = mix(samples, rate_hz, ())[None]
                frame = av.AudioFrame.from_ndarray(mono, format="flt", layout="mono")
                frame.sample_rate = rate_hz
                end = start + len(samples) / rate_hz
                yield TimedFrame(frame, start, end, after_damage=False)
                start = end
    except soundfile.LibsndfileError as error:
        raise MediaError(f"its side-car sound is unreadable: {error.error_string}") from error
    except MediaError as error:
        raise type(error)(f"its side-car sound: {error}") from error


def _resample(frames: Iterable[TimedFrame], mix: Mixer) -> Iterator[tuple[int, np.ndarray]]:
    """Yield mono samples at 16 kHz, each run with the position of its first sample."""
    run: _Run | None = None
    for timed in frames:
        if run is None or not run.continues_with(timed):
            if run:
                yield from run.feed(None)
            run = _Run(timed, mix)
        yield from run.feed(timed.frame)
    if run:
        yield from run.feed(None)


class _Run:
    """Sound that is unbroken and of one format, and so goes through one resampler."""

    def __init__(self, first: TimedFrame, mix: Mixer) -> None:
        self._form, self._mix = _form(first.frame), mix
        channels = enumerate(first.frame.layout.channels)
        self._bass = [column for column, channel in channels if channel.name.startswith("LFE")]
        self._end_seconds = first.start_seconds
        self._position = round(first.start_seconds * SAMPLE_RATE_HZ)
        self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE_HZ, frame_size=BLOCK_SAMPLES)

    def continues_with(self, timed: TimedFrame) -> bool:
        on_time = abs(timed.start_seconds - self._end_seconds) < DRIFT_TOLERANCE_SECONDS
        return on_time and not timed.after_damage and _form(timed.frame) == self._form

    def feed(self, frame: av.AudioFrame | None) -> Iterator[tuple[int, np.ndarray]]:
        """Take the next frame, or None to drain the resampler."""
        if frame is not None:
            self._end_seconds += frame.samples / frame.sample_rate
            frame.pts = None  # This class keeps the time; the resampler must not correct it.
        for resampled in self._resampler.resample(frame):
            channels = resampled.to_ndarray().reshape(resampled.samples, -1)
            yield self._position, self._mix(channels, SAMPLE_RATE_HZ, self._bass)
            self._position += resampled.samples


def _mix(channels: np.ndarray) -> np.ndarray:
    """[samples, channels] to mono. A miswired pair would cancel, so then one channel is taken."""
    mean = channels @ np.full(channels.shape[1], 1 / channels.shape[1], "f")
    first = channels[:, 0]
    return first.copy() if abs(mean).max() < 0.05 * abs(first).max() else mean


def _form(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name
