"""A model, and its folder: `weights.safetensors` and `settings.json`."""

import hashlib
import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import ValidationError, model_validator
from torch import nn
from upath import UPath

from erf_tfd.core.clock import Modality
from erf_tfd.errors import UsageError, describe_invalid, foreign_file_error
from erf_tfd.model import version_1
from erf_tfd.model.encoders.encoder import TrainedEncoder, digest
from erf_tfd.model.encoders.factory import build_encoder
from erf_tfd.model.network import Network
from erf_tfd.segments.verdict import Decision
from erf_tfd.settings.schema import Settings, suggest_setting
from erf_tfd.settings.section import Section
from erf_tfd.storage.paths import Location, locate, remove, write_atomically

WEIGHTS_FILE, SETTINGS_FILE = "weights.safetensors", "settings.json"
NEXT_SETTINGS_FILE = ".settings.next.json"
"""During a save, the settings of the weights that are about to be written."""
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
        is_same = own.keys() == shipped.keys() and digest("", own) == digest("", shipped)
        return is_same and not self.decision.corrections


class SettingsFile(Section):
    format_version: Literal[2] = 2
    weights_sha256: str
    """Ties the two files together: weights from elsewhere are noticed."""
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
    """Build an untrained model from the settings' seed, leaving the caller's random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.training.seed)
        return Model(settings)


def save_model(model: Model, folder: UPath) -> None:
    """Save a model. Replacing the weights is the one step that changes it: both settings exist."""
    weights = serialise(model)
    described = SettingsFile(
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        settings=model.settings,
        decision=model.decision,
    )
    settings, waiting = (
        described.model_dump_json(indent=1).encode() + b"\n",
        folder / NEXT_SETTINGS_FILE,
    )
    if waiting.exists() and _settings_path(folder) == waiting:  # Finish a save that was cut short.
        write_atomically(folder / SETTINGS_FILE, waiting.read_bytes())
    write_atomically(waiting, settings)
    write_atomically(folder / WEIGHTS_FILE, weights)
    write_atomically(folder / SETTINGS_FILE, settings)
    remove(waiting)


def _settings_path(folder: UPath) -> UPath | None:
    """Find the settings that belong to a folder's weights."""
    if not (weights := folder / WEIGHTS_FILE).is_file():
        return None
    sha256 = hashlib.sha256(weights.read_bytes()).hexdigest()
    paths = folder / SETTINGS_FILE, folder / NEXT_SETTINGS_FILE
    return next((path for path in paths if _stated_sha256(path) == sha256), None)


def _stated_sha256(path: UPath) -> str | None:
    """Read the weights' digest from a settings file. None if it is no model's settings file."""
    try:
        return json.loads(path.read_bytes())["weights_sha256"] if path.is_file() else None
    except (ValueError, KeyError, TypeError):
        return None


def refuse_foreign(path: UPath, is_own: Callable[[], object]) -> None:
    if path.exists() and not (path.is_file() and is_own()):
        raise foreign_file_error(path)


def check_model_files(folder: UPath) -> None:
    """Refuse a folder in which a save would replace a file that is no part of a model."""
    refuse_foreign(folder / SETTINGS_FILE, lambda: _stated_sha256(folder / SETTINGS_FILE))
    refuse_foreign(folder / WEIGHTS_FILE, lambda: _settings_path(folder))


def check_replaceable(folder: UPath, model: Model) -> None:
    check_model_files(folder)
    if (path := folder / WEIGHTS_FILE).exists() and (
        path.read_bytes() != serialise(model)
        or read_model(folder).decision.corrections != model.decision.corrections
    ):
        raise UsageError(f"{folder} holds another model, which would be lost: name a new folder")


def locate_model(location: Location | None) -> UPath:
    return SHIPPED_MODEL if location in (None, "shipped") else locate(location)


def read_model(folder: UPath, change: Callable[[Settings], Settings] | None = None) -> Model:
    """Read a model folder. `change` may alter any setting that leaves the weights their shapes."""
    path = _settings_path(folder) or folder / SETTINGS_FILE
    try:
        described = SettingsFile.model_validate_json(path.read_bytes())
        weights = (folder / WEIGHTS_FILE).read_bytes()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UsageError(
            f"{folder} has no trained model ({SETTINGS_FILE} and {WEIGHTS_FILE}): make one with "
            "`erf-tfd train`, or name none to use the shipped model"
        ) from error
    except ValidationError as error:
        raise UsageError(f"{path}: {describe_invalid(error, suggest_setting)}") from error
    if hashlib.sha256(weights).hexdigest() != described.weights_sha256:
        raise UsageError(f"{folder / WEIGHTS_FILE} is damaged, or belongs to other settings")
    model = new_model(change(described.settings) if change else described.settings)
    model.decision = described.decision
    try:
        model.load_state_dict(safetensors.torch.load(weights))
    except RuntimeError as error:
        raise UsageError(f"the weights in {folder} do not fit these layer sizes") from error
    return model
