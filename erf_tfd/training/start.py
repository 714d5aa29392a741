"""The model that training starts from."""

from upath import UPath

from erf_tfd.clock import MODALITIES
from erf_tfd.errors import UsageError
from erf_tfd.model.checkpoint import Model, new_model, read_model
from erf_tfd.settings import Settings, TrainingSettings, load_preset


def from_preset(name: str, config: UPath | None) -> Model:
    settings = load_preset(name)
    return new_model(settings.override(config) if config else settings)


def from_folder(folder: UPath, config: UPath | None) -> Model:
    """The encoders' own stage is skipped unless asked for: it would unsettle the network.

    Nor is a floor under the threshold taken over, since it was chosen for other clips.
    """
    floor = TrainingSettings.model_fields["least_threshold"].default
    fresh = {"encoder_epochs": dict.fromkeys(MODALITIES, 0), "least_threshold": floor}

    def change(stored: Settings) -> Settings:
        settings = stored.changed({"training": fresh})
        settings = settings.override(config) if config else settings
        if (settings.audio, settings.visual) != (stored.audio, stored.visual):
            raise UsageError(f"{config} changes an encoder, so start from a preset, not a model")
        return settings

    return read_model(folder, change)
