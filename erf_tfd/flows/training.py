"""A data set to a model folder."""

from pathlib import Path

from prefect import flow

from erf_tfd.errors import UsageError
from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.hardware import DeviceChoice, choose_device
from erf_tfd.model.checkpoint import new_model, read_model, save_model
from erf_tfd.settings import load_preset
from erf_tfd.storage import locate, locate_existing, prepare_folder
from erf_tfd.training import stages
from erf_tfd.training.examples import read_examples


@flow(name="erf-tfd-train", persist_result=False)
def train(
    dataset: str | Path,
    out: str | Path,
    preset: str | None = None,
    model: str | Path | None = None,
    config: str | Path | None = None,
    cache: str | Path | None = None,
    device: DeviceChoice = "auto",
) -> Metrics:
    """Train from a preset, or go on from a model folder, and return the validation figures."""
    if preset and model:
        raise UsageError("start from a preset or from a model, not both")
    if cache == "none":
        raise UsageError("training reads its features from a cache, so it needs one")
    changes = locate(config) if config else None
    if model:
        learner = read_model(locate(model), changes)
    else:
        settings = load_preset(preset or "base")
        learner = new_model(settings.override(changes) if changes else settings)
    training, validation = (
        read_examples(locate_existing(dataset), split) for split in ("train", "val")
    )
    folder = prepare_folder(out)
    learner.to(choose_device(device))
    metrics = stages.train(learner, training, validation, prepare_folder(cache or folder / "cache"))
    save_model(learner, folder)
    return metrics
