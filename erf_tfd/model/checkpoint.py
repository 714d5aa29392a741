"""A model, and its folder: `weights.safetensors` and `settings.json`."""

import hashlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import ValidationError, model_validator
from torch import nn
from upath import UPath

from erf_tfd.clock import Modality
from erf_tfd.errors import UsageError, explain
from erf_tfd.model import version_1
from erf_tfd.model.encoders.catalogue import build_encoder
from erf_tfd.model.encoders.encoder import TrainedEncoder, digest
from erf_tfd.model.network import Network
from erf_tfd.section import Section
from erf_tfd.segments.verdict import Decision
from erf_tfd.settings import Settings
from erf_tfd.storage import Location, locate, write_atomically

WEIGHTS_FILE, SETTINGS_FILE = "weights.safetensors", "settings.json"
SHIPPED_MODEL = UPath(str(files("erf_tfd.presets") / "base"))


class Model(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.visual, self.audio = build_encoder(settings.visual), build_encoder(settings.audio)
        self.encoders: dict[Modality, TrainedEncoder] = {"audio": self.audio, "visual": self.visual}
        self.network = Network(settings.network, self.encoders)
        pinned = {"audio": self.audio.settings, "visual": self.visual.settings}
        self.settings, self.decision = settings.model_copy(update=pinned), Decision()
        self.eval()

    def set_threshold(self, threshold: float) -> None:
        self.decision = self.decision.model_copy(update={"threshold": threshold})

    def identify(self) -> str:
        """The `model_id` of results: it changes with the weights, the settings or the threshold."""
        described = version_1.describe(self.settings) + version_1.describe_decision(self.decision)
        return digest(described, self.state_dict())[:12]

    def has_shipped_weights(self) -> bool:
        own = self.state_dict()
        shipped = safetensors.torch.load((SHIPPED_MODEL / WEIGHTS_FILE).read_bytes())
        return own.keys() == shipped.keys() and digest("", own) == digest("", shipped)


class SettingsFile(Section):
    format_version: Literal[2] = 2
    weights_sha256: str
    """Ties the two files together: a save that was cut short is noticed."""
    settings: Settings
    decision: Decision

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        if not (isinstance(stored, dict) and stored.get("format_version") == 1):
            return stored
        old = _SettingsFile1.model_validate(stored)
        return {
            "weights_sha256": old.weights_sha256,
            "settings": version_1.upgrade(old.settings),
            "decision": old.decision.upgraded(),
        }


class _SettingsFile1(Section):
    format_version: Literal[1]
    weights_sha256: str
    settings: Settings
    decision: version_1.StoredDecision


def serialise(module: nn.Module) -> bytes:
    state = {name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()}
    return safetensors.torch.save(state)


def new_model(settings: Settings) -> Model:
    """Untrained, from the settings' seed. The caller's own random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.training.seed)
        return Model(settings)


def save_model(model: Model, folder: UPath) -> None:
    weights = serialise(model)
    described = SettingsFile(
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        settings=model.settings,
        decision=model.decision,
    )
    write_atomically(folder / WEIGHTS_FILE, weights)
    write_atomically(folder / SETTINGS_FILE, described.model_dump_json(indent=1).encode() + b"\n")


def check_replaceable(folder: UPath, model: Model) -> None:
    if (path := folder / WEIGHTS_FILE).exists() and path.read_bytes() != serialise(model):
        raise UsageError(f"{folder} holds another model, which would be lost: name a new folder")


def locate_model(location: Location | None) -> UPath:
    return SHIPPED_MODEL if location in (None, "shipped") else locate(location)


def read_model(folder: UPath, change: Callable[[Settings], Settings] | None = None) -> Model:
    """`change` may alter any setting that leaves the weights their shapes."""
    try:
        described = SettingsFile.model_validate_json((folder / SETTINGS_FILE).read_bytes())
        weights = (folder / WEIGHTS_FILE).read_bytes()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UsageError(
            f"{folder} has no trained model ({SETTINGS_FILE} and {WEIGHTS_FILE}): make one with "
            "`erf-tfd train`, or name none to use the shipped model"
        ) from error
    except ValidationError as error:
        raise UsageError(f"{folder / SETTINGS_FILE}: {explain(error)}") from error
    if hashlib.sha256(weights).hexdigest() != described.weights_sha256:
        raise UsageError(f"{folder / WEIGHTS_FILE} is damaged, or belongs to other settings")
    model = new_model(change(described.settings) if change else described.settings)
    model.decision = described.decision
    try:
        model.load_state_dict(safetensors.torch.load(weights))
    except RuntimeError as error:
        raise UsageError(f"the weights in {folder} do not fit these layer sizes") from error
    return model
