"""Any timm image model, frame by frame."""

from contextlib import suppress
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from erf_tfd.errors import UsageError
from erf_tfd.model.encoders.backbones import PictureBackbone, Pretrained
from erf_tfd.settings.schema import ImageBackboneSettings
from erf_tfd.storage.hub import WEIGHTS_FILES, absolute_if_local, locate_pinned

OPEN_CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


class ImageBackbone(PictureBackbone, Pretrained):
    window_frames = 32
    context_frames = 0
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: ImageBackboneSettings) -> None:
        if not find_spec("timm"):
            raise UsageError('timm is an extra: run pip install ".[timm]" in the checkout')
        import timm

        name = settings.name.removeprefix("timm/")
        config = None
        with suppress(RuntimeError):  # The architecture is known, but not its tag.
            config = timm.get_pretrained_cfg(name)
        if config is None:
            raise UsageError(f"timm has no pretrained model {name!r}")
        if not (repository := settings.repository or config.hf_hub_id):
            raise UsageError(f"timm has no weights for {name!r}: name a repository that does")
        repository = absolute_if_local(repository)
        names = [*filter(None, [config.hf_hub_filename]), *WEIGHTS_FILES, *OPEN_CLIP_FILES]
        self._weights, revision = locate_pinned(repository, names, settings.revision)
        super().__init__(ImageBackboneSettings(name=name, repository=repository, revision=revision))
        self.frame_size = config.input_size[-1]
        for buffer, values in (("mean", config.mean), ("deviation", config.std)):
            self.register_buffer(buffer, 255 * torch.tensor(values), persistent=False)
        frame = torch.zeros(1, self.frame_size, self.frame_size, 3)
        self.width = self.encode(frame, torch.ones(1)).shape[1]

    def load(self) -> nn.Module:
        import timm

        return timm.create_model(
            self.settings.name,
            pretrained=True,
            pretrained_cfg_overlay={"file": str(self._weights), "custom_load": False},
            num_classes=0,
        )

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        return self.pretrained()(((values - self.mean) / self.deviation).permute(0, 3, 1, 2))
