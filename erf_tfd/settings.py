"""Everything that defines a model and its training. Unknown keys are errors."""

import tomllib
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.errors import UsageError, explain

Share = Annotated[float, Field(ge=0, le=1)]
ProposalSource = Literal["head", "boundary"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class FaceMapSettings(Section):
    frame_size: Annotated[int, Field(gt=0, multiple_of=8)]


class FaceEncoderSettings(Section):
    backbone: FaceMapSettings
    channels: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    width: PositiveInt


class BackboneSettings(Section):
    """The first layers of a pretrained speech model on the Hugging Face hub."""

    repository: str
    revision: str
    n_layers: PositiveInt
    window_frames: PositiveInt
    context_frames: NonNegativeInt


class SpeechEncoderSettings(Section):
    backbone: BackboneSettings
    hidden_width: PositiveInt
    width: PositiveInt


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
    late_fusion: Literal["mean", "confidence"]
    boundary: BoundarySettings

    @model_validator(mode="after")
    def _check(self) -> "NetworkSettings":
        if self.window_frames <= 2 * self.context_frames:
            raise ValueError("window_frames must be more than twice context_frames")
        if self.width % self.n_heads:
            raise ValueError("width must be a multiple of n_heads")
        return self


class SoftNmsSettings(Section):
    alpha: PositiveFloat
    t1: Share
    t2: Share
    length_cap_seconds: PositiveFloat | None = None
    """Longer segments suppress as if this long. With no cap, those over 3.7 s suppress nothing."""


class SegmentSettings(Section):
    sources: dict[Modality, Annotated[tuple[ProposalSource, ...], Field(min_length=1)]]
    soft_nms: SoftNmsSettings
    n_proposals: PositiveInt
    erf: Literal["rule", "tree"]


class TrainingSettings(Section):
    seed: NonNegativeInt
    clip_frames: dict[Modality, PositiveInt]
    """The longest stretch of a clip that an encoder trains on at once."""
    encoder_epochs: dict[Modality, NonNegativeInt]
    encoder_clips: PositiveInt
    """The most clips that the encoders train on. Each takes about 0.3 MB of cache a second."""
    encoder_batch_size: PositiveInt
    encoder_edge_weight: dict[Modality, NonNegativeFloat]
    encoder_learning_rate: PositiveFloat
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    frame_weight: NonNegativeFloat
    edge_weight: NonNegativeFloat
    modal_boundary_weight: NonNegativeFloat
    contrastive_weight: NonNegativeFloat
    contrastive_margin: NonNegativeFloat
    regression_weight: NonNegativeFloat
    reconstruction_weight: NonNegativeFloat
    false_alarm_rate: Share
    """Of genuine validation clips. It sets the verdict's threshold."""


class Settings(Section):
    visual: FaceEncoderSettings
    audio: SpeechEncoderSettings
    network: NetworkSettings
    segments: SegmentSettings
    training: TrainingSettings

    def override(self, config: UPath) -> "Settings":
        """Apply a TOML file that has some of a preset's keys."""
        try:
            changes = tomllib.loads(config.read_text(encoding="utf-8-sig"))
            return Settings.model_validate(_merge(self.model_dump(), changes))
        except ValidationError as error:
            raise UsageError(f"{config}: {explain(error)}") from error
        except (ValueError, FileNotFoundError) as error:
            raise UsageError(f"{config} is not a TOML settings file: {error}") from error


def load_preset(name: str) -> Settings:
    folder = files("erf_tfd.presets")
    names = [file.name.removesuffix(".toml") for file in folder.iterdir() if ".toml" in file.name]
    if name not in names:
        raise UsageError(f"there is no preset {name!r}: choose from {', '.join(sorted(names))}")
    return Settings.model_validate(tomllib.loads((folder / f"{name}.toml").read_text()))


def _merge(settings: Any, changes: Any) -> Any:
    if not (isinstance(settings, dict) and isinstance(changes, dict)):
        return changes
    return settings | {key: _merge(settings.get(key), value) for key, value in changes.items()}
