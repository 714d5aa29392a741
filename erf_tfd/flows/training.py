"""Data sets to a model folder."""

from contextlib import nullcontext
from pathlib import Path

from erf_tfd.core.clock import Modality
from erf_tfd.errors import UsageError
from erf_tfd.flows.decorator import flow
from erf_tfd.model.checkpoint import locate_model, read_model
from erf_tfd.runtime.hardware import DeviceChoice, choose_device
from erf_tfd.storage.locking import lock_folder
from erf_tfd.storage.paths import locate, locate_existing, prepare_folder


@flow
def train(
    dataset: str | Path | list[str | Path],
    out: str | Path,
    preset: str | None = None,
    model: str | Path | None = None,
    config: str | Path | None = None,
    cache: str | Path | None = None,
    device: DeviceChoice = "auto",
    skip_faulty: bool = False,
    keep: Modality | None = None,
    epochs: int | None = None,
    seed: int | None = None,
) -> dict[str, float | None]:
    """Train from a preset, or fine-tune a model folder, and return the validation figures."""
    # They take a second to import, which scoring should not wait for.
    from erf_tfd.training import marks, processes, start, trainer
    from erf_tfd.training.output_folder import check_training_files
    from erf_tfd.training.splits import read_dataset

    if preset and model and not keep:
        raise UsageError("start from a preset or from a model, not both, unless a stream is kept")
    if keep and not model:
        raise UsageError(f"name the model whose {keep} stream to keep, or the word shipped")
    if cache == "none":
        raise UsageError("training keeps features and checkpoints in a cache, so it needs one")
    changes, trained = locate(config) if config else None, None
    if model:
        trained = locate_model(model)
        if trained.resolve() == locate(out).resolve():
            raise UsageError(f"fine-tuning would overwrite {trained}: name another folder to write")
    check_training_files(locate(out))
    roots = [*map(locate_existing, dataset if isinstance(dataset, list) else [dataset])]
    if not roots:
        raise UsageError("there is no data set to train on")
    options = {name: x for name, x in (("epochs", epochs), ("seed", seed)) if x is not None}
    with processes.process_group(chosen := choose_device(device)):
        if trained and preset and keep:
            learner = start.from_preset_keeping(preset, changes, trained, keep, options)
        elif trained:
            learner = start.from_folder(trained, changes, keep, options)
        else:
            learner = start.from_preset(preset or "base", changes, options)
        processes.check_batch_sizes(learner.settings.training)
        folder = prepare_folder(out)
        with nullcontext() if processes.rank() else lock_folder(folder):
            cache_root = prepare_folder(cache or folder / "cache")
            fine_tuning = bool(model and not preset)
            clips = read_dataset(roots, learner.settings.training, skip_faulty, fine_tuning)
            learner.to(chosen)
            if trained and clips.few_marks:
                trained_with = read_model(trained).settings.training
                return marks.learn_from_marks(learner, clips, folder, cache_root, trained_with)
            return trainer.train(learner, clips, folder, cache_root, fine_tuning)
