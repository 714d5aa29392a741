"""Training steps from the cache and from the media, on 8.6 s clips. It needs no Prefect.

python benchmarks/training.py [--preset base|paper] [--steps 5] [--device auto|cpu|cuda]

Each step sees the same batch, so the loss must fall. Loading and stepping are timed apart, and
overlap in real training.
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import typer
from clips import MEAN_CLIP_SECONDS, write_clips
from upath import UPath

from erf_tfd.datasets.layouts import find_splits
from erf_tfd.model.checkpoint import Model, new_model
from erf_tfd.runtime.hardware import DeviceChoice, choose_device, fast_precision, has_bfloat16
from erf_tfd.sample import PLANTED
from erf_tfd.settings.schema import load_preset
from erf_tfd.training.label_checks import Faults, check_labels
from erf_tfd.training.optimiser import Optimiser
from erf_tfd.training.splits import Dataset
from erf_tfd.training.trainer import network_stage


def write_dataset(folder: Path, n_clips: int) -> Dataset:
    paths = write_clips(folder / "clips", n_clips, [MEAN_CLIP_SECONDS])
    rows = [f"{path},{m},{a},{b}\n" for path in paths for m, [(a, b)] in PLANTED.items()]
    (folder / "labels.csv").write_text("".join(["file,modality,start,end\n", *rows]))
    examples, _ = check_labels(find_splits(UPath(folder / "labels.csv"))[0])
    return Dataset(examples, examples, "ddl-av", Faults(skip=False))


def time_steps(model: Model, dataset: Dataset, cache: UPath, n_steps: int) -> str:
    settings, device = model.settings.training, model.visual.device
    stage = network_stage(model, dataset, cache).train()
    optimiser = Optimiser(stage, settings.learning_rate, n_steps, settings)
    indices, loading, stepping, losses = np.arange(settings.batch_size), [], [], []
    for step in range(n_steps):
        start = time.perf_counter()
        batch = stage.batches.load(indices, np.random.default_rng(0)).to(device)
        loaded = time.perf_counter()
        with fast_precision(device):
            loss = sum(stage(batch).values())
        optimiser.step(loss, step)
        losses.append(loss.item())
        loading.append(loaded - start)
        stepping.append(time.perf_counter() - loaded)
    rates = (len(indices) / np.median(seconds) for seconds in (loading, stepping))
    if device.type == "cuda":
        peak = torch.cuda.max_memory_allocated()
    else:
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures = "".join(f"{rate:>18.3g}" for rate in rates)
    return f"{figures}{peak / 1e9:>10.1f}   {' '.join(f'{loss:.2f}' for loss in losses)}"


def main(preset: str = "base", steps: int = 5, device: DeviceChoice = "auto") -> None:
    chosen, settings = choose_device(device), load_preset(preset)
    precision = "bf16" if has_bfloat16(chosen) else "fp32"
    print(f"{preset} on {chosen}, {precision}, {torch.get_num_threads()} threads")
    print(f"{'':<6}{'loaded a second':>18}{'trained a second':>18}{'peak GB':>10}   loss")
    with tempfile.TemporaryDirectory() as scratch:
        dataset = write_dataset(Path(scratch), settings.training.batch_size)
        for name, end_to_end in (("cache", False), ("media", True)):
            changes = {"training": {"end_to_end": end_to_end, "joined_share": 0}}
            model = new_model(settings.changed(changes)).to(chosen)
            print(f"{name:<6}{time_steps(model, dataset, UPath(scratch), steps)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
