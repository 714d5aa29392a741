"""The second stage: train everything after the cache, or the whole model end to end."""

from torch import Tensor, nn

from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.model.checkpoint import Model
from erf_tfd.model.losses import losses
from erf_tfd.model.version_1 import describe
from erf_tfd.settings.schema import Settings
from erf_tfd.training.batches import Batch, Batches
from erf_tfd.training.examples import Examples
from erf_tfd.training.loop import TrainingStage
from erf_tfd.training.reading import Reader
from erf_tfd.training.validation import Validation

JUDGING = {
    "checkpoint_seconds",
    "validation_clips",
    "false_alarm_rate",
    "least_threshold",
    "fitted_signs",
    "fixed_weights",
}


def describe_learning(settings: Settings) -> str:
    """The settings that decide what is learnt, as against how it is judged."""
    return describe(settings, exclude={"segments": True, "training": JUDGING})


class NetworkStage(TrainingStage):
    def __init__(
        self, model: Model, examples: Examples, reader: Reader, validation: Validation
    ) -> None:
        """Take a reader that gives the encoders' output or, end to end, their backbones'."""
        super().__init__()
        self._settings = settings = model.settings.training
        learners = model.encoders if settings.end_to_end else {}
        self.network, self.learners = model.network, nn.ModuleList(learners.values())
        self.name = "whole model" if settings.end_to_end else "network"
        self.n_epochs, self.learning_rate = settings.epochs, settings.learning_rate
        longest = model.settings.network.window_frames
        shares = settings.joined_share, settings.dubbed_share
        self.batches = Batches(examples, reader, settings.batch_size, longest, learners, *shares)
        self._validation = validation
        # Genuine clips then get the clips' term too, or any clip's peak would rise at no cost.
        self._by_clip = examples.untimed.any()
        fingerprints = [encoder.fingerprint() for encoder in reader.encoders.values()]
        self.recipe = describe_learning(model.settings), fingerprints
        self.judge = validation.examples.digest + describe(model.settings.segments)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = batch.encoded(self.batches.learners) if self.learners else batch.features
        if not batch.untimed:
            forged = batch.forged if self._by_clip else None
            joined = batch.joined(features)
            return losses(self.network, joined, batch.segments, self._settings, forged)
        terms: dict[str, Tensor] = {}
        for rows, segments in ((batch.timed, batch.segments), ([*batch.untimed], {})):
            if rows:
                own = {m: steps.rows(rows) for m, steps in features.items()}
                spans, forged = ({m: x[m][rows] for m in x} for x in (segments, batch.forged))
                share = len(rows) / (len(batch.timed) + len(batch.untimed))
                for name, term in losses(self.network, own, spans, self._settings, forged).items():
                    terms[name] = terms.get(name, 0) + share * term
        return terms

    def validate(self) -> Metrics:
        return self._validation.run()
