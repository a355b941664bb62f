"""The Transformer's parts, which every encoder and decoder shares.

Shapes: B functions, H heads of size D, width W.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.network.cpu_attention import cpu_attention
from she_model.network.dropout import DropoutModule, dropout, keep_mask, zero_out


def mask_bias(masked: Tensor, dtype: torch.dtype) -> Tensor:
    """What is added to attention scores so that the masked positions get no weight."""
    return torch.zeros_like(masked, dtype=dtype).masked_fill_(masked, -math.inf)


def linear(inputs: int, outputs: int, bias: bool = True, parts: int = 1) -> nn.Linear:
    """`parts` Xavier-initialised maps, computed as one product."""
    layer = nn.Linear(inputs, parts * outputs, bias)
    for weight in layer.weight.data.chunk(parts):
        nn.init.xavier_uniform_(weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Attention(DropoutModule):
    """Multi-head attention. Callers project and pad in their own order, to spend no work on padding.

    For self-attention, `project` gives queries, keys and values. With `from_memory` it gives only the queries, and
    `project_memory` gives the keys and values.
    """

    def __init__(self, settings: ModelSettings, from_memory: bool = False) -> None:
        super().__init__(settings)
        self.heads = settings.heads
        self.head_size = settings.head_size
        inner = settings.heads * settings.head_size
        if from_memory:
            self.project = linear(settings.width, inner)
            self.project_memory = linear(settings.width, inner, parts=2)
        else:
            self.project = linear(settings.width, inner, parts=3)
        self.output = linear(inner, settings.width)

    def split_heads(self, projected: Tensor) -> tuple[Tensor, ...]:
        """(B, N, parts H D) to `parts` of (B, H, N, D)."""
        parts = projected.unflatten(-1, (-1, self.heads, self.head_size))  # (B, N, parts, H, D)
        if parts.shape[2] == 1:  # The backward pass of `unbind` would copy the gradient.
            return (parts.squeeze(2).transpose(1, 2),)
        return tuple(part.transpose(1, 2) for part in parts.unbind(2))

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """Gives (B, N, H D). `bias` broadcasts to (B, H, N, keys)."""
        attention = cpu_attention if queries.device.type == "cpu" else functional.scaled_dot_product_attention
        mixed = attention(queries, keys, values, bias, self.rate)
        return mixed.transpose(1, 2).flatten(2)


class FeedForward(DropoutModule):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.expand = linear(settings.width, settings.feed_forward)
        self.contract = linear(settings.feed_forward, settings.width)

    def forward(self, x: Tensor) -> Tensor:
        # A linear layer returns a view for an input of three dimensions. If the ReLU changed that view in place,
        # autograd would copy the whole gradient.
        return self._on_rows(x.flatten(0, -2)).view_as(x)

    def _on_rows(self, x: Tensor) -> Tensor:
        hidden = self.expand(x)
        if self.rate and x.device.type == "cpu":
            # A unit that is zeroed before the ReLU gets no gradient from it, so no mask need be kept or applied again.
            zero_out(hidden, keep_mask(hidden.shape, self.rate))
            weight = self.contract.weight.to(hidden.dtype) / (1 - self.rate)
            return functional.linear(hidden.relu_(), weight, self.contract.bias)
        output: Tensor = self.contract(dropout(hidden.relu_(), self.rate))
        return output


class LayerNorm(nn.LayerNorm):
    """Keeps its input's precision. CUDA's autocast would widen it, and with it all that flows between the layers."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cuda:
            return super().forward(x)
        with torch.autocast("cuda", enabled=False):
            return functional.layer_norm(x, self.normalized_shape, self.weight.to(x.dtype), self.bias.to(x.dtype))


class Residual(DropoutModule):
    """Adds a block's output to its input, with layer normalisation after the sum or before the block."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.norm = LayerNorm(settings.width)
        self.pre_norm = settings.pre_norm

    def forward(self, x: Tensor, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.pre_norm:
            return x + dropout(block(self.norm(x)), self.rate)
        output: Tensor = self.norm(x + dropout(block(x), self.rate))
        return output


def final_norm(settings: ModelSettings) -> nn.Module:
    """What follows a stack of layers. Pre-norm layers leave their output unnormalised, and others need nothing."""
    return LayerNorm(settings.width) if settings.pre_norm else nn.Identity()
