"""The audio backbone of `base`: a small speech network, distilled from a fine-tuned wav2vec2."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from erf_tfd.core.clock import SAMPLES_PER_FRAME
from erf_tfd.model.encoders import transients
from erf_tfd.model.encoders.backbones import SoundBackbone
from erf_tfd.model.encoders.encoder import mask_of
from erf_tfd.model.encoders.speech_convolutions import STEP_SAMPLES
from erf_tfd.model.encoders.speech_network import SpeechNetwork
from erf_tfd.settings.schema import SpeechBackboneSettings


class Waveform(SoundBackbone):
    """Gives each step's samples, at unit variance over the window, and then its transients."""

    steps_per_frame = SAMPLES_PER_FRAME // STEP_SAMPLES
    width = STEP_SAMPLES + transients.WIDTH

    def __init__(self, settings: SpeechBackboneSettings) -> None:
        super().__init__(settings)
        self.window_frames, self.context_frames = settings.window_frames, settings.context_frames

    def encode(self, values: Tensor, present: Tensor) -> Tensor:
        return self.encode_batch(values[None], present[None], [len(present)])[0]

    def encode_batch(self, values: Tensor, present: Tensor, lengths: Sequence[int]) -> Tensor:
        own = mask_of(lengths, present.shape[1], values.device)

        def mean(x: Tensor) -> Tensor:
            return (x.mean(dim=2).sum(dim=1) / own.sum(dim=1))[:, None, None]

        centred = (values - mean(values)) * own[..., None]
        samples = (centred / (mean(centred.square()).sqrt() + 1e-7)).flatten(1)
        steps = own.repeat_interleave(self.steps_per_frame, dim=1)
        with torch.autocast(values.device.type, enabled=False):
            sudden = transients.measure_transients(samples, STEP_SAMPLES, steps)
        return torch.cat([samples.unflatten(1, (-1, STEP_SAMPLES)), sudden], dim=-1)


class DistilledSpeech(Waveform):
    """Its weights are in the model folder, in half precision."""

    def __init__(self, settings: SpeechBackboneSettings) -> None:
        super().__init__(settings)
        assert settings.student
        self.network = SpeechNetwork(settings.student, settings.n_layers)
        self.network.requires_grad_(False).half().float()
        self.register_state_dict_post_hook(_store_as_half)
        self._n_outputs = min(settings.n_output_layers, settings.n_layers)
        self.width = self._n_outputs * settings.student.width + transients.WIDTH

    def encode_batch(self, values: Tensor, present: Tensor, lengths: Sequence[int]) -> Tensor:
        waveform = super().encode_batch(values, present, lengths)
        steps = present.repeat_interleave(self.steps_per_frame, dim=1)
        return self.hear(self.network, waveform, steps)[0]

    def hear(
        self, network: SpeechNetwork, waveform: Tensor, steps: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Compute the output from `Waveform`'s through any network, with all of its states."""
        samples, sudden = waveform.tensor_split([STEP_SAMPLES], dim=-1)
        states = network(samples.flatten(1), steps)
        return torch.cat([*states[-self._n_outputs :], sudden], dim=-1), states

    def take_weights(self, network: SpeechNetwork) -> None:
        self.network.load_state_dict({name: x.half() for name, x in network.state_dict().items()})


def _store_as_half(module: nn.Module, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    state.update({name: x.half() for name, x in state.items() if name.startswith(prefix)})
