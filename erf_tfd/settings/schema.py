"""Everything that defines a model and its training. Unknown keys are errors."""

# ruff: noqa: RUF012 (pydantic copies a default for each instance)

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from importlib.resources import files
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from upath import UPath

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.errors import UsageError, describe_invalid
from erf_tfd.settings.section import Section, Share
from erf_tfd.settings.segments import SegmentSettings, Sign


class FaceMapSettings(Section):
    frame_size: Annotated[int, Field(gt=0, multiple_of=8)]
    longest_still_frames: PositiveInt | None = None
    """A picture in which nothing moves for longer is no evidence."""


class FaceEncoderSettings(Section):
    kind: Literal["face"]
    backbone: FaceMapSettings
    channels: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    width: PositiveInt
    whole_width: NonNegativeInt = 0
    """So many of the features learn from wholly forged clips, which the others then skip."""


class TransformerSettings(Section):
    """An encoder that is trained from scratch, and attends over a whole window."""

    window_frames: PositiveInt
    context_frames: NonNegativeInt
    width: PositiveInt

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        _check_window(self.window_frames, self.context_frames)
        return self


class MViTSettings(TransformerSettings):
    kind: Literal["mvit"]
    frame_size: Annotated[int, Field(gt=0, multiple_of=96)]
    stem_width: PositiveInt
    depths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    """Blocks in each stage. Each later stage has half the side, and twice the width and heads."""
    width: Annotated[int, Field(gt=0, multiple_of=8)]
    stochastic_depth: Annotated[float, Field(ge=0, lt=1)]


class AudioViTSettings(TransformerSettings):
    kind: Literal["vit"]
    hidden_width: PositiveInt
    n_layers: PositiveInt
    n_heads: PositiveInt

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.hidden_width % self.n_heads:
            raise ValueError("hidden_width must be a multiple of n_heads")
        return self


class SpeechBackboneSettings(Section):
    """The first layers of a wav2vec2, WavLM or HuBERT model."""

    repository: str
    """On the Hugging Face hub, or a folder."""
    revision: str | None = None
    """A model folder pins it: to the hub's commit, or to the digest of a local file."""
    n_layers: PositiveInt
    n_output_layers: PositiveInt = 1
    """The outputs of at most so many of the last layers are taken, side by side."""
    window_frames: PositiveInt = 300
    context_frames: NonNegativeInt = 25
    normalise: bool | None = None
    """Whether it hears each window at unit variance. By default, its own `do_normalize`."""
    tuning_rank: NonNegativeInt = 0
    """Of the updates that its layers learn, and that the model folder holds. 0 freezes them."""


class ImageBackboneSettings(Section):
    name: str
    """As timm lists it."""
    repository: str | None = None
    """Where its weights are, if not in timm's own repository."""
    revision: str | None = None


class ByolASettings(Section):
    checkpoint: str
    revision: str | None = None
    statistics: tuple[float, PositiveFloat] | None = None
    """The mean and deviation of your log-mel values. By default, those of its authors' example."""


class AdapterSettings(Section):
    """Trained layers that make a frozen backbone's output narrow enough to cache."""

    hidden_width: PositiveInt = 256
    width: Annotated[int, Field(ge=3)] = 96


class SpeechEncoderSettings(AdapterSettings):
    kind: Literal["speech"]
    backbone: SpeechBackboneSettings


class SpeechViewsSettings(AdapterSettings):
    kind: Literal["speech-views"]
    width: Annotated[int, Field(ge=4)] = 128
    backbone: SpeechBackboneSettings


class ImageEncoderSettings(AdapterSettings):
    kind: Literal["timm"]
    backbone: ImageBackboneSettings


class ByolAEncoderSettings(AdapterSettings):
    kind: Literal["byol-a"]
    backbone: ByolASettings


VisualSettings = FaceEncoderSettings | MViTSettings | ImageEncoderSettings
AudioSettings = (
    SpeechViewsSettings | SpeechEncoderSettings | AudioViTSettings | ByolAEncoderSettings
)


class BoundarySettings(Section):
    n_durations: PositiveInt
    """The paper's D: the longest segment on the map, in frames."""
    n_samples: Annotated[int, Field(ge=2)]
    """The paper's N."""
    widths: tuple[PositiveInt, PositiveInt]
    key_pooling: PositiveInt


class NetworkSettings(Section):
    """Everything after the cache."""

    window_frames: PositiveInt
    """The paper's T."""
    context_frames: NonNegativeInt
    """On each side of a window, the frames that its neighbour answers for."""
    width: PositiveInt
    n_heads: PositiveInt
    n_levels: PositiveInt
    cratrans: bool
    head: bool
    """With the pyramid that it reads."""
    edges: bool
    """Classifiers of where segments start and end, which the paper does not have."""
    late_fusion: Literal["mean", "confidence"]
    boundary: BoundarySettings

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_window(self.window_frames, self.context_frames)
        if self.width % self.n_heads:
            raise ValueError("width must be a multiple of n_heads")
        return self


class TrainingSettings(Section):
    seed: NonNegativeInt
    mixed_precision: bool = True
    """bf16, where the hardware has it."""
    augmented_copies: NonNegativeInt = 0
    """Of each training clip. Each adds as much to the cache, and to an epoch, as the clips do."""
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """Of the source videos, when a data set has no validation split."""
    validation_clips: PositiveInt = 5000
    """A larger validation split is sampled."""
    checkpoint_seconds: NonNegativeFloat = 300
    average_decay: Annotated[float, Field(ge=0, lt=1)] = 0.999
    """Of the weights' moving average, which is what is validated and kept."""
    clip_frames: dict[Modality, PositiveInt] = {"audio": 150, "visual": 40}
    """The longest stretch of a clip that an encoder trains on at once."""
    encoder_epochs: dict[Modality, NonNegativeInt]
    encoder_clips: PositiveInt = 10_000
    """The most clips that the encoders train on. Each takes about 1 MB of cache a second."""
    encoder_batch_size: PositiveInt = 8
    encoder_edge_weight: dict[Modality, NonNegativeFloat] = {"audio": 16, "visual": 4}
    encoder_learning_rate: PositiveFloat = 2e-3
    end_to_end: bool
    """Whether the encoders go on learning with the network, which then reads the media."""
    epochs: PositiveInt
    batch_size: PositiveInt
    """Over all processes."""
    joined_share: Share
    """Of batches. Their clips are played one after another, as a longer video's shots are."""
    dubbed_share: Share = 0
    """Of batches of clips with one stream. Each gets the other stream from another clip."""
    kept_stream: Modality | None = None
    """A trained stream that does not learn, and keeps its verdicts."""
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    decoupled_weight_decay: bool
    """AdamW's decay, as against Adam's L2 penalty."""
    frame_weight: NonNegativeFloat
    edge_weight: NonNegativeFloat = 16
    modal_boundary_weight: NonNegativeFloat
    contrastive_weight: NonNegativeFloat
    contrastive_margin: NonNegativeFloat
    regression_weight: NonNegativeFloat
    reconstruction_weight: NonNegativeFloat
    false_alarm_rate: Share = 0.02
    """Of genuine validation clips. It sets the verdict's threshold."""
    least_threshold: Share = 0.5
    """Training sets none below this, however easy the genuine validation clips are."""
    fitted_signs: dict[Modality, Annotated[tuple[Sign, ...], Field(min_length=1)]] = {
        "audio": ("strongest",),
        "visual": ("strongest",),
    }
    """The signs whose weights in a stream's probability are fitted on the validation clips."""
    fixed_weights: dict[Sign, float] = {"length_allowance": 0.5}
    """Of signs that are not fitted. Short clips cannot show what length does: among genuine ones,
    odds that are twice as high are roughly four times as rare."""


class Settings(Section):
    visual: VisualSettings = Field(discriminator="kind")
    audio: AudioSettings = Field(discriminator="kind")
    network: NetworkSettings
    segments: SegmentSettings
    training: TrainingSettings

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.network.head and any("head" in s for s in self.segments.sources.values()):
            raise ValueError("segments.sources names the head, but network.head is off")
        for modality in MODALITIES:
            encoder = getattr(self, modality)
            longest = max(
                self.training.clip_frames[modality] * bool(self.training.encoder_epochs[modality]),
                self.network.window_frames * self.training.end_to_end,
            )
            if isinstance(encoder, TransformerSettings) and longest > encoder.window_frames:
                raise ValueError(f"{modality}.window_frames must hold the {longest} trained on")
        return self

    def changed(self, changes: dict[str, Any]) -> "Settings":
        return Settings.model_validate(_merge(self.model_dump(), changes))

    def override(self, config: UPath) -> "Settings":
        """Apply a TOML file that has some of a preset's keys."""
        try:
            return self.changed(tomllib.loads(config.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            raise UsageError(f"{config}: {describe_invalid(error, suggest_setting)}") from error
        except (ValueError, FileNotFoundError) as error:
            raise UsageError(f"{config} is not a TOML settings file: {error}") from error


def load_preset(name: str) -> Settings:
    folder = files("erf_tfd.presets")
    names = [file.name.removesuffix(".toml") for file in folder.iterdir() if ".toml" in file.name]
    if name not in names:
        raise UsageError(f"there is no preset {name!r}: choose from {', '.join(sorted(names))}")
    return Settings.model_validate(tomllib.loads((folder / f"{name}.toml").read_text()))


def _check_window(window_frames: int, context_frames: int) -> None:
    if window_frames <= 2 * context_frames:
        raise ValueError("window_frames must be more than twice context_frames")


def _merge(settings: Any, changes: Any) -> Any:
    if not (isinstance(settings, dict) and isinstance(changes, dict)):
        return changes
    replaced = {key for key, value in changes.items() if settings.get(key) != value}
    if "kind" in replaced:  # Another encoder has other keys.
        return changes
    if replaced & {"name", "repository", "checkpoint"}:  # The pins were the other model's.
        pins = {"revision", "repository", "normalise"}
        settings = {key: value for key, value in settings.items() if key not in pins}
    return settings | {key: _merge(settings.get(key), value) for key, value in changes.items()}


def suggest_setting(wrong: str) -> str:
    """Guess the setting that a misspelt or misplaced key stands for, as the end of a message."""
    places = defaultdict(set)
    for key in _keys(Settings):
        places[key.rpartition(".")[2]].add(key)
    for name in get_close_matches(wrong.rpartition(".")[2], places, n=1):
        return f". Did you mean {get_close_matches(wrong, places[name], n=1, cutoff=0)[0]}?"
    return ". A model folder's settings.json shows them all."


def _keys(section: type[Section]) -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type(Section)) and issubclass(kind, Section):
                yield from (f"{name}.{key}" for key in _keys(kind))
