"""BYOL-A (Niizumi et al., 2021 and 2022), from a checkpoint that the user has.

Its licence forbids passing the weights on, so they are never downloaded or copied.
"""

import pickle
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.errors import UsageError
from erf_tfd.model.encoders.backbones import Pretrained, SoundBackbone
from erf_tfd.model.encoders.log_mel import COLUMNS_PER_FRAME, N_MELS, LogMel
from erf_tfd.settings.schema import ByolASettings
from erf_tfd.storage.hub import absolute_if_local, pin_file

N_CHANNELS = 64


@dataclass(frozen=True)
class Version:
    n_stages: int
    joins_convolutions: bool
    """Whether their features come out too, before the MLP's."""
    log_mel: LogMel
    statistics: tuple[float, float]


V2020 = Version(3, False, LogMel(1024, (60, 7800), 2**-23), (-5.4919195, 5.0389895))
V2022 = Version(2, True, LogMel(1024, (60, 7800), 2**-23, slaney=True), (-9.660292, 4.7219563))


class AudioNTT(nn.Module):
    """BYOL-A's network, with the published checkpoints' names for its layers."""

    def __init__(self, version: Version, hidden_width: int) -> None:
        super().__init__()
        self.version, self.features = version, nn.Sequential()
        for stage in range(version.n_stages):
            self.features += nn.Sequential(
                nn.Conv2d(N_CHANNELS if stage else 1, N_CHANNELS, 3, padding=1),
                nn.BatchNorm2d(N_CHANNELS),
                nn.ReLU(),
                nn.MaxPool2d(2),
            )
        n_flat = N_CHANNELS * N_MELS >> version.n_stages
        self.width = hidden_width + n_flat * version.joins_convolutions
        self.fc = nn.Sequential(
            nn.Linear(n_flat, hidden_width),
            nn.ReLU(),
            nn.Identity(),  # Dropout, in pre-training.
            nn.Linear(hidden_width, hidden_width),
            nn.ReLU(),
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        """[columns, mels] to [steps, width]."""
        flat = self.features(log_mel.T[None, None])[0].permute(2, 1, 0).flatten(1)
        hidden = self.fc(flat)
        return torch.cat([flat, hidden], dim=1) if self.version.joins_convolutions else hidden


class ByolA(SoundBackbone, Pretrained):
    steps_per_frame = 1
    # Even numbers keep the 2020 network's 80 ms steps in the same places in every window.
    window_frames = 250
    context_frames = 6

    def __init__(self, settings: ByolASettings) -> None:
        if not (path := Path(absolute_if_local(settings.checkpoint))).is_file():
            raise UsageError(f"{path} does not exist: BYOL-A needs your own copy of its weights")
        pins = {"checkpoint": str(path), "revision": pin_file(path, settings.revision)}
        super().__init__(settings.model_copy(update=pins))
        network = self.pretrained()
        assert isinstance(network, AudioNTT)
        self.version, self.width = network.version, network.width

    def load(self) -> nn.Module:
        path = self.settings.checkpoint
        try:
            stored = torch.load(path, "cpu", weights_only=True)
            state = {name.removeprefix("model."): tensor for name, tensor in stored.items()}
            version = V2020 if "features.8.weight" in state else V2022
            network = AudioNTT(version, len(state["fc.0.bias"]))
            network.load_state_dict(state)
        except (pickle.UnpicklingError, EOFError, RuntimeError, LookupError, AttributeError) as e:
            raise UsageError(f"{path} is not an AudioNTT2020 or AudioNTT2022 checkpoint") from e
        return network

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        frames_per_step = 2**self.version.n_stages // COLUMNS_PER_FRAME
        samples = F.pad(values, (0, 0, 0, -len(values) % frames_per_step)).flatten()
        mean, deviation = self.settings.statistics or self.version.statistics
        steps = self.pretrained()((self.version.log_mel(samples) - mean) / deviation)
        return steps.repeat_interleave(frames_per_step, dim=0)[: len(values)]
