"""How often genuine material is accused when it is long, or has a low bitrate.

python benchmarks/false_alarms.py GENUINE... [--model DIR]

Of a folder, only the speakers that `erf-tfd forge` holds out of training are used. Files are used
as given. The speech is played end to end, and each video is scored at falling bitrates.
long_recordings.py measures the picture of long video.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import typer
from scipy.signal.windows import tukey
from upath import UPath

from erf_tfd import load_model
from erf_tfd.core.clock import SAMPLE_RATE_HZ, SAMPLES_PER_FRAME
from erf_tfd.forge.footage import SIZE
from erf_tfd.forge.material import split_material
from erf_tfd.forge.recordings import Kind, list_recordings
from erf_tfd.forge.writer import encode_mp4
from erf_tfd.media.blocks import join
from erf_tfd.media.picture import Picture
from erf_tfd.media.sound import Sound
from erf_tfd.media.source import Source

LONG_SECONDS = 600
# H.264's CRF and AAC's bits a second. The web's usual two seconds lie between key frames.
QUALITIES = ((23, 64_000), (32, 32_000), (38, 24_000))
KEY_FRAME_INTERVAL = 50


def find_sources(genuine: Sequence[Path], kind: Kind) -> list[Source]:
    sources = []
    for folders in (True, False):
        if paths := [UPath(path) for path in genuine if path.is_dir() == folders]:
            sources += [
                Source(recording.source.path)
                for split, material in split_material(list_recordings(paths), [], seed=0).items()
                if split != "train" or not folders
                for recordings in material.genuine.get(kind, [])
                for recording in recordings
            ]
    return sources


def cases(genuine: Sequence[Path]) -> Iterator[tuple[str, list[bytes]]]:
    if voices := [join(Sound(source)).values.ravel() for source in find_sources(genuine, "sound")]:
        faded = [voice * tukey(len(voice), 2 * SAMPLES_PER_FRAME / len(voice)) for voice in voices]
        speech = np.concatenate(faded, dtype=np.float32)[: LONG_SECONDS * SAMPLE_RATE_HZ]
        yield "speech, end to end", [encode_mp4(None, speech)]
    videos = [
        (join(Picture(source, SIZE)), join(Sound(source)).values.ravel())
        for source in find_sources(genuine, "video")
    ]
    for crf, sound_bits in QUALITIES if videos else ():
        files = [
            encode_mp4(
                picture.values,
                samples if len(samples) else None,
                crf=crf,
                key_frame_interval=KEY_FRAME_INTERVAL,
                sound_bits_per_second=sound_bits,
            )
            for picture, samples in videos
            if picture.present.all()  # A frame with no face would be written as a black one.
        ]
        yield f"video, CRF {crf}", files


def main(genuine: list[Path], model: Path | None = None) -> None:
    detector = load_model(model)
    print(f"{'':<20}{'minutes':>8}{'kbit/s':>8}{'flagged':>12}{'segments an hour':>18}")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "clip.mp4")
        for name, files in cases(genuine):
            results = []
            for content in files:
                path.write_bytes(content)
                results.append(detector.score(path))
            seconds = sum(result.duration_seconds for result in results)
            bitrate = 8 * sum(map(len, files)) / seconds / 1000
            flagged = f"{sum(result.verdict == 'fake' for result in results)} of {len(results)}"
            hourly = sum(len(result.segments) for result in results) * 3600 / seconds
            print(f"{name:<20}{seconds / 60:>8.1f}{bitrate:>8.0f}{flagged:>12}{hourly:>18.1f}")


if __name__ == "__main__":
    typer.run(main)
