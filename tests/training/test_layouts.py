"""From each data set's files on disk to a submission and its figures, editing nothing."""

import json
import zipfile

import pytest
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.evaluation.evaluate import evaluate
from tests.training.clips import SPANS, write_clip, write_config, write_table


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def segment_lists(spans):
    return {f"{modality}_fake_segments": own for modality, own in spans.items()}


def ddl_av(root):
    for split in ("train", "val"):
        for number, spans in enumerate(SPANS):
            kind = "_".join(f"{'fake' if own else 'real'}_{m}" for m, own in spans.items())
            file = f"{kind}/{split}{number}.mp4"
            write_clip(root / f"{split}_data" / file, spans)
            if number:
                record = {"file": file, "modify_type": kind, **segment_lists(spans)}
                write_json(root / f"{split}_metadata_workshop/{kind}/{number}.json", record)
    for name in ("a", "b"):
        write_clip(root / f"test_data/{name}.mp4")
    return root, ["a.mp4,", "b.mp4,"], "final"


def lav_df(root):
    records = []
    for split in ("train", "dev", "test"):
        for number, spans in enumerate(SPANS[: 2 if split == "test" else 4]):
            write_clip(root / (file := f"{split}/{number:06}.mp4"), spans)
            records.append(
                {"file": file, "split": split, "fake_periods": spans["audio"] or spans["visual"]}
                | {"modify_audio": bool(spans["audio"]), "modify_video": bool(spans["visual"])}
                | {"original": f"{split}/000000.mp4" if number else None}
            )
    write_json(root / "metadata.min.json", records)
    return root, ["test/000000.mp4;", "test/000001.mp4;"], "ar@100"


def av1m(root):
    kinds = ("real", "audio_modified", "visual_modified", "both_modified")
    for split in ("train", "val"):
        records = []
        for number, (kind, spans) in enumerate(zip(kinds, SPANS, strict=True)):
            write_clip(root / split / (file := f"{split}{number}/00001/real.mp4"), spans)
            records.append(
                {"file": file, "modify_type": kind, "video_model": None, **segment_lists(spans)}
                | {"fake_segments": spans["audio"] or spans["visual"], "original": "x/y.mp4"}
            )
        write_json(root / f"{split}_metadata.json", records)
    write_clip(root / "test/b/real.mp4")
    (root / "test_files.txt").write_text("b/real.mp4\r\nlost/real.mp4\r\n")
    return root, ["b/real.mp4;", "lost/real.mp4;0.5"], "ar@50"


def own_table(root):
    table = write_table(root, ("train", "val", "test"))
    return table, [f"test{number}.mp4," for number in range(4)], "final"


@pytest.mark.parametrize("write", [ddl_av, lav_df, av1m, own_table])
def test_train_score_and_submit(flows, tmp_path, write):
    dataset, line_starts, own_figure = write(tmp_path / "data")
    dataset, model = str(dataset), tmp_path / "model"
    validated = flows.train(dataset, model, "paper", config=str(write_config(tmp_path)))

    flows.score([dataset], tmp_path / "test", model, split="test")
    with zipfile.ZipFile(tmp_path / "test/submission.zip") as archive:
        lines = archive.read("prediction.txt").decode().splitlines()
        proposals = json.loads(archive.read("prediction.json"))
    assert all(line.startswith(start) for line, start in zip(lines, line_starts, strict=True))
    assert len(proposals) == len(lines) and all(proposals.values())

    # Training validates under the data set's own protocol, on what `score` would submit.
    flows.score([dataset], tmp_path / "val", model, split="val")
    measured = evaluate(UPath(tmp_path / "val"), UPath(dataset), None)
    assert own_figure in measured
    assert measured == pytest.approx({name: validated[name] for name in measured}, abs=1e-3)


def test_videos_that_would_share_a_key_are_an_error_and_still_get_results(flows, tmp_path):
    dataset, *_ = av1m(tmp_path / "data")
    with pytest.raises(UsageError, match=r"would both be listed as 'real\.mp4'"):
        flows.score([str(dataset)], tmp_path / "out", split="val", submission="ddl-av")
    assert len((tmp_path / "out/results.csv").read_text().splitlines()) == 5
    assert not (tmp_path / "out/submission.zip").exists()
