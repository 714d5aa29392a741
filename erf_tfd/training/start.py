"""The model that training starts from."""

from collections.abc import Mapping

from pydantic import ValidationError
from upath import UPath

from erf_tfd.core.clock import MODALITIES, Modality
from erf_tfd.errors import UsageError, describe_invalid
from erf_tfd.model.checkpoint import Model, new_model, read_model
from erf_tfd.segments.verdict import Decision
from erf_tfd.settings.schema import Settings, TrainingSettings, load_preset

Options = Mapping[str, float] | None
"""Keys of `[training]` that the command gives. They overrule the config file."""


def from_preset(name: str, config: UPath | None, options: Options = None) -> Model:
    return new_model(_configure(load_preset(name), config, None, options))


def from_preset_keeping(
    name: str, config: UPath | None, folder: UPath, kept: Modality, options: Options = None
) -> Model:
    """Take one stream's encoder, branch and decision from a model, and start the other afresh."""
    trained, settings = read_model(folder), _configure(load_preset(name), config, kept, options)
    if settings.network != trained.settings.network:
        raise UsageError(f"{folder} has another [network], so its {kept} stream cannot be kept")
    model = new_model(settings.model_copy(update={kept: getattr(trained.settings, kept)}))
    model.encoders[kept].load_state_dict(trained.encoders[kept].state_dict())
    model.network.branches[kept].load_state_dict(trained.network.branches[kept].state_dict())
    model.decision = Decision(
        regressions=model.decision.regressions | {kept: trained.decision.regressions[kept]},
        trees=model.decision.trees | {kept: trained.decision.trees[kept]},
        threshold=trained.decision.threshold,
    )
    return model


def from_folder(
    folder: UPath, config: UPath | None, kept: Modality | None = None, options: Options = None
) -> Model:
    """Start from a model. The encoders' stage would unsettle it, so it runs only if asked for.

    Nor is a floor under the threshold taken over, since it was chosen for other clips.
    """
    floor = TrainingSettings.model_fields["least_threshold"].default
    fresh = {"encoder_epochs": dict.fromkeys(MODALITIES, 0), "least_threshold": floor}

    def change(stored: Settings) -> Settings:
        settings = _configure(stored.changed({"training": fresh}), config, kept, options)
        if (settings.audio, settings.visual) != (stored.audio, stored.visual):
            raise UsageError(f"{config} changes an encoder, so start from a preset, not a model")
        return settings

    return read_model(folder, change)


def _configure(
    settings: Settings, config: UPath | None, kept: Modality | None, options: Options
) -> Settings:
    settings = settings.changed({"training": {"kept_stream": kept}})
    settings = settings.override(config) if config else settings
    try:
        settings = settings.changed({"training": dict(options or {})})
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from error
    if settings.training.kept_stream != kept:
        raise UsageError(f"{config} sets kept_stream: use --keep, with --model")
    if kept and settings.training.end_to_end:
        raise UsageError("end_to_end trains both encoders, so no stream can be kept")
    return settings
