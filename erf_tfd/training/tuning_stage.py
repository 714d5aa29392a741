"""The encoder's stage for a speech model with a `tuning_rank`: its layers learn as well."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from erf_tfd.model.encoders import transients
from erf_tfd.model.encoders.encoder import TrainedEncoder
from erf_tfd.model.encoders.speech_backbone import SpeechBackbone
from erf_tfd.model.steps import Steps
from erf_tfd.settings.schema import TrainingSettings
from erf_tfd.training.batches import Batch
from erf_tfd.training.encoder_stage import EncoderStage
from erf_tfd.training.examples import Examples
from erf_tfd.training.reading import Reader

RATE_FACTORS = {"updates": 0.5}


class TuningStage(EncoderStage):
    rate_factors = RATE_FACTORS

    def __init__(
        self,
        encoder: TrainedEncoder,
        examples: Examples,
        reader: Reader,
        settings: TrainingSettings,
    ) -> None:
        """Take a reader that gives the output of `SpeechConvolutions`."""
        super().__init__(encoder, examples, reader, settings)
        self.updates = deepcopy(self.backbone.updates).requires_grad_(True)
        model = self.backbone.load_untuned().requires_grad_(False).eval().to(encoder.device)
        model.feature_extractor = nn.Identity()
        self.updates.attach_to(model)
        self._frozen = [model]  # As a submodule, it would be saved and would drop layers.

    @property
    def backbone(self) -> SpeechBackbone:
        assert isinstance(self.encoder.backbone, SpeechBackbone)
        return self.encoder.backbone

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        values, mask = batch.features["audio"]
        convolved, sudden = values.float().tensor_split([-transients.WIDTH], dim=-1)
        with parametrize.cached():
            heard = torch.stack([self._hear(*clip) for clip in zip(convolved, mask, strict=True)])
        features = self.encoder(torch.cat([heard, sudden], dim=-1), mask)
        return self.probe_losses(Steps(features, mask), batch)

    def end(self) -> None:
        self.backbone.updates.load_state_dict(self.updates.state_dict())

    def _hear(self, convolved: Tensor, mask: Tensor) -> Tensor:
        """Run the layers on one clip, less its padding, as scoring runs them on a window."""
        n_padded = int(mask.flip(0).int().argmax())
        own = convolved[: len(mask) - n_padded].T[None]
        return F.pad(self.backbone.run_layers(self._frozen[0], own), (0, 0, 0, n_padded))
