"""The audio encoder of `base`: an adapter for a speech model, and one for transients."""

import torch
from torch import Tensor, nn

from erf_tfd.model.encoders import transients
from erf_tfd.model.encoders.adapter import adapter
from erf_tfd.model.encoders.encoder import TrainedEncoder, at_present_steps
from erf_tfd.model.encoders.speech_backbone import SpeechBackbone
from erf_tfd.settings import SpeechEncoderSettings


class SpeechEncoder(TrainedEncoder):
    window_frames = 1000
    context_frames = 0  # Each step is adapted by itself.

    def __init__(self, settings: SpeechEncoderSettings) -> None:
        super().__init__(settings, SpeechBackbone(settings.backbone))
        self.width, hidden = settings.width, settings.hidden_width
        self.sizes = [self.backbone.width - transients.WIDTH, transients.WIDTH]
        self.speech = adapter(self.sizes[0], hidden, self.width - self.width // 3)
        # The transients have their own layers, or the speech model's many values would drown them.
        self.transients = nn.Sequential(
            nn.Linear(self.sizes[1], hidden // 2),
            nn.GELU(),
            nn.Linear(hidden // 2, self.width // 3),
        )
        self.norm = nn.BatchNorm1d(self.width)

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        speech, sudden = wide[present].float().split(self.sizes, dim=-1)
        narrow = self.norm(torch.cat([self.speech(speech), self.transients(sudden)], dim=-1))
        return at_present_steps(narrow, present)
