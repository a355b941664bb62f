"""Dropout. On the CPU torch draws a double for each element, where 16 bits from a faster generator are plenty."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.arithmetic import ceil_div
from schemas.settings import ModelSettings

# One 64-bit draw gives four 16-bit numbers.
_NUMBERS_PER_DRAW = 4
_INT16_VALUES = 2**16
_INT16_MIN = -(2**15)
_SEEDS = 2**62


def _is_16_bit(x: Tensor) -> bool:
    return x.element_size() == 2


def keep_mask(shape: torch.Size, rate: float) -> Tensor:
    """16-bit integers: 0 with probability `rate`, else 1. They follow torch's seed."""
    seed = int(torch.randint(_SEEDS, ()))
    draws = np.random.SFC64(seed).random_raw(ceil_div(shape.numel(), _NUMBERS_PER_DRAW))
    numbers = torch.from_numpy(draws.view(np.int16))[: shape.numel()].view(shape)
    threshold = _INT16_MIN + round(rate * _INT16_VALUES)
    return numbers.ge_(threshold)


def zero_out(x: Tensor, kept: Tensor) -> None:
    """Multiplies `x` by a `keep_mask`, in place and unseen by autograd."""
    data = x.detach()
    if _is_16_bit(x):
        data = data.view(torch.int16)  # Multiplying the bit patterns by 0 or 1 needs no cast.
    data.mul_(kept)


def dropout(x: Tensor, rate: float) -> Tensor:
    """As torch's dropout in training. Outside training, give it a rate of 0."""
    if not rate:
        return x
    if x.device.type != "cpu":
        return functional.dropout(x, rate)
    kept = keep_mask(x.shape, rate)
    scale = torch.tensor(1 / (1 - rate), dtype=x.dtype)
    if _is_16_bit(x):
        # The mask becomes the bit pattern of 0 or of the scale, with no cast.
        return x * kept.mul_(scale.view(torch.int16)).view(x.dtype)
    return x * (kept * scale)


class DropoutModule(nn.Module):
    """A module whose `rate` of dropout is that of the settings in training, and 0 otherwise."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self._rate = settings.dropout

    @property
    def rate(self) -> float:
        return self._rate if self.training else 0.0
