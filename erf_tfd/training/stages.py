"""Train a model on a data set: the encoders, the cache, then everything after it."""

import hashlib
from collections.abc import Sequence

import safetensors.torch
from upath import UPath

from erf_tfd.errors import MediaError, UsageError
from erf_tfd.evaluation.metrics import Metrics
from erf_tfd.extraction import Extractor
from erf_tfd.feature_cache.shards import Entry
from erf_tfd.media.blocks import Block, join
from erf_tfd.media.container import open_container, picture_stream
from erf_tfd.model.checkpoint import Model, serialise
from erf_tfd.model.encoders.encoder import Encoder
from erf_tfd.progress import console, track
from erf_tfd.storage import printable, write_atomically
from erf_tfd.training.cached import CachedClip, cache_examples
from erf_tfd.training.encoders import Loader, train_encoder
from erf_tfd.training.examples import Example
from erf_tfd.training.network import train_network

SHARD_CLIPS = 64


def train(
    model: Model, training: Sequence[Example], validation: Sequence[Example], cache: UPath
) -> Metrics:
    """Return the validation figures. Run again, it reuses the encoders and their features."""
    epochs = model.settings.training.encoder_epochs
    if epochs["visual"]:
        with_picture = [example for example in training if _has_picture(example)]
        _train_once(
            model, model.visual, with_picture, lambda e: join(model.visual.open(e.source)), cache
        )
    if epochs["audio"]:
        _train_speech(model, training, cache)
    extractor = Extractor(model.encoders.values(), cache)
    clips = cache_examples(training, extractor, "Caching the training clips")
    held_out = cache_examples(validation, extractor, "Caching the validation clips")
    if not clips or not held_out:
        raise UsageError("the train and val splits each need a clip with sound or a picture")
    return train_network(model, clips, held_out)


def _has_picture(example: Example) -> bool:
    try:
        with open_container(example.source.path) as container:
            return picture_stream(container) is not None
    except MediaError as error:
        raise UsageError(f"{example.source.path}: {error}") from error


def _train_speech(model: Model, examples: Sequence[Example], cache: UPath) -> None:
    """The frozen backbone is nearly all of the cost, so it runs once for each clip."""
    wide = cache_examples(
        examples, Extractor([model.audio.backbone], cache), "Running the backbone"
    )
    by_path = {clip.example.source.path: clip for clip in wide}

    def load(example: Example) -> Block:
        features = by_path[example.source.path].read()["audio"]
        by_frame = features.values.reshape(len(features.present), -1, features.values.shape[1])
        return Block(by_frame, features.present)

    _train_once(model, model.audio, [clip.example for clip in wide], load, cache)
    _cache_adapted(model, wide, cache)


def _cache_adapted(model: Model, wide: Sequence[CachedClip], root: UPath) -> None:
    cache = Extractor([model.audio], root).caches["audio"]
    keyed = [(cache.key(clip.example.source), clip) for clip in wide]
    missing = [(key, clip) for key, clip in keyed if key not in cache]
    starts = range(0, len(missing), SHARD_CLIPS)
    for start in track(starts, "Adapting the backbone's shards", len(starts)):
        cache.put(
            [
                Entry(
                    key,
                    printable(clip.example.source.path),
                    model.audio.adapt(clip.read()["audio"]),
                )
                for key, clip in missing[start : start + SHARD_CLIPS]
            ]
        )


def _train_once(
    model: Model, encoder: Encoder, examples: Sequence[Example], load: Loader, cache: UPath
) -> None:
    """Keep a trained encoder beside its features, under a name that covers all it depends on."""
    modality, settings = encoder.modality, model.settings.training
    if not examples:
        console.print(f"No training clip has the {modality} stream")
        return
    recipe = (
        encoder.fingerprint(),
        [
            (e.source.path.stat().st_size, e.label.file, e.label.segments(modality))
            for e in examples
        ],
        (settings.encoder_epochs[modality], settings.clip_frames[modality], settings.seed),
        (settings.encoder_batch_size, settings.encoder_learning_rate, settings.weight_decay),
    )
    name = hashlib.sha256(ascii(recipe).encode()).hexdigest()[:16]
    path = cache / "encoders" / f"{modality}-{name}.safetensors"
    if path.exists():
        encoder.load_state_dict(safetensors.torch.load(path.read_bytes()))
        console.print(f"The {modality} encoder is trained already")
        return
    train_encoder(encoder, examples, load, settings)
    write_atomically(path, serialise(encoder))
