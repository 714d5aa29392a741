"""Train a model on a data set: the encoders, the cache, then everything after it."""

import hashlib
from collections.abc import Sequence

import numpy as np
import safetensors.torch
from upath import UPath

from erf_tfd.errors import UsageError
from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.extraction import SHARD_VIDEOS, Extractor
from erf_tfd.feature_cache.shards import Entry
from erf_tfd.model.checkpoint import Model, serialise
from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.progress import console, track
from erf_tfd.settings import TrainingSettings
from erf_tfd.storage import printable, write_atomically
from erf_tfd.training.cached import CachedClip, cache_examples
from erf_tfd.training.encoders import train_encoder
from erf_tfd.training.examples import Example
from erf_tfd.training.network import train_network


def train(
    model: Model, training: Sequence[Example], validation: Sequence[Example], cache: UPath
) -> Metrics:
    """Return the validation figures. Run again, it reuses the encoders and their features."""
    for encoder in model.encoders.values():
        prepare_encoder(encoder, training, model.settings.training, cache)
    extractor = Extractor(model.encoders.values(), cache)
    clips = cache_examples(training, extractor, "Caching the training clips")
    held_out = cache_examples(validation, extractor, "Caching the validation clips")
    if not clips or not held_out:
        raise UsageError("the train and val splits each need a clip with sound or a picture")
    return train_network(model, clips, held_out)


def prepare_encoder(
    encoder: TrainedEncoder, examples: Sequence[Example], settings: TrainingSettings, cache: UPath
) -> None:
    """The frozen backbone is most of an encoder's cost, so it runs once for each clip."""
    if not settings.encoder_epochs[encoder.modality]:
        return
    chosen = np.random.default_rng(settings.seed).permutation(len(examples))[
        : settings.encoder_clips
    ]
    wide = cache_examples(
        [examples[index] for index in sorted(chosen)],
        Extractor([encoder.backbone], cache),
        f"Running the {encoder.modality} backbone",
    )
    if wide:
        _train_once(encoder, wide, settings, cache)
        _cache_adapted(encoder, wide, cache)


def _train_once(
    encoder: TrainedEncoder, wide: Sequence[CachedClip], settings: TrainingSettings, cache: UPath
) -> None:
    """Keep a trained encoder beside its features, under a name that covers all it depends on."""
    modality = encoder.modality
    recipe = (
        encoder.fingerprint(),
        [
            (c.caches[modality].key(c.example.source), c.example.label.segments(modality))
            for c in wide
        ],
        (settings.encoder_epochs[modality], settings.clip_frames[modality], settings.seed),
        (settings.encoder_batch_size, settings.encoder_learning_rate, settings.weight_decay),
        settings.encoder_edge_weight[modality],
    )
    name = hashlib.sha256(ascii(recipe).encode()).hexdigest()[:16]
    path = cache / "encoders" / f"{modality}-{name}.safetensors"
    if path.exists():
        encoder.load_state_dict(safetensors.torch.load(path.read_bytes()))
        console.print(f"The {modality} encoder is trained already")
    else:
        train_encoder(encoder, wide, settings)
        write_atomically(path, serialise(encoder))


def _cache_adapted(encoder: TrainedEncoder, wide: Sequence[CachedClip], root: UPath) -> None:
    cache = Extractor([encoder], root).caches[encoder.modality]
    keyed = [(cache.key(clip.example.source), clip) for clip in wide]
    missing = [(key, clip) for key, clip in keyed if key not in cache]
    starts = range(0, len(missing), SHARD_VIDEOS)
    for start in track(starts, f"Encoding {encoder.modality} shards", len(starts)):
        entries = []
        for key, clip in missing[start : start + SHARD_VIDEOS]:
            features = encoder.adapt(clip.read()[encoder.modality])
            entries.append(Entry(key, printable(clip.example.source.path), features))
        cache.put(entries)
