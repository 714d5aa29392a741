"""The loop that every stage of training runs in.

Each step's random numbers come from the seed and the step's number alone, so a run that resumes
from a checkpoint takes the very steps of one that never stopped.
"""

import hashlib
import io
import pickle
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from upath import UPath

from erf_tfd.errors import ErfTfdError
from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.model.checkpoint import serialise
from erf_tfd.runtime.hardware import fast_precision
from erf_tfd.runtime.parallel import map_in_threads
from erf_tfd.runtime.progress import console, with_progress
from erf_tfd.settings.schema import TrainingSettings
from erf_tfd.storage.paths import write_atomically
from erf_tfd.training import processes
from erf_tfd.training.batches import Batch, Batches
from erf_tfd.training.log import MetricsLog, Row
from erf_tfd.training.optimiser import Optimiser

STEPS_PER_ROW = 500
"""Of the log, which also has a row at the end of each epoch."""


class TrainingStage(nn.Module, ABC):
    """One stage of training. Its submodules are what is trained."""

    name: str
    batches: Batches
    n_epochs: int
    learning_rate: float
    recipe: object
    """All that decides the outcome, but for the first weights and the training clips."""
    judge = ""
    """All that decides its validation score, but for the weights."""
    starts_trained = False
    """If so, the first weights are kept unless an epoch beats them."""
    rate_factors: Mapping[str, float] = {}
    """Of the learning rate, by submodule."""

    def end(self) -> None:
        """Hand the trained weights on."""

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]: ...

    def validate(self) -> Metrics:
        """Measure an epoch. The one with the highest `score` is kept, or without one the last."""
        return {}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        terms = self.losses(batch) if batch.features else {}
        if any(term.requires_grad for term in terms.values()):
            return terms
        # A process with nothing to learn from its share must still join in the backward pass.
        return {"": 0 * next(p for p in self.parameters() if p.requires_grad).sum()}


@dataclass
class Progress:
    step: int = 0
    rows: list[Row] = field(default_factory=list)
    unlogged: list[dict[str, float]] = field(default_factory=list)
    judge: str = ""
    best_score: float | None = None
    best_weights: dict[str, Tensor] | None = None


class Loop:
    def __init__(
        self,
        stage: TrainingStage,
        settings: TrainingSettings,
        cache: UPath,
        log: MetricsLog,
        on_best: Callable[[], None] = lambda: None,
    ) -> None:
        self._stage, self._settings, self._log = stage, settings, log
        self._on_best = on_best
        self._device = next(stage.parameters()).device
        self._n_batches = len(self._plan(0))
        self._n_steps = stage.n_epochs * self._n_batches
        self._optimiser = Optimiser(
            stage, stage.learning_rate, self._n_steps, settings, stage.rate_factors
        )
        self._progress, self._saved_at = Progress(judge=stage.judge), time.monotonic()
        # Named for all that it depends on, so that no other run can take it for its own.
        digest = hashlib.sha256(serialise(stage))
        digest.update(ascii((stage.recipe, stage.batches.examples.digest)).encode())
        self._checkpoint = cache / "checkpoints" / f"{digest.hexdigest()[:16]}.pt"

    def run(self) -> None:
        """Train the stage, and leave it with the averaged weights of its best epoch."""
        stage = self._stage
        self._resume()
        learner = processes.sharing_gradients(stage)
        if stage.starts_trained and not self._progress.rows:
            self._end_epoch(0)
        for epoch in range(self._progress.step // self._n_batches, stage.n_epochs):
            stage.train()
            for batch in self._load(epoch):
                if time.monotonic() - self._saved_at > self._settings.checkpoint_seconds:
                    self._save()
                self._step(learner, batch)
            self._end_epoch(epoch + 1)
        stage.eval().load_state_dict(self._progress.best_weights or {})
        stage.end()
        if (
            stage.starts_trained
            and self._progress.rows[0]["val score"] == self._progress.best_score
        ):
            console.print("No epoch beat the starting weights, so they are kept")

    def _plan(self, epoch: int) -> list[np.ndarray]:
        return self._stage.batches.plan(np.random.default_rng([self._settings.seed, 0, epoch]))

    def _rng(self, purpose: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, purpose, step, processes.rank()])

    def _load(self, epoch: int) -> Iterator[Batch]:
        stage, plan, share = self._stage, self._plan(epoch), processes.own_share()
        steps = range(self._progress.step, (epoch + 1) * self._n_batches)

        def load(step: int) -> Batch:
            return stage.batches.load(plan[step % len(plan)][share], self._rng(1, step))

        title = f"The {stage.name}, epoch {epoch + 1} of {stage.n_epochs}"
        return with_progress(map_in_threads(load, steps, processes.n_loaders()), title, len(steps))

    def _step(self, learner: nn.Module, batch: Batch) -> None:
        progress = self._progress
        if len(progress.unlogged) == STEPS_PER_ROW:
            self._add_row({})
        torch.manual_seed(int(self._rng(2, progress.step).integers(2**63)))
        with fast_precision(self._device, self._settings.mixed_precision):
            terms = learner(batch.to(self._device))
        values = torch.stack([term.float() for term in terms.values()])
        self._optimiser.step(values.sum(), progress.step)
        progress.step += 1
        if "" not in terms:
            logged = values.tolist()
            progress.unlogged.append({"loss": sum(logged), **dict(zip(terms, logged, strict=True))})

    def _end_epoch(self, n_done: int) -> None:
        stage, progress = self._stage.eval(), self._progress
        processes.broadcast_from_first(stage.buffers())
        with self._optimiser.averaged():
            metrics = stage.validate()
            score = metrics.get("score")
            if score is None or progress.best_score is None or score > progress.best_score:
                weights = {name: x.to("cpu", copy=True) for name, x in stage.state_dict().items()}
                progress.best_score, progress.best_weights = score, weights
                self._on_best()
        row = self._add_row(metrics)
        figures = (f"{name} {row[name]:.3f}" for name in ("loss", "val score") if name in row)
        console.print(f"The {stage.name}, epoch {n_done} of {stage.n_epochs}: {', '.join(figures)}")
        self._save()

    def _add_row(self, metrics: Metrics) -> Row:
        progress = self._progress
        row: Row = {"epoch": progress.step / self._n_batches, "step": progress.step}
        row["learning rate"] = self._optimiser.rate(progress.step)
        for name in dict.fromkeys(name for terms in progress.unlogged for name in terms):
            row[name] = float(
                np.mean([terms[name] for terms in progress.unlogged if name in terms])
            )
        row |= {f"val {name}": value for name, value in metrics.items()}
        progress.rows.append(row)
        progress.unlogged = []
        return row

    def _save(self) -> None:
        if processes.rank() == 0:
            state: dict[str, Any] = {"progress": vars(self._progress)}
            if self._progress.step < self._n_steps:
                state["weights"] = self._stage.state_dict()
                state["optimiser"] = self._optimiser.state_dict()
            file = io.BytesIO()
            torch.save(state, file)
            write_atomically(self._checkpoint, file.getvalue())
            self._log.write(self._stage.name, self._progress.rows)
        self._saved_at = time.monotonic()

    def _resume(self) -> None:
        if not self._checkpoint.exists():
            return
        try:
            state = torch.load(io.BytesIO(self._checkpoint.read_bytes()), "cpu", weights_only=True)
        except (RuntimeError, ValueError, EOFError, pickle.UnpicklingError) as error:
            raise ErfTfdError(
                f"{self._checkpoint} is damaged: delete it to start afresh"
            ) from error
        self._progress = progress = Progress(**state["progress"])
        if progress.best_weights and progress.judge != self._stage.judge and "weights" in state:
            self._stage.eval().load_state_dict(progress.best_weights)
            progress.best_score = self._stage.validate().get("score")
        progress.judge = self._stage.judge
        if "weights" in state:
            self._stage.load_state_dict(state["weights"])
            self._optimiser.load_state_dict(state["optimiser"])
        if processes.rank() == 0:
            self._log.write(self._stage.name, self._progress.rows)
        done = f"{self._progress.step} of its {self._n_steps} steps"
        console.print(f"The {self._stage.name} has taken {done} already")
