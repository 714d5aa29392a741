"""Decide whether a training run may write in its output folder."""

import hashlib
import re

from upath import UPath

from erf_tfd.errors import UsageError
from erf_tfd.model.checkpoint import (
    WEIGHTS_FILE,
    Model,
    check_model_files,
    refuse_foreign,
    serialise,
)
from erf_tfd.storage.paths import write_atomically
from erf_tfd.training import processes
from erf_tfd.training.log import LOG_FILE, LOG_START, PLOT_FILE
from erf_tfd.training.network_stage import describe_learning
from erf_tfd.training.splits import Dataset

RUN_FILE = "training-run.txt"


def check_training_files(out: UPath) -> None:
    """Refuse a folder in which training would replace a file that no training wrote."""
    run, log = out / RUN_FILE, out / LOG_FILE
    check_model_files(out)
    refuse_foreign(run, lambda: re.fullmatch(b"[0-9a-f]{64}", run.read_bytes()))
    refuse_foreign(log, lambda: run.exists() and log.read_bytes().startswith(LOG_START))
    refuse_foreign(out / PLOT_FILE, log.exists)  # The log is written first.


def claim_folder(out: UPath, model: Model, dataset: Dataset) -> None:
    """Mark the folder as this run's. Only the run that made a model may replace it."""
    digest = hashlib.sha256(serialise(model))
    digest.update((describe_learning(model.settings) + dataset.training.digest).encode())
    path, run = out / RUN_FILE, digest.hexdigest().encode()
    if (out / WEIGHTS_FILE).exists() and not (path.exists() and path.read_bytes() == run):
        raise UsageError(
            f"{out} holds a model from other settings or clips, which would be lost: name a new "
            "folder. With the same --cache, it reuses what it can."
        )
    if processes.rank() == 0:
        write_atomically(path, run)
