"""The clips that the benchmarks time."""

import io
import struct
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
from PIL import Image

from erf_tfd.core.clock import FRAME_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.sample import PLANTED, make_streams, speech

MEAN_CLIP_SECONDS = 8.6
MIXED_SECONDS = tuple(share * MEAN_CLIP_SECONDS for share in (0.4, 0.7, 1, 1.3, 1.6))
LOOP_SECONDS, SCENE_LOOP_SECONDS = 4, 2


def write_clips(
    folder: Path, n_clips: int, seconds: Sequence[float] = MIXED_SECONDS, picture: bool = True
) -> list[Path]:
    """224x224, 25 fps, H.264 and AAC, of these lengths in turn."""
    lengths = [round(length * FRAME_RATE_HZ) for length in seconds]
    frames, samples = make_streams(PLANTED, np.tile(speech(), 2 + max(lengths) // 350))
    contents = [
        encode_mp4(frames[:n] if picture else None, samples[: n * SAMPLES_PER_FRAME])
        for n in lengths
    ]
    folder.mkdir()
    paths = [folder / f"{number:05}.mp4" for number in range(n_clips)]
    for number, path in enumerate(paths):
        # A numbered empty box, since a run scores identical files only once.
        path.write_bytes(
            contents[number % len(contents)] + struct.pack(">I4sI", 12, b"free", number)
        )
    return paths


def write_hd(path: Path, seconds: float) -> None:
    """A 1080p talking head with a face to follow, before a moving wall."""
    frames, samples = make_streams({})
    n_frames = LOOP_SECONDS * FRAME_RATE_HZ
    grain = np.random.default_rng(0).integers(90, 160, (136, 240, 3), np.uint8)
    wall = grain.repeat(8, axis=0).repeat(8, axis=1)[:1080]
    framed = np.stack([np.roll(wall, 3 * number, axis=1) for number in range(n_frames)])
    framed[:, 92:-92, 512:-512] = frames[:n_frames].repeat(4, axis=1).repeat(4, axis=2)
    content = encode_mp4(framed, samples[: n_frames * SAMPLES_PER_FRAME], sound_rate_hz=32_000)
    _repeat(content, path, round(seconds / LOOP_SECONDS))


def write_scene(
    path: Path,
    seconds: float,
    height: int = 1080,
    rate_hz: int = FRAME_RATE_HZ,
    codec: str = "libx264",
    n_rows: int = 1,
) -> None:
    """A silent 16:9 grid of `n_rows` by `n_rows` talking heads, before a moving wall."""
    heads, n_frames = make_streams({})[0], SCENE_LOOP_SECONDS * rate_hz
    grain = Image.fromarray(np.random.default_rng(0).integers(90, 160, (135, 240, 3), np.uint8))
    wall, cell = (
        np.asarray(grain.resize((width := height * 16 // 9, height))),
        height // max(1, n_rows),
    )
    options = {"preset": "10" if codec == "libsvtav1" else "veryfast"}
    options |= {"x265-params": "log-level=0"} if codec == "libx265" else {}
    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream(codec, rate_hz, options)
        stream.cctx.width, stream.cctx.height = width, height
        for number in range(n_frames):
            picture = Image.fromarray(np.roll(wall, number * height // (14 * rate_hz), axis=1))
            head = Image.fromarray(heads[number * FRAME_RATE_HZ // rate_hz])
            head = head.resize((cell * 5 // 6,) * 2)
            for row, column in np.ndindex(n_rows, n_rows):
                left = (2 * column + 1) * width // (2 * n_rows) - head.width // 2
                picture.paste(head, (left, row * cell + cell // 12))
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode(None))
    _repeat(file.getvalue(), path, round(seconds / SCENE_LOOP_SECONDS), SCENE_LOOP_SECONDS)


def write_sound(path: Path, seconds: float) -> None:
    samples = make_streams({})[1][: LOOP_SECONDS * FRAME_RATE_HZ * SAMPLES_PER_FRAME]
    _repeat(encode_mp4(None, samples, sound_rate_hz=32_000), path, round(seconds / LOOP_SECONDS))


def _repeat(short: bytes, path: Path, n_times: int, seconds: int = LOOP_SECONDS) -> None:
    with av.open(io.BytesIO(short), "r") as source, av.open(str(path), "w") as target:
        streams = [
            target.add_stream_from_template(stream, opaque=True) for stream in source.streams
        ]
        packets = [(p, p.stream_index, p.pts, p.dts, p.time_base) for p in source.demux() if p.size]
        for turn in range(n_times):
            for packet, index, pts, dts, tick in packets:
                if 0 <= pts * tick < seconds:
                    copy, shift = av.Packet(bytes(packet)), int(turn * seconds / tick)
                    copy.pts, copy.dts, copy.time_base = pts + shift, dts + shift, tick
                    copy.stream, copy.is_keyframe = streams[index], packet.is_keyframe
                    target.mux(copy)
