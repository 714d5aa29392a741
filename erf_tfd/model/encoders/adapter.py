"""Trained layers that make a frozen backbone's output narrow enough to cache."""

from torch import Tensor, nn

from erf_tfd.model.encoders.encoder import Encoder, TrainedEncoder, step_by_step
from erf_tfd.settings.schema import AdapterSettings


def adapter(n_in: int, n_hidden: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(
        nn.BatchNorm1d(n_in, affine=False),
        nn.Dropout(0.2),
        nn.Linear(n_in, n_hidden),
        nn.GELU(),
        nn.Linear(n_hidden, n_out),
    )


class AdaptedEncoder(TrainedEncoder):
    window_frames = 1000
    context_frames = 0  # Each step is adapted by itself.

    def __init__(self, settings: AdapterSettings, backbone: Encoder) -> None:
        super().__init__(settings, backbone)
        self.width = settings.width
        self.layers = adapter(backbone.width, settings.hidden_width, self.width)
        self.norm = nn.BatchNorm1d(self.width)

    def forward(self, wide: Tensor, present: Tensor) -> Tensor:
        return step_by_step(self.norm, step_by_step(self.layers, wide.float(), present), present)
