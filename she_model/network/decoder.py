"""Paper 2.6: the Transformer decoder, over whole summaries in training and word by word in search.

Shapes: B functions, L nodes, M words of the longest summary, T words of all summaries, K hypotheses, H heads of size D.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.arithmetic import ceil_div
from schemas.settings import ModelSettings
from she_model.data.batches import Batch
from she_model.network.layers import Attention, FeedForward, Residual, final_norm, mask_bias

# The cache of keys and values grows by a multiple of this many slots.
_CACHE_STEP = 32


class KeysValues(NamedTuple):
    keys: Tensor  # (B, H, positions, D)
    values: Tensor  # (B, H, positions, D)


class WordLayout(Protocol):
    """How the decoder's words are laid out, and which earlier words each may see."""

    @property
    def bias(self) -> Tensor:
        """For self-attention: minus infinity at each key that a word may not see."""

    def by_function(self, x: Tensor) -> Tensor:
        """To (B, words, features), as attention needs them."""

    def packed(self, x: Tensor) -> Tensor:
        """The reverse of `by_function`."""

    def with_past(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues:
        """These keys and values, with those that the layer was given at earlier steps."""


class WholeSummaries:
    """The layout of training. Summaries vary in length, so all but attention works on their T words end to end."""

    def __init__(self, batch: Batch, dtype: torch.dtype) -> None:
        self._slots = batch.word_slots
        self._size = len(batch.nodes)
        self._longest = batch.longest_summary
        positions = torch.arange(self._longest, device=self._slots.device)
        is_later = positions[:, None] < positions
        self.bias = mask_bias(is_later, dtype)[None, None]  # (1, 1, M, M)

    def by_function(self, x: Tensor) -> Tensor:
        padded = x.new_zeros(self._size * self._longest, x.shape[-1])
        padded.index_copy_(0, self._slots, x)
        return padded.view(self._size, self._longest, -1)

    def packed(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, self._slots)

    def with_past(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues:
        return KeysValues(keys, values)


class Hypotheses:
    """The layout of a search: the newest word of each of K hypotheses.

    A function's hypotheses share one cache of keys and values, and each sees only its own ancestors there. So
    reordering a beam moves a small mask, and never the cache.
    """

    def __init__(self, size: int, like: Tensor) -> None:
        self._ancestor_bias = like.new_zeros(size, 1, 0)  # (B, K, slots)
        self._caches: dict[int, Tensor] = {}  # (2, B, H, slots, D) for each layer: its keys, then its values
        self._newest_slots = slice(0, 0)

    @property
    def bias(self) -> Tensor:
        return self._ancestor_bias[:, None]

    def advance(self) -> None:
        """Gives each hypothesis a slot for its next word."""
        _, beam, slots = self._ancestor_bias.shape
        used = self._newest_slots.stop
        self._newest_slots = slice(used, used + beam)
        missing = used + beam - slots
        if missing > 0:
            added = ceil_div(missing, _CACHE_STEP) * _CACHE_STEP
            self._ancestor_bias = functional.pad(self._ancestor_bias, (0, added), value=-torch.inf)
        # Of the K new slots, hypothesis k sees only the k-th.
        self._ancestor_bias[:, :, self._newest_slots].diagonal(dim1=1, dim2=2).zero_()

    def by_function(self, x: Tensor) -> Tensor:
        return x

    def packed(self, x: Tensor) -> Tensor:
        return x

    def with_past(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues:
        if layer not in self._caches:
            size, heads, _, head_size = keys.shape
            self._caches[layer] = keys.new_empty(2, size, heads, 0, head_size)
        missing = self._ancestor_bias.shape[2] - self._caches[layer].shape[3]
        if missing:
            self._caches[layer] = functional.pad(self._caches[layer], (0, 0, 0, missing))
        cache = self._caches[layer]
        cache[0, :, :, self._newest_slots] = keys
        cache[1, :, :, self._newest_slots] = values
        return KeysValues(*cache.unbind())

    def reorder(self, parents: Tensor) -> None:
        """As `Decoding.reorder`."""
        self._ancestor_bias = self._ancestor_bias.take_along_dim(parents[:, :, None], dim=1)

    def keep(self, functions: Tensor) -> None:
        """As `Decoding.keep`."""
        self._ancestor_bias = self._ancestor_bias[functions]
        self._caches = {layer: cache.index_select(1, functions) for layer, cache in self._caches.items()}


class DecoderLayer(nn.Module):
    """Self-attention to the words, cross-attention to the nodes, and a feed-forward block."""

    def __init__(self, settings: ModelSettings, index: int) -> None:
        super().__init__()
        self.index = index
        self.to_words = Attention(settings)
        self.around_words = Residual(settings)
        self.to_nodes = Attention(settings, from_memory=True)
        self.around_nodes = Residual(settings)
        self.feed_forward = FeedForward(settings)
        self.around_feed_forward = Residual(settings)

    def forward(self, x: Tensor, layout: WordLayout, memory: KeysValues, padding: Tensor) -> Tensor:
        def attend_to_words(words: Tensor) -> Tensor:
            projected = layout.by_function(self.to_words.project(words))
            queries, keys, values = self.to_words.split_heads(projected)
            so_far = layout.with_past(self.index, keys, values)
            mixed = self.to_words.attend(queries, so_far.keys, so_far.values, layout.bias)
            output: Tensor = self.to_words.output(layout.packed(mixed))
            return output

        def attend_to_nodes(words: Tensor) -> Tensor:
            projected = layout.by_function(self.to_nodes.project(words))
            (queries,) = self.to_nodes.split_heads(projected)
            mixed = self.to_nodes.attend(queries, memory.keys, memory.values, padding)
            output: Tensor = self.to_nodes.output(layout.packed(mixed))
            return output

        x = self.around_words(x, attend_to_words)
        x = self.around_nodes(x, attend_to_nodes)
        output: Tensor = self.around_feed_forward(x, self.feed_forward)
        return output


class Decoder(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        # The list keeps the layers' type, which a ModuleList loses.
        self._layers = [DecoderLayer(settings, index) for index in range(settings.decoder_layers)]
        self.layers = nn.ModuleList(self._layers)
        self.norm = final_norm(settings)

    def project_memories(self, encoded: Tensor) -> list[KeysValues]:
        """Each layer's keys and values for the (B, L, W) nodes: one copy for all steps and all hypotheses."""
        memories = []
        for layer in self._layers:
            keys, values = layer.to_nodes.split_heads(layer.to_nodes.project_memory(encoded))
            memories.append(KeysValues(keys, values))
        return memories

    def forward(self, x: Tensor, layout: WordLayout, memories: Sequence[KeysValues], padding: Tensor) -> Tensor:
        """The state s of each embedded word of `x`, in the same shape."""
        for layer, memory in zip(self._layers, memories, strict=True):
            x = layer(x, layout, memory, padding)
        output: Tensor = self.norm(x)
        return output
