"""One bad video, or too little GPU memory, costs no other video anything."""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import weakref
from contextvars import copy_context
from threading import Event

import av
import numpy as np
import pytest
import soundfile
import torch
from upath import UPath

from erf_tfd import ErfTfdError, UsageError, load_model
from erf_tfd.datasets.labels import read_labels
from erf_tfd.datasets.listing import list_videos
from erf_tfd.errors import DecoderProcessError
from erf_tfd.media.isolation import call_in_subprocess, iterate_in_subprocess
from erf_tfd.model.encoders.factory import build_encoder
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.runtime.stopwatch import Stopwatch
from tests.files import write_media

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
from upath import UPath
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source
next(iter(Picture(Source(UPath(sys.argv[1])), 32)))
"""


def test_a_native_crash_costs_one_call():
    with pytest.raises(DecoderProcessError, match="crashed with status -11"):
        call_in_subprocess(ctypes.string_at, 0)
    assert call_in_subprocess(os.getpid) != os.getpid()


def test_a_hang_costs_one_call(monkeypatch):
    hung = call_in_subprocess(os.getpid)
    with monkeypatch.context() as patch, pytest.raises(DecoderProcessError, match="decoder hung"):
        patch.setattr("erf_tfd.media.isolation.STALL_SECONDS", 0.2)
        call_in_subprocess(signal.pause)
    assert call_in_subprocess(os.getpid) != hung


def test_a_process_serves_again_after_a_stream_that_was_left_unread():
    first = call_in_subprocess(os.getpid)
    numbers = iterate_in_subprocess(iter, range(100))
    assert [next(numbers), next(numbers)] == [0, 1]
    numbers.close()
    assert list(iterate_in_subprocess(iter, "ab")) == ["a", "b"]
    assert call_in_subprocess(os.getpid) == first

    numbers = iterate_in_subprocess(iter, range(100), stop=(stop := Event()))
    next(numbers)
    stop.set()
    numbers.close()
    assert call_in_subprocess(os.getpid) != first


@pytest.mark.parametrize(("kind", "name"), [("video", "picture"), ("audio", "sound")])
def test_a_damaged_stretch_is_noted_and_is_no_forgery(detector, sample, tmp_path, kind, name):
    content = bytearray((sample / "untouched.mp4").read_bytes())
    with av.open(str(sample / "untouched.mp4")) as container:
        for packet in container.demux(**{kind: 0}):
            if packet.size and 4 <= packet.pts * packet.time_base < 4.4:
                content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    (tmp_path / "a.mp4").write_bytes(content)
    result = detector.score(tmp_path / "a.mp4")
    assert (result.verdict, result.segments) == ("real", ())
    [start] = [n.split("gaps at ")[1].split("-")[0] for n in result.notes if f"damaged {name}" in n]
    # Three earlier B-frames may depend on a lost picture, and two more still be in the decoder.
    assert 95 <= round(25 * float(start)) <= 100


def test_running_out_of_memory_shrinks_the_batch(model, many, monkeypatch):
    detector, sources = (
        load_model(model),
        [video.source for video in list_videos([many]).videos[:6]],
    )
    extractor = Extractor(detector.model.encoders.values())
    videos = [found.features for found in extractor.extract(sources, Stopwatch())]
    expected = [r.fake_probability for r in detector.score_features(videos, Stopwatch())]
    fuse, room = detector.model.network.fuse, 2

    def cramped(features):
        if len(features["audio"].mask) > room:
            raise torch.OutOfMemoryError
        return fuse(features)

    monkeypatch.setattr(detector.model.network, "fuse", cramped)
    found = [r.fake_probability for r in detector.score_features(videos, Stopwatch())]
    assert found == pytest.approx(expected, abs=1e-4)
    room = 0
    with pytest.raises(ErfTfdError, match="lacks the memory for one window"):
        detector.score_features(videos, Stopwatch())


def endless(folder):
    soundfile.write(folder / "a.wav", np.zeros(10**6), 1)
    return folder / "a.wav", "limit of 12 hours"


def enormous(folder):
    picture = np.zeros((8200, 8200, 3), np.uint8)
    form = {"frame_times": [0], "sound_spans": (), "draw": lambda seconds: picture}

    def quick(stream):
        stream.cctx.options = {"preset": "ultrafast"}

    return write_media(folder / "a.mp4", prepare_video=quick, **form), "limit of 67,108,864 pixels"


@pytest.mark.parametrize("write", [endless, enormous])
def test_media_past_a_limit_is_refused_within_a_cap_on_memory_and_time(tmp_path, write):
    path, message = write(tmp_path)
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True)
    assert "MediaError" in done.stderr and message in done.stderr


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.json"])
def test_a_list_or_label_file_past_its_limit_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(5 * 10**9)
    with pytest.raises(UsageError, match="5,000,000,000 bytes, over the limit"):
        next(read_labels(UPath(tmp_path / name))) if "json" in name else list_videos(
            [tmp_path / name]
        )


def test_a_context_that_outlives_its_task_keeps_no_model(flows, model, many, tmp_path, monkeypatch):
    """S3's timers hold such contexts in a daemon thread. A tensor freed there at exit aborts."""
    contexts, encoders, time = [], [], Stopwatch.time

    def keeping_the_context(stopwatch, name):
        contexts.append(copy_context())
        return time(stopwatch, name)

    def build(settings):
        encoders.append(weakref.ref(encoder := build_encoder(settings)))
        return encoder

    monkeypatch.setattr(Stopwatch, "time", keeping_the_context)
    monkeypatch.setattr("erf_tfd.model.checkpoint.build_encoder", build)
    flows.score([f"{many}/000.mp4"], tmp_path, model)
    gc.collect()
    assert contexts and [encoder() for encoder in encoders] == [None, None]
