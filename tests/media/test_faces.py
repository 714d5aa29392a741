from unittest.mock import Mock, create_autospec

import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut, coffee
from upath import UPath

from erf_tfd.media import tracking
from erf_tfd.media.blocks import join
from erf_tfd.media.canvas import Canvas
from erf_tfd.media.faces import find_close_up, find_face
from erf_tfd.media.picture import Picture
from erf_tfd.media.source import Source
from tests.files import decode, write_media

SCENE = np.asarray(Image.fromarray(coffee()).resize((640, 360)))


def with_face(left):
    picture = SCENE.copy()
    picture[60:280, left : left + 200] = astronaut()[10:230, 125:325]
    return picture


def track(tmp_path, draw, face="auto"):
    return decode(write_media(tmp_path / "a.mp4", draw=draw, sound_spans=()), face, size=112)[0]


def test_a_moving_face_stays_in_the_middle_of_its_crop(tmp_path):
    picture = track(tmp_path, lambda seconds: with_face(300 + round(25 * seconds)))
    assert picture.present.all()
    for crop in picture.values[::12]:
        face = find_face(crop)
        assert (face.x, face.y, face.side) == pytest.approx((56, 56, 62), abs=24)


def test_the_box_shrinks_with_a_face_that_recedes(tmp_path):
    def draw(seconds):
        side = round(320 * 0.55 ** min(1, seconds))
        picture, face = Image.new("RGB", (640, 360), "grey"), astronaut()[10:210, 125:325]
        picture.paste(
            Image.fromarray(face).resize((side, side)), (320 - side // 2, 170 - side // 2)
        )
        return np.asarray(picture)

    picture = track(tmp_path, draw)
    assert picture.present.all()
    assert find_face(picture.values[-1]).side > 44  # In a box that kept its size, it would be 34.


def test_a_quick_move_is_no_cut(tmp_path):
    assert track(tmp_path, lambda t: with_face(300 + round(17 * np.sin(4 * t)))).present.all()


def test_a_cut_to_a_face_in_the_same_place_leaves_a_gap(tmp_path):
    present = track(tmp_path, lambda t: with_face(300) if t < 1 else 255 - with_face(300)).present
    assert present[:25].all() and not present[25]


def test_the_box_of_a_still_face_is_steady(tmp_path):
    crops = track(tmp_path, lambda _: with_face(300)).values.astype(int)
    assert abs(crops - crops[0]).mean(axis=(1, 2, 3)).max() < 1.5


def test_a_stretch_with_no_face_is_not_evidence(tmp_path):
    present = track(tmp_path, lambda t: SCENE if 0.6 <= t < 1.2 else with_face(40)).present
    assert present[:15].all() and not present[15:30].any() and present[42:].all()


@pytest.mark.parametrize(("face", "expected"), [("auto", True), ("track", False)])
def test_small_square_frames_are_used_whole_unless_told(tmp_path, face, expected):
    assert (track(tmp_path, lambda _: SCENE[:224, :224], face).present == expected).all()


def test_a_head_that_sways_does_not_move_the_box(tmp_path, monkeypatch):
    """A box that starts to glide looks like a forgery's start."""
    draw_part = create_autospec(Canvas.draw_part, side_effect=Canvas.draw_part)
    monkeypatch.setattr(Canvas, "draw_part", draw_part)
    assert track(tmp_path, lambda t: with_face(300 + round(17 * np.sin(1.5 * t)))).present.all()
    assert len({call.args[2:] for call in draw_part.call_args_list}) == 1


@pytest.mark.parametrize("turns", range(4))
def test_there_is_no_face_in_a_still_life(turns):
    assert find_face(np.rot90(SCENE, turns)) is find_close_up(np.rot90(SCENE, turns)) is None


def read(tmp_path, draw, n_frames):
    times = tuple(np.arange(n_frames) / 25)
    path = write_media(tmp_path / "a.mp4", frame_times=times, draw=draw, sound_spans=())
    return join(picture := Picture(Source(UPath(path)), 64)), picture


def test_a_face_that_overfills_the_picture_is_followed_throughout(tmp_path):
    close_up = np.asarray(Image.fromarray(astronaut()[88:160, 160:288]).resize((320, 180)))
    assert find_face(close_up) is None
    block, picture = read(tmp_path, lambda _: close_up, 110)
    assert block.present.all() and picture.is_revised
    left, _, right, _ = picture.track.box_within(0, 4)
    assert (left + right) / 2 == pytest.approx(0.5, abs=0.06) and right - left > 0.5


def test_a_face_that_is_never_missed_keeps_its_stored_features(tmp_path):
    assert not read(tmp_path, lambda _: with_face(300), 15)[1].is_revised


@pytest.mark.parametrize(("speed", "n_full"), [(0, 1), (200, 4)])
def test_footage_with_no_face_is_seldom_searched_in_full(tmp_path, monkeypatch, speed, n_full):
    monkeypatch.setattr(tracking, "find_faces", search := Mock(return_value=[]))
    block, _ = read(tmp_path, lambda t: np.roll(SCENE[::2, ::2], round(speed * t), axis=1), 90)
    assert not block.present.any() and search.call_count == n_full


def test_a_face_that_comes_late_is_found_by_the_next_search(tmp_path):
    def draw(seconds):
        return with_face(300) if seconds > 2.2 else np.roll(SCENE, round(200 * seconds), axis=1)

    assert read(tmp_path, draw, 65)[0].present[60:].all()


def follow_all(tmp_path, draw, n_frames=50):
    times = tuple(np.arange(n_frames) / 25)
    path = UPath(write_media(tmp_path / "a.mp4", frame_times=times, draw=draw, sound_spans=()))
    main = Picture(Source(path), 112)
    crops = [join(main), *(join(Picture(Source(path, track=t), 112)) for t in main.others)]
    return [main.track, *main.others], crops


def with_two_faces():
    picture = with_face(400)
    picture[100:210, 60:160] = astronaut()[10:230:2, 125:325:2]
    return picture


def test_a_second_face_is_followed_by_itself_and_leaves_the_first_as_it_is(tmp_path):
    [only], _ = follow_all(tmp_path, lambda _: with_face(400))
    (first, second), crops = follow_all(tmp_path, lambda _: with_two_faces())
    assert (only.number, first.number, second.number) == (None, 1, 2)
    assert first.box_within(0, 2) == pytest.approx(only.box_within(0, 2), abs=0.02)
    assert second.box_within(0, 2) == pytest.approx((0.13, 0.37, 0.21, 0.5), abs=0.03)
    face = find_face(crops[1].values[25])
    assert crops[1].present.all() and (face.x, face.y) == pytest.approx((56, 56), abs=8)


def test_a_face_that_comes_and_goes_is_evidence_only_while_it_is_there(tmp_path):
    _, (main, other) = follow_all(
        tmp_path, lambda t: with_two_faces() if 1 <= t < 2.6 else with_face(400), 75
    )
    assert main.present.all() and other.present[50:65].all()
    assert not other.present[:25].any() and not other.present[65:].any()


@pytest.mark.parametrize("is_poster", [False, True])
def test_faces_that_share_a_decoding_get_the_features_that_each_gets_alone(
    tmp_path, detector, is_poster
):
    def draw(seconds):
        picture = with_two_faces()
        if seconds < 1:
            picture[230:340, 200:300] = picture[100:210, 60:160][:, ::-1]
        flickering = picture[230 * is_poster :]  # A picture that stands still is no evidence.
        flickering[:] = flickering * (1 - 0.1 * (round(25 * seconds) % 2))
        return picture

    path = write_media(tmp_path / "a.mp4", draw=draw, sound_spans=())
    source, encoder = Source(UPath(path)), detector.model.visual
    others = encoder.extract(source).others
    seen = sorted(other.present.sum() for other in others)
    assert seen == ([pytest.approx(0, abs=2), 25] if is_poster else [25, 50])
    for other in others:
        alone = encoder.extract(Source(source.path, track=other.track))
        assert np.array_equal(other.values, alone.values)
        assert np.array_equal(other.present, alone.present)
        assert other.end_seconds == alone.end_seconds


def test_a_further_face_that_is_too_small_is_noted(tmp_path):
    scene = with_face(400)
    scene[100:188, 60:140] = Image.fromarray(astronaut()[10:230, 125:325]).resize((80, 88))
    path = write_media(tmp_path / "a.mp4", draw=lambda _: scene, sound_spans=())
    join(picture := Picture(Source(UPath(path)), 32))
    assert picture.notes == ["a further face under 48 pixels was not examined"]
    assert not picture.others
