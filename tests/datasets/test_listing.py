import os
import random

import av
import pytest
import soundfile
from PIL import Image

from erf_tfd import UsageError
from erf_tfd.datasets.listing import list_videos
from tests.files import beep, write_media


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def names(*inputs, **options):
    return [video.name for video in list_videos(inputs, **options).videos]


def test_a_folder_is_searched_for_media_at_any_depth(tmp_path):
    touch(tmp_path, "b.MOV", "x [1]/y/a.mp3", "notes.txt", "._b.MOV", ".trash/c.mp4")
    assert names(tmp_path) == ["b.MOV", "x [1]/y/a.mp3"]


def test_other_files_are_told_apart_by_their_content(tmp_path, monkeypatch):
    write_media(tmp_path / "a.ts").rename(tmp_path / "7f3a9c")
    (tmp_path / "upload.bin").write_bytes(write_media(tmp_path / "a.mp4").read_bytes()[:3000])
    soundfile.write(tmp_path / "voice.txt", beep(8000), 8000, format="MP3")
    with av.open(str(tmp_path / "a.mp4")) as mp4, av.open(str(tmp_path / "a.h264"), "w") as raw:
        stream = raw.add_stream_from_template(mp4.streams.video[0])
        for packet in filter(lambda packet: packet.size, mp4.demux(video=0)):
            packet.stream = stream
            raw.mux(packet)
    first, second = (Image.new("RGB", (32, 32), colour) for colour in ("red", "blue"))
    first.save(tmp_path / "moving.gif", save_all=True, append_images=[second])
    first.save(tmp_path / "two.jpg", "MPO", save_all=True, append_images=[second])
    for name in (stills := ["photo.jpg", "photo.png", "photo.webp", "photo.gif"]):
        first.save(tmp_path / name)
    for name in (others := ["README", "notes.txt", "a.json"]):
        (tmp_path / name).write_text("A few words on these files.\n" * 500)
    (tmp_path / "noise.dat").write_bytes(random.Random(0).randbytes(2**20))
    touch(tmp_path, "nothing", ".trash/c.mp4")
    os.mkfifo(tmp_path / "pipe")

    media = ["7f3a9c", "a.h264", "a.mp4", "moving.gif", "upload.bin", "voice.txt"]
    listing = list_videos([tmp_path])
    assert [video.name for video in listing.videos] == media
    assert {path.name: reason for path, reason in listing.skipped.items()} == {
        **dict.fromkeys([*stills, "two.jpg"], "a still picture"),
        **dict.fromkeys([*others, "noise.dat"], "not video or sound"),
        "nothing": "empty",
        ".trash": "hidden",
        "pipe": "not a regular file, or out of reach",
    }
    monkeypatch.setattr(
        "erf_tfd.datasets.file_filter.call_in_subprocess", lambda *_: pytest.fail("opened")
    )
    assert names(tmp_path, earlier=listing.reasons) == media


def test_several_inputs_are_named_below_their_common_root_and_listed_once(tmp_path):
    touch(tmp_path, "one/a.mp4", "two/a.mp4")
    inputs = tmp_path / "one", tmp_path / "two/a.mp4", tmp_path / "one/../one/a.mp4"
    assert names(*inputs) == ["one/a.mp4", "two/a.mp4"]
    assert names(tmp_path / "two/a.mp4") == ["a.mp4"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/a.mp4", "set/b.mp4")
    (tmp_path / "set/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/circle").symlink_to(tmp_path / "set")
    assert names(tmp_path / "set") == ["b.mp4", "linked/a.mp4"]


def test_only_a_silent_video_takes_the_sound_beside_it(tmp_path):
    write_media(tmp_path / "silent.mp4", sound_spans=())
    write_media(tmp_path / "loud.mp4")
    for stem in ("silent", "loud"):
        soundfile.write(tmp_path / f"{stem}.wav", beep(8000), 8000)
    sidecars = {
        v.name: v.source.sidecar and v.source.sidecar.name for v in list_videos([tmp_path]).videos
    }
    assert sidecars == {"loud.mp4": None, "loud.wav": None, "silent.mp4": "silent.wav"}
    assert list_videos([tmp_path / "silent.mp4"]).videos[0].source.sidecar.name == "silent.wav"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "\ufeffclips/a, b.mp4\r\n\r\nclips/c.mp4 \r\n"),
        ("list.csv", '\ufeffid, File\r\n1,"clips/a, b.mp4"\r\n,\r\n2,clips/c.mp4\r\n'),
    ],
)
def test_a_list_counts_from_its_own_folder(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    paths = [str(video.source.path) for video in list_videos([tmp_path / name]).videos]
    assert paths == [str(tmp_path / "clips/a, b.mp4"), str(tmp_path / "clips/c.mp4")]


def test_a_data_set_gives_its_splits_as_face_crops(tmp_path):
    touch(tmp_path, "val_data/x/a.mp4", "test_data/b.mp4", "val_metadata_workshop/a.json")
    assert names(tmp_path) == ["val_data/x/a.mp4", "test_data/b.mp4"]
    [video] = list_videos([tmp_path], split="val").videos
    assert (video.listed_name, video.source.face) == ("x/a.mp4", "whole")
    with pytest.raises(UsageError, match="it has val, test"):
        list_videos([tmp_path], split="train")
