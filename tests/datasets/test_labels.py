"""Label files as people save them."""

import json

import pytest
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.datasets.label_table import read_label_table
from erf_tfd.datasets.labels import parse_label, read_labels
from erf_tfd.datasets.layouts import find_splits, labelled_fakes, presumed_fakes
from erf_tfd.datasets.listing import list_videos

CLEAN = "file,modality,start,end\nclips/a.mp4,audio,1.5,2\nclips/a.mp4,both,3,4.25\nb.mp4,,,\n"


def read(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    labels = read_label_table(UPath(tmp_path / "a.csv"))
    return {x.file: (x.audio_fake_segments, x.visual_fake_segments, x.is_fake) for x in labels}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("1.5", "1,500"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("file,modality", '"File",MODALITY').replace("audio", "Sound"),
        "My labels\n\n" + CLEAN.replace("\n", ",\n\n,,,,\n"),
        CLEAN.replace("clips/", ".\\clips\\"),
        CLEAN.replace("b.mp4,,,", "b.mp4"),
        CLEAN.replace("b.mp4,", "b.mp4,real"),
        CLEAN + CLEAN,
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == {
        "clips/a.mp4": ([(1.5, 2), (3, 4.25)], [(3, 4.25)], True),
        "b.mp4": ([], [], False),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "save it as UTF-8"),
        (CLEAN.replace("start", "from"), "needs a header row with these columns"),
        (CLEAN.replace("end", "end,End"), "two columns named end"),
        (CLEAN.replace("1.5,2", "2,1.5"), "line 2: clips/a.mp4's segment must end after"),
        (CLEAN.replace("1.5", "0:01"), "line 2: the start should be seconds"),
        (CLEAN.replace("1.5", "nan"), "line 2: the start should be seconds"),
        (CLEAN.replace("4.25", '"4,250"'), "line 3: the end '4,250' is ambiguous"),
        (CLEAN.replace("4.25", "4,25"), "line 3 has more cells than the header"),
        (CLEAN.replace("both", "lips"), "line 3: the modality 'lips' is none of"),
        (CLEAN.replace("b.mp4", '"b.mp4'), "line 4 has a misplaced quotation mark"),
        (CLEAN.replace("b.mp4,,,", "b.mp4,,1,2"), "line 4 has times"),
        (CLEAN.replace("b.mp4,,,", "b.mp4,any,1,2"), "line 4 has times"),
        (CLEAN.replace("b.mp4,,,", "b.mp4,audio,1,"), "line 4: the end should be seconds"),
        (CLEAN + "b.mp4,any,,", "line 5: b.mp4 is listed both as genuine and as forged"),
        (CLEAN.replace("b.mp4,,,", ",audio,1,2"), "line 4 names no file"),
        (CLEAN + "b.mp4,audio,1,2", "line 5: b.mp4 is listed both as genuine and as forged"),
        ("file,modality,start,end,split\na,,,,train\na,,,,dev", "line 3 puts a in a second split"),
    ],
)
def test_a_faulty_table_gets_its_cause_and_line(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("rows", "untimed", "forged"),
    [
        (["any,,"], ("any",), [None, None]),
        (["audio,,"], ("audio",), [True, False]),
        (["both,,"], ("audio", "visual"), [True, True]),
        (["any,,", "visual,,"], ("visual",), [False, True]),
        (["any,,", "audio,1,2"], (), [True, False]),
        (["both,,", "audio,1,2"], ("visual",), [True, True]),
    ],
)
def test_a_row_may_say_only_that_a_file_is_forged(tmp_path, rows, untimed, forged):
    table = UPath(tmp_path / "a.csv")
    table.write_text("file,modality,start,end\n" + "".join(f"a.mp4,{row}\n" for row in rows))
    [label] = read_label_table(table)
    assert label.untimed == untimed
    assert [label.is_forged("audio"), label.is_forged("visual")] == forged
    assert labelled_fakes(table) == {table.with_name("a.mp4")}


def test_a_path_on_another_machines_drive_is_explained(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN.replace("b.mp4", r"D:\clips\b.mp4"))
    [split] = find_splits(UPath(tmp_path / "a.csv"))
    with pytest.raises(UsageError, match=r"no D:/clips/b\.mp4 on this machine"):
        split.locate(split.videos()[1])


@pytest.mark.parametrize("wrap", [lambda record: record, lambda record: [record]])
def test_json_may_have_a_bom_and_windows_paths(tmp_path, wrap):
    record = {"file": "é\\a.mp4", "fake_segments": [[0.1, 1]], "extra": {"item": [1]}}
    (tmp_path / "a.json").write_text(json.dumps(wrap(record), ensure_ascii=False), "utf-8-sig")
    [label] = read_labels(UPath(tmp_path / "a.json"))
    assert (label.file, label.fake_segments) == ("é/a.mp4", [(0.1, 1)])


@pytest.mark.parametrize("content", [b"", b'[{"file": "a"', b"[1]", "[]".encode("utf-16")])
def test_broken_json_is_named(tmp_path, content):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(UsageError, match=r"a\.json"):
        list(read_labels(UPath(tmp_path / "a.json")))


@pytest.mark.parametrize(
    ("record", "audio", "visual"),
    [
        ({"fake_periods": [[1, 2]], "modify_audio": True, "modify_video": False}, 1, 0),
        ({"fake_segments": [[1, 2]], "modify_type": "visual_modified"}, 0, 1),
        ({"fake_segments": [[1, 2]], "modify_type": "both_modified"}, 1, 1),
        ({"fake_segments": [[1, 2]], "modify_type": "fake_audio_fake_visual"}, 0, 0),
    ],
)
def test_one_list_serves_the_modalities_that_the_record_names(record, audio, visual):
    label = parse_label({"file": "a.mp4", **record}, "")
    assert label.audio_fake_segments == [(1, 2)] * audio
    assert label.visual_fake_segments == [(1, 2)] * visual
    assert label.fake_segments == [(1, 2)]


def test_a_label_table_is_also_a_list_whatever_its_other_columns(tmp_path):
    (tmp_path / "a.csv").write_text("source,file,modality,start,end\nweb,a,both,1,2\nweb,b,,,")
    assert [video.name for video in list_videos([tmp_path / "a.csv"]).videos] == ["a", "b"]
    assert labelled_fakes(UPath(tmp_path / "a.csv")) == {UPath(tmp_path / "a")}
    (tmp_path / "a.csv").write_text("file\na")
    assert not labelled_fakes(UPath(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("table", "fakes"),
    [
        ("file\na\nb", "ab"),
        ("file,modality,start,end\na,any,,\nb,genuine,,", "a"),
        ("file,modality,start,end\na,genuine,,\nb,genuine,,", ""),
    ],
)
def test_a_file_that_is_labelled_genuine_is_never_presumed_fake(tmp_path, table, fakes):
    (path := UPath(tmp_path / "a.csv")).write_text(table)
    assert presumed_fakes(path, map(path.with_name, "ab")) == {*map(path.with_name, fakes)}


def test_a_folder_with_some_other_metadata_is_no_data_set(tmp_path):
    (tmp_path / "metadata.json").write_text('{"a.mp4": {"label": "FAKE"}}')
    assert find_splits(UPath(tmp_path)) == []


@pytest.mark.parametrize(
    ("written", "meant", "is_fake"),
    [
        *((text, "real", False) for text in ("real", "Real", " REAL ", "genuine", "bona-fide")),
        ("Real_Audio_Real_Visual", "real_audio_real_visual", False),
        ("RealVideo-FakeAudio", "fake_audio_real_visual", True),
        ("Video modified", "visual_modified", True),
        ("Fake", "fake", True),
    ],
)
def test_a_modify_type_is_read_in_ordinary_spellings(written, meant, is_fake):
    label = parse_label({"file": "a.mp4", "modify_type": written}, "")
    assert (label.modify_type, label.is_fake) == (meant, is_fake)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"modify_type": "raal"}, "modify_type: .*'raal' is none of real_audio_real_visual"),
        ({"modify_type": "not real"}, "'not real' is none of"),
        ({"fake_periods": [], "modify_audio": "maybe"}, "modify_audio is true or false"),
    ],
)
def test_an_unknown_word_is_refused_by_name(record, message):
    with pytest.raises(UsageError, match=rf"record 3 \(a\.mp4\): .*{message}"):
        parse_label({"file": "a.mp4", **record}, "record 3")


def test_a_flag_written_as_text_means_what_it_says():
    record = {"fake_periods": [[1, 2]], "modify_audio": "False", "modify_video": "true"}
    label = parse_label({"file": "a.mp4", **record}, "")
    assert (label.audio_fake_segments, label.visual_fake_segments) == ([], [(1, 2)])
