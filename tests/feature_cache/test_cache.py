import copy
import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from upath import UPath

from erf_tfd.feature_cache.pruning import inspect
from erf_tfd.media.source import Source
from erf_tfd.pipeline.extractor import Extractor
from erf_tfd.pipeline.sharding import SHARD_VIDEOS, plan_shards
from erf_tfd.runtime.stopwatch import Stopwatch
from erf_tfd.training.augmentation import Augmentation
from tests.files import beep, keeping_the_date, write_media


@pytest.fixture
def source(tmp_path):
    video = write_media(tmp_path / "a.mp4", sound_spans=())
    soundfile.write(tmp_path / "a.wav", beep(8000), 8000)
    return Source(UPath(video), UPath(tmp_path / "a.wav"), "whole")


def extract(model, source, cache):
    """The features, and the modalities that had to be encoded."""
    stopwatch = Stopwatch()
    [extraction] = Extractor(model.encoders.values(), UPath(cache)).extract([source], stopwatch)
    return extraction.features, {m for m in model.encoders if f"{m} encoder" in stopwatch.seconds}


@pytest.mark.parametrize("remote", [False, True])
def test_a_second_run_extracts_nothing_and_gives_the_same(detector, source, tmp_path, remote):
    cache = f"memory://{tmp_path.name}" if remote else tmp_path / "cache [1]"
    (fresh, first), (cached, second) = (extract(detector.model, source, cache) for _ in range(2))
    assert (first, second) == ({"audio", "visual"}, set())
    for modality in fresh:
        np.testing.assert_equal(vars(fresh[modality]), vars(cached[modality]))
        assert cached[modality].values.dtype == np.float16


def test_each_augmented_copy_has_its_own_entry(detector, source, tmp_path):
    cache = Extractor([detector.model.audio], UPath(tmp_path / "cache"))
    copies = [source, *(replace(source, filters=(Augmentation(seed),)) for seed in (1, 2, 1))]
    fresh = [bool(cache.extract([own], Stopwatch())[0].fresh) for own in copies]
    assert fresh == [True, True, True, False]


def test_each_change_extracts_only_what_it_touches(detector, source, tmp_path):
    model, cache = copy.deepcopy(detector.model), tmp_path / "cache"
    extract(model, source, cache)
    model.network.audio.classifier.linear.bias.data += 1
    assert extract(model, source, cache)[1] == set()
    model.visual.output[0].bias.data += 1
    assert extract(model, source, cache)[1] == {"visual"}
    os.utime(source.path, (1, 1))
    assert extract(model, source, cache)[1] == set()
    with keeping_the_date(source.sidecar):
        soundfile.write(str(source.sidecar), beep(8000) / 2, 8000)
    assert extract(model, source, cache)[1] == {"audio"}
    with keeping_the_date(source.path):
        source.path.write_bytes(source.path.read_bytes().replace(b"Lavf", b"lavf"))
    assert extract(model, source, cache)[1] == {"audio", "visual"}
    tracked, _ = extract(model, Source(source.path, source.sidecar, "track"), cache)
    assert not tracked["visual"].present.any()


def test_a_copy_is_not_extracted_and_an_unchanged_file_is_not_read(
    detector, source, tmp_path, monkeypatch
):
    extract(detector.model, source, cache := tmp_path / "cache")
    names = {source.path: "b.mp4", source.sidecar: "b.wav"}
    moved = Source(*(UPath(shutil.copy(str(p), tmp_path / n)) for p, n in names.items()), "whole")
    assert extract(detector.model, moved, cache)[1] == set()
    monkeypatch.setattr(
        "erf_tfd.media.digests.iterate_in_subprocess", lambda *_, **__: pytest.fail("read")
    )
    for unchanged in (source, moved):
        features, encoded = extract(detector.model, unchanged, cache)
        assert len(features) == 2 and not encoded


@pytest.mark.parametrize("change", ["face", "upgrade"])
def test_pruning_drops_superseded_rows(detector, source, tmp_path, monkeypatch, change):
    extract(detector.model, source, cache := UPath(tmp_path / "cache"))
    if change == "face":
        source = Source(source.path, source.sidecar, "track")
    else:
        monkeypatch.setattr("erf_tfd.feature_cache.keys.EXTRACTION_VERSION", 99)
    extract(detector.model, source, cache)
    assert len(list(cache.glob("visual-*/*"))) == 2
    for waste in (waste for folder in inspect(cache) for waste in folder.waste):
        waste.remove()
    assert [len(list(cache.glob(f"{m}-*/*"))) for m in ("audio", "visual")] == [1, 1]
    assert extract(detector.model, source, cache)[1] == set()


@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_a_damaged_shard_is_extracted_again(detector, source, tmp_path, damage):
    extract(detector.model, source, tmp_path / "cache")
    [shard] = (tmp_path / "cache").glob("audio-*/*.parquet")
    content = shard.read_bytes()
    rest = b"" if damage == "truncated" else bytes(50) + content[5050:]
    shard.write_bytes(content[:5000] + rest)
    assert extract(detector.model, source, tmp_path / "cache")[1] == {"audio"}
    assert extract(detector.model, source, tmp_path / "cache")[1] == set()


def test_shards_open_in_plain_pandas(detector, source, tmp_path):
    features, _ = extract(detector.model, source, tmp_path / "cache")
    [folder] = (tmp_path / "cache").glob("visual-*")
    row = pd.read_parquet(folder).iloc[0]
    assert row.source == str(source.path)
    np.testing.assert_equal(row.features.reshape(-1, row.width), features["visual"].values)


@pytest.mark.parametrize(
    ("n_videos", "first", "last_full"), [(3, 1, 1), (24, 6, 6), (500, SHARD_VIDEOS, 8)]
)
def test_shards_hold_every_video_in_order_and_shrink(monkeypatch, n_videos, first, last_full):
    monkeypatch.setattr("erf_tfd.pipeline.sharding.count_cores", lambda: 2)
    shards = plan_shards(range(n_videos), lambda number: Source(UPath(f"{number}.mp4")))
    assert [number for shard in shards for number in shard] == list(range(n_videos))
    assert (len(shards[0]), len(shards[-2])) == (first, last_full)
