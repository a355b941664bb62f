"""Dropout. On the CPU torch draws a double for each element, where 16 bits from a faster generator are plenty."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings


def survivors(shape: torch.Size, rate: float) -> Tensor:
    """16-bit integers: 0 with probability `rate`, else 1. They follow torch's seed."""
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    bits = torch.from_numpy(generator.random_raw(-(-shape.numel() // 4)).view(np.int16))
    return bits[: shape.numel()].view(shape).ge_(round(rate * 2**16) - 2**15)


def zero_out(x: Tensor, kept: Tensor) -> None:
    """In place, and unseen by autograd. Multiplying the bit patterns needs no cast."""
    (x.detach().view(torch.int16) if x.element_size() == 2 else x.detach()).mul_(kept)


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate or x.device.type != "cpu":
        return functional.dropout(x, rate) if rate else x
    kept, scale = survivors(x.shape, rate), torch.tensor(1 / (1 - rate), dtype=x.dtype)
    return x * (kept.mul_(scale.view(torch.int16)).view(x.dtype) if x.element_size() == 2 else kept * scale)


class Dropping(nn.Module):
    """A module with dropout."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self._rate = settings.dropout

    @property
    def rate(self) -> float:
        return self._rate if self.training else 0.0
