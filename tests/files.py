"""Small media files with a known answer: a flash and a beep, from 1.0 to 1.4 s of two seconds."""

import os
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
from upath import UPath

from erf_tfd.media.blocks import join
from erf_tfd.media.picture import Picture
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source

EVENT = (1.0, 1.4)
MP3 = {"sound_codec": "mp3", "rate_hz": 48_000}  # At 44.1 kHz, PyAV's LAME fails on the beep.
STEADY_25_FPS = tuple(np.arange(50) / 25)


def flash(seconds):
    picture = np.full((48, 64, 3), 40, np.uint8)
    if EVENT[0] <= seconds + 1e-6 < EVENT[1]:
        picture[:24, :32] = 255
    return picture


def beep(rate_hz, start=0.0, end=2.0):
    times = np.arange(round(start * rate_hz), round(end * rate_hz)) / rate_hz
    during = (times >= EVENT[0]) & (times < EVENT[1])
    return (0.5 * np.sin(2 * np.pi * 440 * times) * during).astype(np.float32)


def write_media(
    path,
    *,
    frame_times=STEADY_25_FPS,
    draw=flash,
    video_codec="h264",
    sound_spans=((0.0, 2.0),),
    rate_hz=44_100,
    layout="stereo",
    sound_codec="aac",
    options=None,
    prepare_video=lambda stream: None,
):
    with av.open(str(path), "w", options=options) as container:
        if frame_times:
            video = container.add_stream(video_codec, 25)
            video.cctx.height, video.cctx.width = draw(0).shape[:2]
            video.cctx.time_base = Fraction(1, 25 if video_codec == "mpeg4" else 6000)
            prepare_video(video)
        if sound_spans:
            audio = container.add_stream(sound_codec, rate_hz, layout=layout)
        packets = []
        for seconds in frame_times:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(draw(seconds)), format="rgb24")
            frame.time_base = video.cctx.time_base
            frame.pts = round(seconds / frame.time_base)
            packets += video.encode(frame)
        packets += video.encode(None) if frame_times else []
        for start, end in sound_spans:
            samples = beep(rate_hz, start, end)
            for first in range(0, len(samples), 1024):
                packed = samples[first : first + 1024].repeat(audio.cctx.channels)[None]
                frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
                frame.sample_rate, frame.time_base = rate_hz, Fraction(1, rate_hz)
                frame.pts = round(start * rate_hz) + first
                packets += audio.encode(frame)
        packets += audio.encode(None) if sound_spans else []
        container.mux(packets)
    return path


def decode(path, face="whole", sidecar=None, size=32):
    source = Source(UPath(path), sidecar and UPath(sidecar), face)
    return join(Picture(source, size)), join(Sound(source))


def find_flash(picture):
    """When the top left quarter, and no other, is white."""
    white = picture.values[:, 4::20, 4::20].min(axis=-1) > 230
    frames = np.flatnonzero((white.reshape(-1, 4) == [True, False, False, False]).all(axis=1))
    return frames[0] / 25, (frames[-1] + 1) / 25


def find_beep(sound):
    samples = abs(sound.values.ravel())
    loud = np.flatnonzero(samples > 0.3 * samples.max())
    return loud[0] / 16_000, loud[-1] / 16_000


@contextmanager
def keeping_the_date(path):
    """Around a change of the file that leaves its size and time, as `rsync -t` does."""
    before = path.stat()
    yield
    os.utime(str(path), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def write_tracks(path, *tracks, codec="pcm_f32le"):
    """Write each of [samples] or [samples, channels], at 16 kHz, as a sound track of one file."""
    tracks = [np.reshape(samples, (len(samples), -1)).astype("f4") for samples in tracks]
    layouts = [{1: "mono", 2: "stereo", 6: "5.1"}[samples.shape[1]] for samples in tracks]
    with av.open(str(path), "w") as container:
        streams = [container.add_stream(codec, 16_000, layout=layout) for layout in layouts]
        for stream, samples, layout in zip(streams, tracks, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="flt", layout=layout)
            frame.sample_rate, frame.time_base, frame.pts = 16_000, Fraction(1, 16_000), 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return path
