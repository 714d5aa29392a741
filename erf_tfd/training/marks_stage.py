"""Fine-tune the network on a few marks: correct their verdicts, and change little else.

Left to itself, a network that is shown false alarms lowers every score. So only the weights that
read the features learn, and the scores are held to the starting model's on anchors: the same clips,
moved away from the marks' kind of recording.
"""

import math
from copy import deepcopy
from functools import partial
from itertools import chain, repeat

import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.core.clock import Modality
from erf_tfd.errors import UsageError
from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.losses import ABSENT, peak
from erf_tfd.model.steps import Steps
from erf_tfd.model.targets import step_targets
from erf_tfd.model.version_1 import describe
from erf_tfd.runtime.progress import track
from erf_tfd.training.batches import Batch, Batches
from erf_tfd.training.examples import Examples
from erf_tfd.training.excerpts import choose_excerpts
from erf_tfd.training.log_odds import log_odds_over_threshold
from erf_tfd.training.loop import TrainingStage
from erf_tfd.training.network_stage import describe_learning
from erf_tfd.training.processes import n_processes
from erf_tfd.training.reading import Reader
from erf_tfd.training.validation import Validation

LEARNING_WEIGHTS = ("embed.project.weight", "probe.project.weight")
EXCERPT_FRAMES = 150
BATCH_SIZE = 6
LEAST_STEPS_PER_EPOCH = 12
GENUINE_MARGIN, FORGED_MARGIN = 0.5, 1.5
"""In log odds, past the threshold. They differ because the estimate errs on the high side."""
FORGED_ANCHOR_FACTOR = 30
"""Missed forgeries are most easily learnt by accusing everything, so they are held harder."""
SLACK_FRAMES = 3
"""Around a marked segment, so that its edges are inside."""
MIRROR_SHARES = (0.75, 2.25)
"""An anchor loses between these multiples of the marks' mean features. The training clips' is 0."""
OFFSET_DEVIATION = 0.7
"""Of an anchor's random offset. The training clips' features deviate by about 1."""


class MarksStage(TrainingStage):
    name = "network"
    starts_trained = True

    def __init__(
        self, model: Model, examples: Examples, reader: Reader, validation: Validation
    ) -> None:
        super().__init__()
        n_forged = sum(example.label.is_fake for example in examples)
        if (n_lacking := 2 * n_forged - len(examples)) > 0:
            raise UsageError(
                f"{n_forged} of the {len(examples)} marks are forged, and the model would learn to "
                f"flag genuine videos like them: mark {n_lacking} more as genuine, flagged or not"
            )
        settings = model.settings.training
        # They were the starting weights' scores, and `calibrate` would report them as these ones'.
        model.decision = model.decision.model_copy(update={"fake_probabilities": ()})
        self.network, self._validation = model.network, validation
        estimate = partial(
            log_odds_over_threshold, settings=model.settings.segments, decision=model.decision
        )
        self._log_odds = partial(estimate, self.network)
        self._first_log_odds = partial(estimate, deepcopy(self.network).requires_grad_(False))
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(parameter.requires_grad and name.endswith(LEARNING_WEIGHTS))
        self._anchor_weight = settings.anchor_weight * (FORGED_ANCHOR_FACTOR if n_forged else 1)
        # The epochs run as one. An early one would win, by a drift that later ones take back.
        self.n_epochs, self.learning_rate = 1, settings.marks_learning_rate

        length = min(EXCERPT_FRAMES, model.settings.network.window_frames)
        size = max(BATCH_SIZE, n_processes())
        marks = track(iter(examples), "Finding the marks' suspect parts", len(examples))
        excerpts = Examples(
            x for mark in marks for x in choose_excerpts(mark, model, reader, length)
        )
        if not excerpts:
            raise UsageError("no marked clip has a face or a sound to learn from")
        n_repeats = settings.epochs * math.ceil(LEAST_STEPS_PER_EPOCH * size / len(excerpts))
        repeated = Examples(chain.from_iterable(repeat(excerpts, n_repeats)))
        self.batches = Batches(repeated, reader, size, length, {})
        fingerprints = [encoder.fingerprint() for encoder in reader.encoders.values()]
        self.recipe = describe_learning(model.settings), fingerprints, describe(model.decision)
        self.judge = validation.examples.digest + describe(model.settings.segments)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        self.network.eval()  # Dropout would count as drift from the starting model.
        within = {
            m: _marked_frames(batch, m, self.network.branches[m].steps_per_frame)
            for m in batch.features
        }
        marks = _hinge_loss(self._log_odds(batch.features, within=within), batch.forged)
        anchors = {modality: _anchors(steps) for modality, steps in batch.features.items()}
        now, first = self._log_odds(anchors), self._first_log_odds(anchors)
        drift = torch.stack([(now[m] - first[m]).square().mean() for m in anchors]).sum()
        return {"marks": marks, "anchors": self._anchor_weight * drift}

    def validate(self) -> Metrics:
        """Measure the verdicts under the starting model's decision, which few clips cannot fit."""
        metrics = self._validation.measure(self._validation.infer())
        return metrics | {"score": metrics["accuracy"]}


def _hinge_loss(log_odds: dict[Modality, Tensor], forged: dict[Modality, Tensor]) -> Tensor:
    """Push each verdict until it is right by a margin, and no further."""
    found, targets = (torch.stack([x[m] for m in log_odds], dim=1) for x in (log_odds, forged))
    either = peak(found, targets.isnan())
    alarms = F.relu(found + GENUINE_MARGIN) * (targets == 0)
    misses = F.relu(FORGED_MARGIN - found) * ((targets == 1) & (found > ABSENT))
    unnamed_misses = F.relu(FORGED_MARGIN - either) * (either > ABSENT)
    return ((alarms + misses).sum(dim=1) + unnamed_misses).mean()


def _marked_frames(batch: Batch, modality: Modality, steps_per_frame: int) -> Tensor:
    """[batch, frames]: a stream's forged segments, or all of it if it has none."""
    n_frames = batch.features[modality].length // steps_per_frame
    forged = step_targets(batch.segments[modality], n_frames)
    near = F.max_pool1d(forged, 2 * SLACK_FRAMES + 1, 1, SLACK_FRAMES) > 0
    return near | ~near.any(dim=1, keepdim=True)


def _anchors(marks: Steps) -> Steps:
    """Move clips past the training clips' mean, and each in a random direction too."""
    n_clips, _, width = marks.values.shape
    mean = marks.values.sum(dim=(0, 1)) / marks.mask.sum().clamp(min=1)
    shares = torch.empty(n_clips, 1, 1).uniform_(*MIRROR_SHARES).to(mean)
    offsets = OFFSET_DEVIATION * torch.randn(n_clips, 1, width).to(mean)
    return marks.holding(marks.values - shares * mean + offsets)
