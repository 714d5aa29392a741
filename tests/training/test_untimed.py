"""Labels as people have them: in several files, and with no times."""

import pandas as pd
import pytest
import torch
from torch.nn.functional import softplus
from upath import UPath

from erf_tfd import UsageError
from erf_tfd.model.checkpoint import new_model
from erf_tfd.model.losses import ABSENT, clip_loss
from erf_tfd.training import start, trainer
from erf_tfd.training.splits import read_dataset
from tests.training.clips import SPANS, tiny_settings, write_clip, write_config, write_table

HEADER = "file,modality,start,end,split\n"


@pytest.mark.parametrize(
    ("peaks", "forged", "margins"),
    [
        ((1, -2), (1, 0), [1, 2]),
        ((1, -2), (0, 0), [-1, 2]),
        ((1, -2), (torch.nan, torch.nan), [1]),
        ((ABSENT, -2), (torch.nan, torch.nan), [-2]),
        ((ABSENT, -2), (1, 1), [-2]),
    ],
)
def test_a_clips_loss_is_that_of_its_streams_peaks(peaks, forged, margins):
    by_stream = (dict(enumerate(torch.tensor(x).float()[:, None])) for x in (peaks, forged))
    assert clip_loss(*by_stream) == pytest.approx(softplus(-torch.tensor(margins).float()).sum())


def test_labels_with_no_times_teach_which_clips_are_forged(tmp_path):
    rows = []
    for number in range(24):
        write_clip(tmp_path / f"{number}.mp4", SPANS[number % 2], number, streams=["audio"])
        rows += [f"{number}.mp4,{'any' * (number % 2)},,,{'val' if number < 12 else 'train'}\n"]
    (table := UPath(tmp_path / "labels.csv")).write_text(HEADER + "".join(rows))
    extra = 'encoder_epochs = { audio = 12, visual = 0 }\n[segments]\nerf = "tree"'
    settings = tiny_settings(
        tmp_path,
        extra,
        end_to_end=False,
        epochs=2,
        batch_size=2,
        learning_rate=1e-2,
        encoder_batch_size=2,
    )
    model, folder = new_model(settings), UPath(tmp_path / "model")
    metrics = trainer.train(model, read_dataset(table, settings.training), folder, folder / "cache")
    assert metrics["score"] == metrics["auc"] == metrics["recall"] == 1
    assert metrics["ap@0.5"] is None
    losses = pd.read_csv(folder / "metrics.csv")["clip"].dropna()
    assert losses.iloc[-1] < losses.iloc[0]


def test_data_sets_are_joined_and_the_last_label_of_a_file_holds(tmp_path):
    table, settings = write_table(tmp_path), tiny_settings(tmp_path).training
    write_clip(tmp_path / "marks/new.mp4", streams=["audio"])
    marks = UPath(tmp_path / "marks/marks.csv")
    marks.write_text(
        f"{HEADER}new.mp4,any,,\n../train/train1.mp4,,,\n{tmp_path}/val/val2.mp4,any,,"
    )
    dataset = read_dataset([table, marks], settings)
    labels = {example.source.path.stem: example.label for example in dataset.training}
    assert len(labels) == len(dataset.training) == 6 and len(dataset.validation) == 3
    assert not labels["train1"].is_fake
    assert (labels["new"].untimed, labels["val2"].untimed) == (("audio",), ("any",))

    marks.write_text(f"{HEADER}new.mp4,visual,,")
    with pytest.raises(UsageError, match="visual stream is called forged, but it has no such"):
        read_dataset([table, marks], settings)
    with pytest.raises(UsageError, match="marks has no train split"):
        read_dataset([table, marks.parent], settings)


def test_options_overrule_the_config_file(tmp_path):
    config = write_config(tmp_path, epochs=3, seed=4)
    settings = start.from_preset("paper", config, {"epochs": 7}).settings.training
    assert (settings.epochs, settings.seed) == (7, 4)
    with pytest.raises(UsageError, match="epochs"):
        start.from_preset("paper", config, {"epochs": 0})
