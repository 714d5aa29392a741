import os
import shutil

import pandas as pd

from tests.commands import invoke
from tests.flows.runs import write_videos


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_prune_lists_and_then_removes_only_its_own_waste(flows, model, tmp_path):
    videos, cache = tmp_path / "videos", tmp_path / "cache"
    flows.extract([write_videos(videos, range(8))], cache, model)
    (videos / "000.mp4").unlink()
    os.utime(videos / "001.mp4", (1, 1))
    shutil.move(write_videos(tmp_path / "other", [9]) + "/009.mp4", videos / "002.mp4")
    [audio] = cache.glob("audio-*")
    shard = next(audio.iterdir())
    waste = [audio / f"{'d' * 32}.parquet", audio / f".{'a' * 32}.draft"]
    for path in waste:
        path.write_bytes(shard.read_bytes()[:500])
        os.utime(path, (1, 1))
    foreign = [audio / "notes.txt", audio / f".{'b' * 32}.draft", cache / shard.name]
    foreign += [audio / "mine.parquet", audio / f"{'f' * 32}.parquet"]
    for path in foreign:
        path.write_text("not to be touched")
    pd.DataFrame({"key": ["a"]}).to_parquet(audio / f"{'e' * 32}.parquet")
    foreign += [audio / f"{'e' * 32}.parquet"]
    other = shutil.copytree(next(cache.glob("visual-*")), cache / f"visual-{'0' * 16}")
    before = files(cache)

    _, own, *_ = invoke("cache", "info", cache).stdout.splitlines()
    assert [own.split()[column] for column in (0, 1, 3)] == [audio.name, "6", "2"]
    listed = invoke("cache", "prune", cache).stdout
    assert all(str(path) in listed for path in waste) and files(cache) == before

    invoke("cache", "prune", cache, "--yes", "--only-for", model)
    assert not any(path.exists() for path in waste) and not files(other)
    assert all(path.read_bytes() == before[path] for path in foreign)
    assert "nothing to prune" in invoke("cache", "prune", cache).stdout
    counts = flows.extract([videos], cache, model).counts
    assert (counts.cached, counts.extracted) == (6, 1)
