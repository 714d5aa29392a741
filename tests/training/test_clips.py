"""Checking, splitting, augmenting and reading the training clips."""

import json
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.datasets.labels import Label
from erf_tfd.media.blocks import Block, join
from erf_tfd.media.source import Source
from erf_tfd.model.checkpoint import new_model
from erf_tfd.settings.schema import load_preset
from erf_tfd.training.augmentation import Augmentation, Stretch, with_copies
from erf_tfd.training.batches import Batches
from erf_tfd.training.examples import Example, Examples
from erf_tfd.training.reading import CacheReader, Reader
from erf_tfd.training.splits import hold_out, read_dataset
from tests.files import decode, find_beep, write_media, write_tracks
from tests.training.clips import tiny_settings, write_clip, write_table

SETTINGS = load_preset("paper").training


def example(file, n_frames=50, modalities=("audio",), **record):
    label = Label(file=file, **({"fake_segments": []} | record))
    return Example(Source(UPath(file)), label, modalities, n_frames)


def test_every_fault_is_named_with_its_record_or_left_out_on_request(tmp_path):
    table = write_table(tmp_path)
    for name in ("late", "early", "slack"):
        write_clip(tmp_path / f"{name}.mp4")
    write_clip(tmp_path / "mute.mp4", streams=["visual"])
    (tmp_path / "text.mp4").write_text("not a video")
    write_tracks(tmp_path / "two.mov", np.zeros(16_000), np.zeros(16_000))
    faults = {
        "two.mov,audio,0,0.5": "it has several sound tracks",
        "late.mp4,audio,1,2.5": "the segment [1, 2.5] is outside the clip's 1.",
        "early.mp4,audio,-1,0.5": "the segment [-1, 0.5] is outside",
        "lost.mp4,,,": f"there is no {tmp_path}/lost.mp4",
        "mute.mp4,both,0,1": "it has audio segments, but no such stream",
        "text.mp4,,,": "not a media file",
        "C:/a.mp4,,,": "there is no C:/a.mp4 on this machine",
    }
    table.write_text(table.read_text() + "\n".join([*faults, "slack.mp4,visual,1,1.36"]))
    with pytest.raises(UsageError, match="7 clips to mend") as error:
        read_dataset(table, SETTINGS)
    for line, (row, cause) in enumerate(faults.items(), 12):
        assert f"labels.csv, line {line} ({row.split(',')[0]}): {cause}" in str(error.value)
    assert len(read_dataset(table, SETTINGS, skip_faulty=True).training) == 5


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"fake_segments": [[1, 0.5]]}, "the segment [1.0, 0.5] ends before it starts"),
        ({"modify_type": "both_modified"}, "it is fake, but has no audio or visual segments"),
        ({"modify_type": "both_modified", "audio_fake_segments": [[0, 1]]}, "no visual segments"),
    ],
)
def test_a_faulty_json_record_is_named(tmp_path, record, cause):
    write_clip(tmp_path / "train/a.mp4")
    records = [{"file": "a.mp4", "modify_type": "real"}, {"file": "a.mp4", **record}]
    (tmp_path / "train_metadata.json").write_text(json.dumps(records))
    with pytest.raises(UsageError, match=rf"record 2 \(a\.mp4\): .*{re.escape(cause)}"):
        read_dataset(UPath(tmp_path), SETTINGS)


def test_a_set_with_no_val_split_gives_up_some_of_each_class(tmp_path):
    dataset = read_dataset(write_table(tmp_path, ["train"], n_clips=8), SETTINGS)
    assert sorted(e.label.is_fake for e in dataset.validation) == [False, True]
    assert len(dataset.training) == 6


@pytest.mark.parametrize("seed", range(3))
def test_a_source_video_and_all_that_is_made_from_it_stay_together(seed):
    clips = []
    for n in range(50):
        clips += [
            example(f"{n}/real.mp4", original=f"corpus/{n}.mp4"),
            example(f"{n}/a.mp4", original=f"{n}/real.mp4", fake_segments=[[0, 1]]),
            example(f"{n}/b.mp4", original=f"corpus/{n}.mp4", fake_segments=[[0, 1]]),
        ]
    families = hold_out(Examples(clips), 0.2, seed).reshape(50, 3).sum(axis=1)
    assert sorted(families) == [0] * 40 + [3] * 10


def test_a_list_of_clips_takes_a_few_bytes_each():
    clip, peaks = example("a.mp4", fake_segments=[[0, 1]]), []
    for _ in range(3):  # A peak also counts first imports, and threads that other tests left.
        tracemalloc.start()
        examples = Examples(replace(clip, n_frames=n) for n in range(5000))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks) < 50 * len(examples)
    assert examples[4321] == replace(clip, n_frames=4321)


def test_an_epoch_has_each_clip_once_and_a_long_one_more_often():
    clips = [example("a", 40 + n, ("audio", "visual")[: 1 + n % 2]) for n in range(21)]
    examples = Examples([*clips, example("long", 1600)])
    plan = Batches(examples, None, 4, 512, {}).plan(np.random.default_rng(0))
    assert sorted(np.concatenate(plan)) == [*range(21), 21, 21, 21]
    assert all(len(batch) <= 4 and len(set(examples.kinds[batch])) == 1 for batch in plan)


@given(st.lists(st.integers(1, 9), min_size=1), st.integers(0, 30), st.integers(1, 30))
def test_a_stretch_is_a_slice(sizes, start, length):
    frames = np.arange(sum(sizes))
    blocks = [Block(part, part >= 0) for part in np.split(frames, np.cumsum(sizes)[:-1])]
    kept = join(Stretch(range(start, start + length))("audio", blocks))
    assert kept.values.tolist() == frames[start : start + length].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_augmentation_changes_both_streams_and_moves_nothing_in_time(tmp_path, seed):
    picture, sound = decode(write_media(tmp_path / "a.mp4"))
    seen, heard = (
        join(Augmentation(seed)(*x)) for x in (("visual", [picture]), ("audio", [sound]))
    )
    assert not np.array_equal(seen.values, picture.values)
    assert not np.allclose(heard.values, sound.values, atol=1e-3)
    assert np.flatnonzero(seen.values.max(axis=(1, 2, 3)) > 150).tolist() == list(range(25, 35))
    assert find_beep(heard) == pytest.approx((1.0, 1.4), abs=0.03)


def test_augmented_copies_are_cached_beside_their_clip(tmp_path):
    dataset = read_dataset(write_table(tmp_path), SETTINGS)
    encoders, examples = (
        new_model(tiny_settings(tmp_path)).encoders,
        with_copies(dataset.training, 2),
    )
    CacheReader(encoders, dataset.faults, UPath(tmp_path / "cache")).fill(examples, "")
    shards = sorted((tmp_path / "cache").rglob("*.parquet"))
    reader = CacheReader(encoders, dataset.faults, UPath(tmp_path / "cache"))
    for modality in encoders:
        assert len({reader.read(clip)[modality].values.tobytes() for clip in examples}) == 12
    assert sorted((tmp_path / "cache").rglob("*.parquet")) == shards
    fresh = Reader(encoders, dataset.faults).read(examples[1])
    assert np.array_equal(fresh["audio"].values, reader.read(examples[1])["audio"].values)


def test_the_media_and_the_cache_give_the_same_batch(tmp_path):
    dataset = read_dataset(write_table(tmp_path), SETTINGS)
    backbones = {m: e.backbone for m, e in new_model(tiny_settings(tmp_path)).encoders.items()}
    readers = (
        Reader(backbones, dataset.faults),
        CacheReader(backbones, dataset.faults, UPath(tmp_path)),
    )
    decoded, cached = (
        Batches(dataset.training, reader, 4, 20, {}).load(np.arange(4), np.random.default_rng(0))
        for reader in readers
    )
    assert decoded.features["visual"].values.equal(cached.features["visual"].values)
    bright = decoded.features["visual"].values.amax(dim=-1) > 200
    for frames, [(start, end)] in zip(
        bright, decoded.segments["visual"].round().int(), strict=True
    ):
        assert frames.nonzero().flatten().tolist() == list(range(start, end))


def test_fine_tuning_takes_a_mark_on_a_file_with_several_sound_tracks(tmp_path):
    write_tracks(tmp_path / "two.mov", np.zeros(16_000), np.zeros(16_000))
    (marks := UPath(tmp_path / "marks.csv")).write_text("file,modality,start,end\ntwo.mov,any,,")
    settings = load_preset("base").training
    settings = settings.model_copy(update={"encoder_epochs": {"audio": 0, "visual": 0}})
    assert len(read_dataset(marks, settings, fine_tuning=True).training) == 1
    with pytest.raises(UsageError, match="several sound tracks"):
        read_dataset(marks, settings)
