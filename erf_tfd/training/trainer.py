"""Train a model on a data set: the encoders, the cache, then everything after it."""

from upath import UPath

from erf_tfd.errors import UsageError
from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.model.checkpoint import Model, save_model
from erf_tfd.model.encoders.backbones import Pretrained
from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.encoders.speech_backbone import SpeechBackbone, SpeechConvolutions
from erf_tfd.model.network import OTHER
from erf_tfd.training import processes
from erf_tfd.training.augmentation import with_copies
from erf_tfd.training.encoder_stage import EncoderStage
from erf_tfd.training.examples import Examples
from erf_tfd.training.log import MetricsLog
from erf_tfd.training.loop import Loop
from erf_tfd.training.network_stage import NetworkStage
from erf_tfd.training.output_folder import claim_folder
from erf_tfd.training.reading import CacheReader, Reader
from erf_tfd.training.splits import Dataset
from erf_tfd.training.suspects import narrow_to_suspect
from erf_tfd.training.tuning_stage import TuningStage
from erf_tfd.training.validation import Validation


def train(
    model: Model, dataset: Dataset, out: UPath, cache: UPath, fine_tuning: bool = False
) -> Metrics:
    """Keep the best epoch so far in `out`, and return the best one's validation figures."""

    def save() -> None:
        if processes.rank() == 0:
            save_model(model, out)

    claim_folder(out, model, dataset)
    settings, log = model.settings.training, MetricsLog(out)
    for encoder in model.encoders.values():
        if settings.encoder_epochs[encoder.modality] and encoder.modality != settings.kept_stream:
            _train_encoder(model, encoder, dataset, cache, log)
    stage = network_stage(model, dataset, cache, fine_tuning)
    stage.starts_trained = fine_tuning
    Loop(stage, settings, cache, log, on_best=save).run()
    metrics = stage.validate()
    save()
    return metrics


def network_stage(
    model: Model, dataset: Dataset, cache: UPath, fine_tuning: bool = False
) -> NetworkStage:
    settings = model.settings.training
    examples = with_copies(dataset.training, settings.augmented_copies)
    if kept := settings.kept_stream:
        model.network.branches[kept].requires_grad_(False)
        if not examples.has(OTHER[kept]).any():
            raise UsageError(f"no training clip has the {OTHER[kept]} stream, which is to learn")
    if settings.end_to_end:
        backbones = {modality: encoder.backbone for modality, encoder in model.encoders.items()}
        for backbone in backbones.values():
            if isinstance(backbone, Pretrained):  # In a loader's thread, it would upset the seed.
                backbone.pretrained()
        inputs, features = Reader(backbones, dataset.faults), Reader(model.encoders, dataset.faults)
    else:
        inputs = features = cached = CacheReader(model.encoders, dataset.faults, cache)
        cached.fill(examples, "Caching the training clips")
        cached.fill(dataset.validation, "Caching the validation clips")
    validation = Validation(model, dataset.validation, features, dataset.layout, model.decision)
    if fine_tuning and examples.untimed.any():
        examples = _narrow_untimed(examples, model, features)
    return NetworkStage(model, examples, inputs, validation)


def _narrow_untimed(examples: Examples, model: Model, reader: Reader) -> Examples:
    clips = (narrow_to_suspect(x, model, reader) if x.label.untimed else x for x in examples)
    return Examples(filter(None, clips))


def _train_encoder(
    model: Model, encoder: TrainedEncoder, dataset: Dataset, cache: UPath, log: MetricsLog
) -> None:
    """Train an encoder. Its frozen backbone is most of the cost, so it runs once for each clip."""
    settings = model.settings.training
    chosen = dataset.training.having(encoder.modality).at_most(
        settings.encoder_clips, settings.seed
    )
    if examples := with_copies(chosen, settings.augmented_copies):
        frozen, kind = encoder.backbone, EncoderStage
        if isinstance(frozen, SpeechBackbone) and frozen.settings.tuning_rank:
            frozen, kind = SpeechConvolutions(frozen.settings).to(encoder.device), TuningStage
        reader = CacheReader({encoder.modality: frozen}, dataset.faults, cache)
        reader.fill(examples, f"Running the {encoder.modality} backbone")
        Loop(stage := kind(encoder, examples, reader, settings), settings, cache, log).run()
        if model.settings.network.edges:
            model.network.branches[encoder.modality].probe.load_state_dict(stage.probe.state_dict())
