"""AV-Deepfake1M++, as its archives unpack."""

import json

import pytest
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.datasets.layouts import find_splits
from erf_tfd.datasets.listing import list_videos
from erf_tfd.outputs.submission import read_predictions


def unpack(root, name, files, folder=None):
    for file in files:
        path = root / (folder or f"{name}/{name}") / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    if name.startswith("test"):
        (root / f"{name}_files.txt").write_text("\n".join(files))
    else:
        records = [{"file": file, "modify_type": "real"} for file in files]
        (root / f"{name}_metadata.json").write_text(json.dumps(records))


@pytest.mark.parametrize(
    ("given", "split"), [("", "testB"), ("", "testb"), ("testB_files.txt", None)]
)
def test_a_test_split_is_keyed_by_its_lists_names(tmp_path, given, split):
    unpack(tmp_path, "testA", ["000001.mp4"])
    unpack(tmp_path, "testB", ["000002.mp4", "000001.mp4"])
    (tmp_path / "testB/testB/000002.mp4").rename(tmp_path / "testB/testB/unlisted.mp4")
    videos = list_videos([tmp_path / given], split).videos
    assert [(v.listed_name, str(v.source.path), v.layout) for v in videos] == [
        (name, str(tmp_path / "testB/testB" / name), "av1m")
        for name in ("000002.mp4", "000001.mp4")
    ]


@pytest.mark.parametrize(
    ("file", "folder"), [("a/real.mp4", "val/val"), ("a/real.mp4", "val"), ("val/real.mp4", "val")]
)
def test_labels_find_their_videos_at_either_depth(tmp_path, file, folder):
    unpack(tmp_path, "val", [file], folder)
    [split] = find_splits(UPath(tmp_path))
    assert split.videos() == [label.file for label in split.labels()] == [file]
    assert split.locate(file).exists()


def test_a_wrong_split_is_told_the_right_ones(tmp_path):
    for name in ("val", "testA", "testB"):
        unpack(tmp_path, name, ["a.mp4"])
    with pytest.raises(UsageError, match="no split 'test': it has val, testA, testB"):
        list_videos([tmp_path], "test")


def test_the_submissions_keys_are_the_lists_names(flows, tmp_path):
    unpack(tmp_path / "set", "testB", names := ["000001.mp4", "more/000001.mp4"])
    flows.score([str(tmp_path / "set")], tmp_path / "out", split="testB")
    assert sorted(read_predictions(UPath(tmp_path / "out"))) == names
