"""What a researcher relies on: the seed, resuming, the best epoch, and several processes."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import torch
from PIL import Image
from upath import UPath

from erf_tfd import ErfTfdError, UsageError, load_model
from erf_tfd.model.checkpoint import new_model, serialise
from erf_tfd.runtime import hardware
from erf_tfd.training import trainer
from erf_tfd.training.optimiser import Optimiser
from erf_tfd.training.splits import read_dataset
from erf_tfd.training.validation import Validation
from tests.servers import free_port
from tests.training.clips import SPANS, tiny_settings, write_clip, write_config, write_table

STAGED = {"end_to_end": False, "extra": "encoder_epochs = { audio = 1, visual = 1 }\n"}
KILLED_AT_A_STEP = """
import os, signal, sys
from erf_tfd.flows import train
from erf_tfd.training.optimiser import Optimiser

def counted(*arguments, step=Optimiser.step, steps=[]):
    steps.append(step(*arguments))
    if len(steps) == int(sys.argv[4]):
        os.kill(os.getpid(), signal.SIGKILL)

Optimiser.step = counted
train.fn(sys.argv[1], sys.argv[2], "paper", config=sys.argv[3], device="cpu")
"""


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("clips"))


def train(table, folder, settings, cache=None):
    model, folder = new_model(settings), UPath(folder)
    dataset = read_dataset(table, settings.training)
    return model, trainer.train(model, dataset, folder, UPath(cache or folder / "cache"))


def test_a_reduced_paper_model_overfits_a_few_clips_end_to_end(tmp_path):
    settings = tiny_settings(tmp_path, epochs=4, batch_size=4, learning_rate=1e-2)
    many = write_table(tmp_path, ["train"], n_clips=4)
    rows = many.read_text().splitlines()
    copies = []
    for copy in range(20):  # Long epochs, so that few validations are needed.
        (tmp_path / f"copy{copy}").symlink_to(tmp_path / "train")
        split = "val" if copy == 0 else "train"
        copies += [f"copy{copy}{row[5:-5]}{split}" for row in rows[1:]]
    many.write_text("\n".join(rows[:1] + copies))
    model, metrics = train(many, tmp_path, settings)
    assert metrics["auc"] == 1 and metrics["ap@0.5"] > 0.9
    untrained = new_model(settings).state_dict()
    for name, tensor in model.named_parameters():
        assert "network" in name or not torch.equal(tensor, untrained[name]), name

    log = pd.read_csv(tmp_path / "metrics.csv")
    assert log["epoch"].tolist() == [1, 2, 3, 4]
    assert log["loss"].iloc[-1] < log["loss"].iloc[0] / 2
    assert Image.open(tmp_path / "metrics.png").width > 400


@pytest.mark.parametrize(("recipe", "n_steps"), [({}, 4), (STAGED, 6)], ids=["whole", "staged"])
def test_a_killed_run_ends_as_an_unbroken_one_does(flows, table, tmp_path, capsys, recipe, n_steps):
    options = {"epochs": 3, "batch_size": 2, "checkpoint_seconds": 0, "augmented_copies": 1}
    config = str(write_config(tmp_path, **options, **recipe))
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    arguments = [str(table), str(broken), config, str(n_steps + 3)]
    assert subprocess.run([sys.executable, "-c", KILLED_AT_A_STEP, *arguments]).returncode == -9
    load_model(broken)  # The best epoch so far.
    flows.train(str(table), broken, "paper", config=config, device="cpu")
    assert "has taken 6 of its 12 steps already" in capsys.readouterr().err
    flows.train(str(table), whole, "paper", config=config, device="cpu")
    for name in ("weights.safetensors", "settings.json", "metrics.csv"):
        assert (broken / name).read_bytes() == (whole / name).read_bytes(), name


def test_only_the_same_run_takes_a_checkpoint_or_replaces_a_model(table, tmp_path, capsys):
    first, _ = train(table, tmp_path, tiny_settings(tmp_path))
    with pytest.raises(UsageError, match="would be lost"):
        train(table, tmp_path, reseeded := tiny_settings(tmp_path, seed=1))
    assert serialise(load_model(tmp_path).model) == serialise(first)
    assert serialise(train(table, tmp_path / "new", reseeded, tmp_path / "cache")[0]) != serialise(
        first
    )
    assert "already" not in capsys.readouterr().err

    # How the weights are judged does not change what they learn.
    judged = tiny_settings(tmp_path, '[segments]\nerf = "tree"', false_alarm_rate=0.5)
    assert serialise(train(table, tmp_path, judged)[0]) == serialise(first)
    assert "1 of its 1 steps already" in capsys.readouterr().err
    for checkpoint in (tmp_path / "cache/checkpoints").iterdir():
        checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    with pytest.raises(ErfTfdError, match=r"\.pt is damaged"):
        train(table, tmp_path, judged)


def test_the_best_epoch_is_kept(table, tmp_path, monkeypatch):
    scores, seen = iter([0.2, 0.9, 0.4, 0.9]), []

    def validate(validation):
        seen.append(serialise(validation.model))
        return {"score": next(scores)}

    monkeypatch.setattr(Validation, "run", validate)
    model, _ = train(table, tmp_path, tiny_settings(tmp_path, epochs=3, batch_size=2))
    assert len(set(seen)) == 3 and serialise(model) == seen[1]


def test_the_average_trails_the_weights(tmp_path):
    layer, trail = torch.nn.Linear(1, 1, bias=False), 0.0
    optimiser = Optimiser(layer, 0.1, 100, tiny_settings(tmp_path, average_decay=0.5).training)
    for step in range(20):
        optimiser.step(layer.weight.sum(), step)
        decay = min(0.5, step / (step + 10))
        trail = decay * trail + (1 - decay) * (latest := layer.weight.item())
    with optimiser.averaged():
        assert layer.weight.item() == pytest.approx(trail) != pytest.approx(latest)
    assert layer.weight.item() == latest
    with pytest.raises(ErfTfdError, match="diverged"):
        optimiser.step(layer.weight.sum() * torch.inf, 20)


def test_bf16_trains_as_fp32_does(table, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: True)
    losses = []
    for mixed in (True, False):
        folder = tmp_path / str(mixed)
        train(table, folder, tiny_settings(tmp_path, mixed_precision=mixed, batch_size=2))
        losses.append(pd.read_csv(folder / "metrics.csv")["loss"].item())
    assert losses[0] == pytest.approx(losses[1], rel=0.05) and losses[0] != losses[1]


def test_a_loaders_thread_changes_no_gradient_in_bf16(monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: True)
    layer, clips, cpu = torch.nn.Linear(16, 16), torch.randn(4, 8, 16), torch.device("cpu")

    def load():
        with hardware.fast_precision(cpu):
            pass

    def gradient(meanwhile):
        loss = 0
        with hardware.fast_precision(cpu):
            for clip in clips:
                loss += layer(clip).float().square().sum()
                meanwhile()
        return torch.autograd.grad(loss, layer.weight)[0]

    with ThreadPoolExecutor(1) as loader:
        assert torch.equal(gradient(lambda: loader.submit(load).result()), gradient(lambda: None))


def test_fine_tuning_starts_from_a_model_and_never_ends_below_it(flows, table, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    config = write_config(tmp_path, **STAGED | {"extra": '[segments]\nerf = "tree"'})
    before = flows.train(str(table), first, "paper", config=str(config))
    after = flows.train(str(table), second, model=first)
    log = pd.read_csv(second / "metrics.csv")
    assert log["epoch"].tolist() == [0, 1]
    assert log["val score"][0] == pytest.approx(before["score"], abs=1e-5)
    assert after["score"] == pytest.approx(log["val score"].max(), abs=1e-5)
    encoders = (load_model(folder).model.audio for folder in (first, second))
    assert len({encoder.fingerprint() for encoder in encoders}) == 1

    with pytest.raises(UsageError, match="would overwrite"):
        flows.train(str(table), first, model=first)
    config.write_text("[audio]\ncontext_frames = 3")
    with pytest.raises(UsageError, match="changes an encoder"):
        flows.train(str(table), second, model=first, config=str(config))


def test_two_processes_train_one_model(tmp_path):
    """With a batch of one sound-only clip, which leaves the second process nothing."""
    table = write_table(tmp_path)
    for number, spans in enumerate(SPANS):  # Copies of the training clips would share their rows.
        write_clip(tmp_path / f"val/val{number}.mp4", spans, 4 + number)
    write_clip(tmp_path / "lone.mp4", SPANS[1], streams=["audio"])
    table.write_text(table.read_text() + "lone.mp4,audio,0.2,0.6,train\n")
    config = write_config(tmp_path, **STAGED, epochs=6, batch_size=2)
    port = free_port()
    torchrun, command = (Path(sys.executable).with_name(name) for name in ("torchrun", "erf-tfd"))
    done = subprocess.run(
        [
            *(torchrun, "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"),
            *("--no-python", command, "train", table, "--out", tmp_path / "model"),
            *("--preset", "paper", "--config", config, "--device", "cpu"),
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The model is in") == 1
    log = pd.read_csv(tmp_path / "model/metrics.csv").query("stage == 'network'")
    assert log["step"].iloc[-1] == 18 and log["loss"].iloc[-1] < log["loss"].iloc[0]

    # Each process cached and validated half of the clips, with what must be the same weights.
    model = load_model(tmp_path / "model").model
    cached = pd.read_parquet(tmp_path / f"model/cache/audio-{model.audio.fingerprint()}")
    assert len(cached) == cached["source"].nunique() == 9
    dataset = read_dataset(table, model.settings.training)
    reader = trainer.Reader(model.encoders, dataset.faults)
    alone = Validation(model, dataset.validation, reader, "ddl-av").run()
    assert alone["score"] == pytest.approx(log["val score"].max(), abs=1e-3)
