"""The audio encoder of `base`: one view for whole generated clips, and one for forged spans."""

import torch
from torch import Tensor, nn

from erf_tfd.model.encoders import transients
from erf_tfd.model.encoders.encoder import TrainedEncoder, step_by_step
from erf_tfd.model.encoders.speech import (
    USUAL_RADIUS_STEPS,
    WITHOUT_SPEECH_MODEL_SHARE,
    WORD_RADIUS_STEPS,
    compare_traces,
    two_layers,
)
from erf_tfd.model.encoders.speech_backbone import SpeechBackbone
from erf_tfd.model.encoders.voice import WIDTH as VOICE_WIDTH
from erf_tfd.model.layers import DepthwiseConv
from erf_tfd.model.steps import Steps
from erf_tfd.settings.schema import SpeechViewsSettings

DROPOUT = 0.2
"""Of the speech model's channels, for a whole clip: neighbouring steps would fill any other gap."""


class SpeechViewsEncoder(TrainedEncoder):
    """Gives the absolute view first, then the span view, the transients and the voice's traces."""

    window_frames = 1000
    context_frames = (2 * USUAL_RADIUS_STEPS + WORD_RADIUS_STEPS) // SpeechBackbone.steps_per_frame

    def __init__(self, settings: SpeechViewsSettings) -> None:
        super().__init__(settings, SpeechBackbone(settings.backbone))
        self.width, hidden, quarter = settings.width, settings.hidden_width, settings.width // 4
        self.whole_width = quarter
        n_speech, n_sudden = self.backbone.width - transients.WIDTH, transients.WIDTH - VOICE_WIDTH
        self.sizes = [n_speech, n_sudden, VOICE_WIDTH]
        self.standardise = nn.BatchNorm1d(n_speech, affine=False)
        self.project = nn.Linear(n_speech, 2 * hidden)
        self.blocks = nn.ModuleList(_ConvBlock(hidden) for _ in range(2))
        self.absolute = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, quarter))
        self.mix = DepthwiseConv(hidden)
        self.relative = nn.Sequential(nn.GELU(), nn.Linear(hidden, quarter))
        self.transients = two_layers(n_sudden, hidden, quarter)
        self.voice = two_layers(4 * VOICE_WIDTH, hidden, self.width - 3 * quarter)
        self.norm = nn.BatchNorm1d(self.width)

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        speech, sudden, traces = wide.split(self.sizes, dim=-1)
        speech = step_by_step(self.standardise, speech.float(), present)
        if self.training:
            speech = speech * (torch.rand_like(speech[:, :1]) >= DROPOUT) / (1 - DROPOUT)
        projected = self.project(speech) * present[..., None]
        whole, span = (Steps(x, present) for x in projected.chunk(2, dim=-1))
        for block in self.blocks:
            whole = block(whole)
        span = span.holding(span.values - span.mean_around(USUAL_RADIUS_STEPS))
        relative = self.relative(self.mix(span))
        if self.training:
            relative = relative * (
                torch.rand_like(relative[:, :1, :1]) >= WITHOUT_SPEECH_MODEL_SHARE
            )
        compared = compare_traces(Steps(traces.float() * present[..., None], present))
        parts = self.absolute(whole.values), relative, self.transients(sudden.float())
        return step_by_step(self.norm, torch.cat([*parts, self.voice(compared)], dim=-1), present)


class _ConvBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = DepthwiseConv(width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), two_layers(width, 2 * width, width))

    def forward(self, x: Steps) -> Steps:
        return x.holding(x.values + self.mlp(self.mix(x)))
