"""The device on which a forging process runs its neural generators. The rest runs on the CPU."""

import torch

_device = torch.device("cpu")


def use_device(device: torch.device) -> None:
    global _device
    _device = device


def neural_device() -> torch.device:
    return _device
