import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut, coffee

from erf_tfd.media.faces import find_face
from tests.files import decode, write_media

SCENE = np.asarray(Image.fromarray(coffee()).resize((640, 360)))


def with_face(left):
    picture = SCENE.copy()
    picture[60:280, left : left + 200] = astronaut()[10:230, 125:325]
    return picture


def track(tmp_path, draw, face="auto"):
    return decode(write_media(tmp_path / "a.mp4", draw=draw, sound_spans=()), face, size=112)[0]


def test_a_moving_face_stays_in_the_middle_of_its_crop(tmp_path):
    picture = track(tmp_path, lambda seconds: with_face(300 + round(15 * seconds)))
    assert picture.present.all()
    for crop in picture.values[::12]:
        face = find_face(crop)
        assert (face.x, face.y, face.side) == pytest.approx((56, 56, 62), abs=16)


def test_the_box_of_a_still_face_is_steady(tmp_path):
    crops = track(tmp_path, lambda _: with_face(300)).values.astype(int)
    assert abs(crops - crops[0]).mean(axis=(1, 2, 3)).max() < 1.5


def test_a_stretch_with_no_face_is_not_evidence(tmp_path):
    present = track(tmp_path, lambda t: SCENE if 0.6 <= t < 1.2 else with_face(40)).present
    assert present[:15].all() and not present[15:30].any() and present[42:].all()


@pytest.mark.parametrize(("face", "expected"), [("auto", True), ("track", False)])
def test_small_square_frames_are_used_whole_unless_told(tmp_path, face, expected):
    assert (track(tmp_path, lambda _: SCENE[:224, :224], face).present == expected).all()
