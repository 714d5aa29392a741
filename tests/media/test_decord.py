"""The optional reader gives the default one's frames, or refuses the file."""

from importlib.util import find_spec

import numpy as np
import pytest
from upath import UPath

from erf_tfd.errors import MediaError, UsageError
from erf_tfd.feature_cache.keys import feature_key
from erf_tfd.media.blocks import join
from erf_tfd.media.isolation import decode_in_subprocess
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source

pytestmark = pytest.mark.skipif(not find_spec("decord"), reason="decord is not installed")

ROUNDING_LEVELS = 3
"""Builds of FFmpeg round colours differently."""


def read(path, reader):
    return join(
        decode_in_subprocess(Picture(Source(UPath(path), face="whole", reader=reader), 224))
    )


def assert_same_frames(path):
    found, expected = read(path, "decord"), read(path, "pyav")
    assert found.present.tolist() == expected.present.tolist()
    assert (
        np.abs(found.values.astype(int) - expected.values).mean(axis=(1, 2, 3)).max()
        < ROUNDING_LEVELS
    )


def test_a_clip_like_ddl_avs_has_the_same_frames(sample):
    assert_same_frames(sample / "forged.mp4")


def test_an_awkward_file_is_read_right_or_refused(data):
    refused = set()
    for path in [*(data / "timing").iterdir(), *data.glob("containers/*10bit.webm")]:
        try:
            assert_same_frames(path)
        except MediaError as error:
            assert "decord would misread this file" in str(error)
            refused.add(path.name)
    assert refused > {"vlate.mp4", "trim1s.mp4", "avi.avi", "ts.ts", "av1.mp4", "rot.mp4"}
    assert not refused & {"base.mp4", "fps30.mp4", "vp9.webm"}


def test_a_damaged_picture_is_refused(sample, tmp_path):
    content = bytearray((sample / "forged.mp4").read_bytes())
    content[len(content) // 3 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 3)
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(MediaError, match="the picture is damaged"):
        read(tmp_path / "a.mp4", "decord")


def test_one_variable_chooses_the_reader_and_its_own_cache_entries(sample, monkeypatch):
    default = Source(path := UPath(sample / "forged.mp4"), digest="0")
    monkeypatch.setenv("ERF_TFD_READER", "decord")
    assert feature_key(Source(path, digest="0"), "visual", "") != feature_key(default, "visual", "")
    monkeypatch.setenv("ERF_TFD_READER", "opencv")
    with pytest.raises(UsageError, match="pyav or decord, not 'opencv'"):
        Source(path)
