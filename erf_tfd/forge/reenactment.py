"""Move one picture of a face as a video moves, as reenactment and face-swap systems do."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from erf_tfd.forge.footage import SIZE, Footage, as_tensor, displace, soften
from erf_tfd.media.opencv import import_opencv


def reenact(driver: Footage, portrait: Footage | None, rng: np.random.Generator) -> Tensor:
    """Warp a portrait, or else one of the driver's own frames, to follow the driver."""
    key = int(rng.integers(len(driver.frames)))
    still = _placed(portrait, driver) if portrait else driver.frames[key : key + 1]
    across, down = _flow_to(driver.frames, key, rng.uniform(3, 14)).unbind(dim=1)
    return displace(still.expand_as(driver.frames), -across, -down)


def in_light_of(frames: Tensor, original: Tensor, rng: np.random.Generator) -> Tensor:
    """Give frames the broad colour and shading of others."""
    return frames + soften(original - frames, rng.uniform(10, 40))


def _placed(portrait: Footage, driver: Footage) -> Tensor:
    """Scale and move a portrait, so that its face lies where the driver's does."""
    pixels, own, wanted = torch.arange(SIZE) + 0.5, portrait.face, driver.face
    across = pixels - own.x - (pixels - wanted.x) * own.side / wanted.side
    down = pixels - own.y - (pixels - wanted.y) * own.side / wanted.side
    return displace(as_tensor(portrait.frames[:1]), across[None, None], down[None, :, None])


def _flow_to(frames: Tensor, key: int, coarseness: float) -> Tensor:
    """[frames, 2, 224, 224]: how far across and down each pixel's content lies in the key frame."""
    grey = F.avg_pool2d(frames.mean(dim=1), 2).clamp(0, 255).byte().numpy()
    cv2 = import_opencv()
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    start = np.zeros((*grey.shape[1:], 2), np.float32)
    flows = np.stack([estimator.calc(frame, grey[key], start.copy()) for frame in grey])
    return 2 * soften(as_tensor(flows).permute(0, 3, 1, 2), coarseness)
