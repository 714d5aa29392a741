"""Read, filter and write video with FFmpeg alone, sharing no code with what a model trains on."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

RATE_HZ, SOUND_RATE_HZ = 25, 44_100
TICK = Fraction(1, RATE_HZ)


@dataclass(frozen=True)
class Video:
    frames: Iterable[np.ndarray]
    """RGB bytes, at 25 fps."""
    filters: str = "null"
    """FFmpeg's, with a comma and a space between them."""
    samples: np.ndarray | None = None
    rate_hz: int = RATE_HZ
    """After the filters."""
    crf: int = 16
    pixel_format: str = "yuv420p"
    stateless: bool = False
    """Whether clips can share the filters. A change of colour space takes seconds to set up."""


def decode_frames(path: Path) -> Iterator[np.ndarray]:
    reformat = VideoReformatter().reformat
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            yield reformat(frame, format="rgb24").to_ndarray()


@lru_cache(maxsize=64)
def read_frames(path: Path) -> np.ndarray:
    return np.stack([*decode_frames(path)])


def read_samples(path: Path) -> np.ndarray:
    resampler = av.AudioResampler("flt", "mono", SOUND_RATE_HZ)
    with av.open(str(path)) as container:
        pieces = map(resampler.resample, chain(container.decode(audio=0), [None]))
        return np.concatenate([frame.to_ndarray()[0] for piece in pieces for frame in piece])


def write(video: Video, path: Path) -> None:
    """Encode as H.264 and AAC. The file gets its name only when it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frames, partial = _filter(video), path.with_suffix(".partial")
    if not (first := next(frames, None)):
        raise SystemExit(f"there is no picture to write to {path}")
    with av.open(str(partial), "w", format="mp4") as container:
        options = {"crf": str(video.crf), "preset": "veryfast", "g": "50", "threads": "1"}
        picture = container.add_stream("h264", video.rate_hz, options)
        for name in ("width", "height", "color_trc", "color_primaries", "colorspace"):
            setattr(picture.cctx, name, getattr(first, name))
        picture.cctx.pix_fmt = video.pixel_format
        if video.samples is not None:
            sound = container.add_stream("aac", SOUND_RATE_HZ, layout="mono")
            sound.cctx.bit_rate = 128_000
            whole = av.AudioFrame.from_ndarray(video.samples[None].astype("f4"), "flt", "mono")
            whole.sample_rate, whole.pts = SOUND_RATE_HZ, 0
            container.mux(sound.encode(whole) + sound.encode(None))
        for frame in chain([first], frames, [None]):
            container.mux(picture.encode(frame))
    partial.replace(path)


def _filter(video: Video) -> Iterator[av.VideoFrame]:
    build, graph = _shared_graph if video.stateless else _new_graph, None
    for number, values in enumerate(video.frames):
        frame = av.VideoFrame.from_ndarray(values, format="rgb24")
        frame.pts, frame.duration, frame.time_base = number, 1, TICK
        graph = graph or build(video.filters, video.pixel_format, frame.width, frame.height)
        yield from _pass_through(graph, frame)
    if graph and not video.stateless:
        yield from _pass_through(graph, None)


def _new_graph(filters: str, pixel_format: str, width: int, height: int) -> av.filter.Graph:
    graph, steps = av.filter.Graph(), [*filters.split(", "), f"format={pixel_format}"]
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(None, width, height, "rgb24", time_base=TICK),
        *(graph.add(*step.split("=", 1)) for step in steps),
        graph.add("buffersink"),
    ).configure()
    return graph


_shared_graph = cache(_new_graph)


def _pass_through(graph: av.filter.Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    graph.vpush(frame)
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.vpull()
