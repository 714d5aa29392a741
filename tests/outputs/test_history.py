"""Which videos are new and which are copies, night after night, with no model."""

import shutil
from dataclasses import replace

from upath import UPath

from erf_tfd.datasets.listing import Video, list_videos
from erf_tfd.feature_cache.recognition import find_digests
from erf_tfd.outputs.history import History
from erf_tfd.outputs.journal import Journal
from erf_tfd.outputs.tables import results_table
from tests.outcomes import make_outcome


def night(videos, out):
    """Run once, and give each video's `new` and `duplicate_of`."""
    history = History(Journal(UPath(out), "x"))
    outcomes = history.recall(list_videos([videos]).videos)
    for index, video in enumerate(outcomes):
        if isinstance(video, Video):
            known = replace(video, source=find_digests([video.source])[0])
            outcomes[index] = replace(make_outcome(video.name, 0.1), video=known)
    outcomes += history.unlisted(outcomes)
    history.close(outcomes)
    rows = results_table(outcomes, "x").to_pylist()
    return {row["video"]: (row["new"], row["duplicate_of"]) for row in rows}


def test_a_copy_stays_the_duplicate_and_is_new_once(tmp_path):
    (videos := tmp_path / "in").mkdir()
    (videos / "m.mp4").write_bytes(b"one")
    (videos / "n.mp4").write_bytes(b"two")
    assert night(videos, tmp_path) == {"m.mp4": (True, None), "n.mp4": (True, None)}
    old = {"m.mp4": (False, None), "n.mp4": (False, None)}
    shutil.copy(videos / "m.mp4", videos / "a.mp4")
    assert night(videos, tmp_path) == old | {"a.mp4": (True, "m.mp4")}
    assert night(videos, tmp_path) == old | {"a.mp4": (False, "m.mp4")}
    videos = videos.rename(tmp_path / "moved")
    assert night(videos, tmp_path) == old | {"a.mp4": (False, "m.mp4")}
    (videos / "m.mp4").unlink()
    assert night(videos, tmp_path) == old | {"a.mp4": (False, None)}


def test_a_copy_that_arrives_as_its_original_moves_is_new(tmp_path):
    (videos := tmp_path / "in").mkdir()
    (videos / "m.mp4").write_bytes(b"one")
    night(videos, tmp_path)
    videos = videos.rename(tmp_path / "moved")
    shutil.copy(videos / "m.mp4", videos / "a.mp4")
    assert night(videos, tmp_path) == {"m.mp4": (False, None), "a.mp4": (True, "m.mp4")}


def test_a_removed_video_that_is_uploaded_again_is_new_and_one_that_returns_is_not(tmp_path):
    (disk := (videos := tmp_path / "in") / "disk").mkdir(parents=True)
    for path in (videos / "stays.mp4", videos / "banned.mp4", disk / "away.mp4"):
        path.write_bytes(path.name.encode())
    night(videos, tmp_path)
    banned, disk = (videos / "banned.mp4").rename(tmp_path / "b"), disk.rename(tmp_path / "disk")
    assert len(night(videos, tmp_path)) == 3
    banned.rename(videos / "again.mp4")
    disk.rename(videos / "mounted")
    old = dict.fromkeys(("stays.mp4", "banned.mp4", "mounted/away.mp4"), (False, None))
    assert night(videos, tmp_path) == old | {"again.mp4": (True, None)}
    assert night(videos, tmp_path) == old | {"again.mp4": (False, None)}
