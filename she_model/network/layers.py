"""The Transformer's parts, which every encoder and decoder shares.

Shapes: B functions, H heads of size D, width W.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings


def working_dtype(tensor: Tensor) -> torch.dtype:
    device = tensor.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate or x.device.type != "cpu":
        return functional.dropout(x, rate) if rate else x
    # On the CPU, torch draws a double for each element. Sixteen bits from a faster generator are plenty.
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    bits = torch.from_numpy(generator.random_raw(-(-x.numel() // 4)).view(np.int16))[: x.numel()].view(x.shape)
    kept = bits.ge_(round(rate * 2**16) - 2**15)
    scale = torch.tensor(1 / (1 - rate), dtype=x.dtype)
    mask = kept.mul_(scale.view(torch.int16)).view(x.dtype) if x.element_size() == 2 else kept.to(x.dtype).mul_(scale)
    return x * mask


def blocking_bias(blocked: Tensor, dtype: torch.dtype) -> Tensor:
    """What is added to attention scores so that the blocked positions get no weight."""
    return torch.zeros_like(blocked, dtype=dtype).masked_fill_(blocked, -math.inf)


def linear(inputs: int, outputs: int, bias: bool = True, parts: int = 1) -> nn.Linear:
    """`parts` Xavier-initialised maps, computed as one product."""
    layer = nn.Linear(inputs, parts * outputs, bias)
    for weight in layer.weight.data.chunk(parts):
        nn.init.xavier_uniform_(weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Dropping(nn.Module):
    """A module with dropout."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self._rate = settings.dropout

    @property
    def rate(self) -> float:
        return self._rate if self.training else 0.0


class Attention(Dropping):
    """Multi-head attention. Callers project and pad in their own order, to spend no work on padding."""

    def __init__(self, settings: ModelSettings, from_memory: bool = False) -> None:
        super().__init__(settings)
        self.heads, self.head_size = settings.heads, settings.head_size
        inner = settings.heads * settings.head_size
        self.project = linear(settings.width, inner, parts=1 if from_memory else 3)
        if from_memory:
            self.project_memory = linear(settings.width, inner, parts=2)
        self.output = linear(inner, settings.width)

    def split_heads(self, projected: Tensor) -> tuple[Tensor, ...]:
        """(B, N, parts H D) to `parts` of (B, H, N, D)."""
        heads = projected.unflatten(-1, (-1, self.heads, self.head_size)).permute(2, 0, 3, 1, 4)
        return heads.unbind()

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """Gives (B, N, H D). `bias` broadcasts to (B, H, N, keys)."""
        if self.training and queries.device.type == "cpu":
            # The fused kernel's backward pass is slow on the CPU, and it has no dropout.
            scores = (queries * self.head_size**-0.5) @ keys.transpose(-1, -2)
            mixed = dropout(scores.add_(bias).softmax(-1), self.rate) @ values
        else:
            mixed = functional.scaled_dot_product_attention(queries, keys, values, bias, self.rate)
        return mixed.transpose(1, 2).flatten(2)


class FeedForward(Dropping):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.expand = linear(settings.width, settings.feed_forward)
        self.contract = linear(settings.feed_forward, settings.width)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.contract(dropout(self.expand(x).relu_(), self.rate))
        return output


class Residual(Dropping):
    """Adds a block's output to its input, with layer normalisation after the sum or before the block."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.norm, self.pre_norm = nn.LayerNorm(settings.width), settings.pre_norm

    def forward(self, x: Tensor, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.pre_norm:
            return x + dropout(block(self.norm(x)), self.rate)
        output: Tensor = self.norm(x + dropout(block(x), self.rate))
        return output


def closing_norm(settings: ModelSettings) -> nn.Module:
    return nn.LayerNorm(settings.width) if settings.pre_norm else nn.Identity()
