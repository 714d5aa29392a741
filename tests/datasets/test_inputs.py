import pytest
import soundfile

from erf_tfd import UsageError
from erf_tfd.datasets.inputs import list_videos
from tests.files import beep, write_media


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def names(*inputs, **options):
    return [video.name for video in list_videos(inputs, **options)]


def test_a_folder_is_searched_for_media_at_any_depth(tmp_path):
    touch(tmp_path, "b.MOV", "x [1]/y/a.mp3", "notes.txt", "._b.MOV", ".trash/c.mp4")
    assert names(tmp_path) == ["b.MOV", "x [1]/y/a.mp3"]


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
    sidecars = {v.name: v.source.sidecar and v.source.sidecar.name for v in list_videos([tmp_path])}
    assert sidecars == {"loud.mp4": None, "loud.wav": None, "silent.mp4": "silent.wav"}
    assert list_videos([tmp_path / "silent.mp4"])[0].source.sidecar.name == "silent.wav"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "\ufeffclips/a, b.mp4\r\n\r\nclips/c.mp4 \r\n"),
        ("list.csv", '\ufeffid, File\r\n1,"clips/a, b.mp4"\r\n,\r\n2,clips/c.mp4\r\n'),
    ],
)
def test_a_list_counts_from_its_own_folder(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    paths = [str(video.source.path) for video in list_videos([tmp_path / name])]
    assert paths == [str(tmp_path / "clips/a, b.mp4"), str(tmp_path / "clips/c.mp4")]


def test_a_data_set_gives_its_splits_as_face_crops(tmp_path):
    touch(tmp_path, "val_data/x/a.mp4", "test_data/b.mp4", "val_metadata_workshop/a.json")
    assert names(tmp_path) == ["val_data/x/a.mp4", "test_data/b.mp4"]
    [video] = list_videos([tmp_path], split="val")
    assert (video.listed_name, video.source.face) == ("x/a.mp4", "whole")
    with pytest.raises(UsageError, match="it has val, test"):
        list_videos([tmp_path], split="train")
