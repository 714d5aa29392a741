"""Tell video and sound from other files by their content. This runs in a decoding process."""

from contextlib import suppress
from itertools import islice

import av
from av.container import InputContainer
from upath import UPath

from erf_tfd.errors import read_error
from erf_tfd.media.container import NO_PROTOCOLS, picture_stream, sound_stream
from erf_tfd.storage.paths import STORAGE_ERRORS

NOT_MEDIA, STILL = "not video or sound", "a still picture"
TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")
"""FFmpeg would draw these as video."""
MOST_PICTURES_IN_A_PHOTO = 4
"""A JPEG file may hold a preview, a depth map and a gain map too."""
MATROSKA_SIGNATURE = b"\x1aE\xdf\xa3"
PHOTO_BRANDS = (b"heic", b"heix", b"mif1", b"avif", b"crx ")


def reason_to_skip(path: UPath) -> str | None:
    """Say why to skip a file, or None. A broken MP4 or Matroska file is kept, and so fails."""
    try:
        with path.open("rb") as file:
            if not (head := file.read(12)):
                return "empty"
            if head[4:8] == b"ftyp":
                return STILL if head[8:] in PHOTO_BRANDS else None
            if head.startswith(MATROSKA_SIGNATURE):
                return None
            file.seek(0)
            # `max_pixels` keeps FFmpeg from decoding a picture just to learn its form.
            unseen = {"max_pixels": "1"}
            with (
                suppress(av.FFmpegError),
                av.open(file, "r", options=unseen, container_options=NO_PROTOCOLS) as container,
            ):
                return _judge(container)
    except STORAGE_ERRORS as error:
        raise read_error(error) from error
    return NOT_MEDIA


def _judge(container: InputContainer) -> str | None:
    name = container.format.name
    if name in TEXT_FORMATS:
        return NOT_MEDIA
    if picture := picture_stream(container):
        n_most = MOST_PICTURES_IN_A_PHOTO if name == "image2" or name.endswith("_pipe") else 1
        packets = (packet for packet in container.demux(picture) if packet.size)
        is_moving = sound_stream(container) or next(islice(packets, n_most, None), None)
        return None if is_moving else STILL
    # Any bytes may look a little like MP3, but have no sample rate.
    sound = sound_stream(container)
    return None if sound and sound.sample_rate else NOT_MEDIA
