"""The audio encoder `speech`: adapters for a speech model, transients and the voice's traces."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.model.encoders import transients, voice
from erf_tfd.model.encoders.adapter import adapter
from erf_tfd.model.encoders.encoder import TrainedEncoder, step_by_step
from erf_tfd.model.encoders.speech_backbone import SpeechBackbone
from erf_tfd.model.steps import Steps
from erf_tfd.settings.schema import SpeechEncoderSettings

USUAL_RADIUS_STEPS = 150
WORD_RADIUS_STEPS = 6
WITHOUT_SPEECH_MODEL_SHARE = 0.5
"""Of training clips. The speech model soon learns our generators, and the rest would go unused."""


class SpeechEncoder(TrainedEncoder):
    window_frames = 1000
    context_frames = (2 * USUAL_RADIUS_STEPS + WORD_RADIUS_STEPS) // SpeechBackbone.steps_per_frame

    def __init__(self, settings: SpeechEncoderSettings) -> None:
        super().__init__(settings, SpeechBackbone(settings.backbone))
        self.width, hidden = settings.width, settings.hidden_width
        n_speech, n_sudden = self.backbone.width - transients.WIDTH, transients.WIDTH - voice.WIDTH
        self.sizes = [n_speech, n_sudden, voice.WIDTH]
        # Each has its own layers, or the speech model's many values would drown the others.
        third, quarter = self.width // 3, self.width // 4
        self.speech = adapter(n_speech, hidden, third)
        self.transients = two_layers(n_sudden, hidden, quarter)
        self.voice = two_layers(4 * voice.WIDTH, hidden, self.width - third - quarter)
        self.norm = nn.BatchNorm1d(self.width)

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        speech, sudden, traces = wide.split(self.sizes, dim=-1)
        heard = step_by_step(self.speech, speech.float(), present)
        if self.training:
            kept = torch.rand(len(present), 1, 1, device=wide.device) >= WITHOUT_SPEECH_MODEL_SHARE
            heard = heard * kept
        compared = compare_traces(Steps(traces.float() * present[..., None], present))
        parts = heard, self.transients(sudden.float()), self.voice(compared)
        return step_by_step(self.norm, torch.cat(parts, dim=-1), present)


def compare_traces(traces: Steps) -> Tensor:
    """Each trace; how it differs from the usual, now and over a word; and how rare that is.

    A trace says little by itself, as every microphone has its own.
    """
    change = traces.values - traces.mean_around(USUAL_RADIUS_STEPS)
    lasting = traces.holding(change.clamp(-2, 2)).mean_around(WORD_RADIUS_STEPS)
    spread = (traces.holding(lasting.square()).mean_around(USUAL_RADIUS_STEPS) + 0.02).sqrt()
    rare = F.relu(lasting.abs() / spread - 1) * lasting.abs()
    return torch.cat([traces.values, change, 2 * lasting, 2 * rare], dim=-1)


def two_layers(n_in: int, n_hidden: int, n_out: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_in, n_hidden), nn.GELU(), nn.Linear(n_hidden, n_out))
