"""The paper's audio encoder: a ViT on the log-mel spectrogram, with a token for each frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from erf_tfd.model.encoders.backbones import SoundBackbone
from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.encoders.log_mel import COLUMNS_PER_FRAME, N_MELS, LogMel
from erf_tfd.settings.schema import AudioViTSettings
from erf_tfd.settings.section import Section

LOG_MEL = LogMel(n_fft=321, range_hz=(0, 8000), floor=0.01)


class MelSlabs(SoundBackbone):
    steps_per_frame = 1
    width = N_MELS * COLUMNS_PER_FRAME
    window_frames = 1000
    context_frames = 25

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        return LOG_MEL(values.flatten()).view(-1, self.width)


class AudioViT(TrainedEncoder):
    def __init__(self, settings: AudioViTSettings) -> None:
        super().__init__(settings, MelSlabs(Section()))
        self.width, hidden = settings.width, settings.hidden_width
        self.context_frames = settings.context_frames
        self.window_frames = settings.window_frames - 2 * settings.context_frames
        self.embed = nn.Linear(MelSlabs.width, hidden)
        self.positions = nn.Parameter(0.02 * torch.randn(settings.window_frames, hidden))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                hidden, settings.n_heads, 4 * hidden, 0.0, F.gelu, 1e-6, True, norm_first=True
            )
            for _ in range(settings.n_layers)
        )
        self.output = nn.Sequential(nn.LayerNorm(hidden, 1e-6), nn.Linear(hidden, self.width))

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        x = self.embed(wide.float()) + self.positions[: wide.shape[1]]
        # A clip with no sound at all must still have keys, or its attention is NaN.
        ignored = ~present & present.any(dim=1, keepdim=True)
        mask = ignored if not wide.is_cpu or ignored.any() else None  # A GPU is not waited for.
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=mask)
        return self.output(x) * present[..., None]
