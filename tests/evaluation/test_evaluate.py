"""Reading labels and predictions, and pairing them."""

import json

import pytest
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.evaluation.evaluate import evaluate


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return UPath(path)


def predict(folder, real, fake, separator=","):
    write(folder / "prediction.txt", f"\ufeff{real}{separator}0.1\r\n\r\n{fake}{separator}9e-1\r\n")
    proposals = json.dumps({real: [[0.1, 0, 1]], fake: [[0.9, 1, 2]]})
    write(folder / "prediction.json", f"\ufeff{proposals}")
    return UPath(folder)


@pytest.fixture
def ddl_av(tmp_path):
    root = tmp_path / "set"
    write(root / "val_data/real_audio_real_visual/a.mp4", "")
    record = {"file": "fake_audio_real_visual/b.mp4", "audio_fake_segments": [[1, 2]], "extra": 1}
    write(root / "val_metadata_workshop/deep/b.json", record)
    write(
        root / "train_metadata_workshop/c.json", record | {"file": "fake_audio_real_visual/c.mp4"}
    )
    return UPath(root)


def test_a_ddl_av_video_with_no_record_is_real(tmp_path, ddl_av):
    assert evaluate(predict(tmp_path / "run", "a.mp4", "b.mp4"), ddl_av, None)["final"] == 1


def test_a_fake_video_with_no_record_is_an_error(tmp_path, ddl_av):
    write(ddl_av / "val_data/fake_audio_real_visual/d.mp4", "")
    with pytest.raises(UsageError, match=r"d\.mp4.*no label record"):
        evaluate(predict(tmp_path / "run", "a.mp4", "b.mp4"), ddl_av, None)


def test_a_video_with_no_prediction_is_an_error(tmp_path, ddl_av):
    with pytest.raises(UsageError, match=r"1 of 2 labelled videos.*b\.mp4"):
        evaluate(predict(tmp_path / "run", "a.mp4", "other.mp4"), ddl_av, None)


def test_a_partly_predicted_split_is_not_dropped_for_a_complete_one(tmp_path, ddl_av):
    with pytest.raises(UsageError, match=r"1 of 3 labelled videos.*b\.mp4"):
        evaluate(predict(tmp_path / "run", "a.mp4", "c.mp4"), ddl_av, None)


@pytest.mark.parametrize("labels", ["set", "set/val_metadata.json"])
def test_av1m_videos_are_known_by_their_listed_paths(tmp_path, labels):
    records = [
        {"file": "id1/real.mp4", "modify_type": "real", "fake_segments": []},
        {"file": "id2/real.mp4", "modify_type": "both_modified", "fake_segments": [[1, 2]]},
    ]
    write(tmp_path / "set/val_metadata.json", records)
    root = UPath(tmp_path / labels)
    metrics = evaluate(predict(tmp_path / "run", "id1/real.mp4", "id2/real.mp4", ";"), root, None)
    assert (metrics["auc"], metrics["ar@50"]) == (1, 1)


def test_a_reversed_segment_names_its_record(tmp_path):
    labels = write(
        tmp_path / "labels.json",
        [{"file": "a", "modify_type": "real"}, {"file": "b", "fake_segments": [[2, 1]]}],
    )
    with pytest.raises(UsageError, match=r"record 2.*ends before it starts"):
        evaluate(predict(tmp_path / "run", "a", "b"), labels, None)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("prediction.txt", "a.mp4,0.1\nb.mp4,nan\n", "line 2"),
        ("prediction.txt", "a.mp4;0,1\nb.mp4;0,9\n", "only one of"),
        ("prediction.json", '{"a.mp4": [], "b.mp4": [[1, 2]]}', "b.mp4"),
        ("prediction.txt", "a.mp4,0.1\nb.mp4,1e999\n", "line 2"),
        ("prediction.json", "[]", "should map"),
        ("prediction.json", '{"a.mp4": [[0.1, 0, 1]], "b.mp4": [[NaN', "is not JSON"),
    ],
)
def test_malformed_predictions_name_their_cause(tmp_path, ddl_av, name, content, cause):
    run = predict(tmp_path / "run", "a.mp4", "b.mp4")
    write(run / name, content)
    with pytest.raises(UsageError, match=cause):
        evaluate(run, ddl_av, None)


def test_marks_with_full_paths_find_videos_that_share_a_file_name(tmp_path):
    rows = "file,modality,start,end\n/in/one/a.mp4,,,\n/in/two/a.mp4,audio,1,2"
    run = predict(tmp_path / "run", "one/a.mp4", "two/a.mp4", ";")
    assert evaluate(run, write(tmp_path / "marks.csv", rows), None)["final"] == 1
