"""Paper 2.6: the Transformer decoder, over whole summaries in training and word by word in search."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.batches import Batch
from she_model.network.layers import Attention, FeedForward, Residual, blocking_bias, closing_norm

KeysValues = tuple[Tensor, ...]
_CACHE_STEP = 32


class Words(Protocol):
    """How the decoder's words are laid out, and which earlier words each may see."""

    @property
    def bias(self) -> Tensor: ...

    def by_function(self, x: Tensor) -> Tensor:
        """To (B, N, features), as attention needs them."""

    def packed(self, x: Tensor) -> Tensor:
        """Back again."""

    def with_past(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues: ...


class WholeSummaries:
    """Summaries vary in length, so all but attention works on their words packed end to end."""

    def __init__(self, batch: Batch, dtype: torch.dtype) -> None:
        self._slots, self._shape = batch.word_slots, (len(batch.nodes), batch.longest_summary)
        order = torch.arange(batch.longest_summary, device=self._slots.device)
        self.bias = blocking_bias(order[:, None] < order, dtype)[None, None]

    def by_function(self, x: Tensor) -> Tensor:
        size, longest = self._shape
        return x.new_zeros(size * longest, x.shape[-1]).index_copy_(0, self._slots, x).view(size, longest, -1)

    def packed(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, self._slots)

    def with_past(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues:
        return keys, values


class Hypotheses:
    """One word of each of K hypotheses. A function's hypotheses share one cache of keys and values, and each sees only
    its own ancestors there, so reordering a beam moves a small mask and never the cache."""

    def __init__(self, size: int, like: Tensor) -> None:
        self._lineage = like.new_zeros(size, 1, 0)  # (B, K, room)
        self._caches: dict[int, Tensor] = {}  # (2, B, H, room, D) for each layer
        self._newest = slice(0, 0)

    @property
    def bias(self) -> Tensor:
        return self._lineage[:, None]

    def advance(self) -> None:
        _, beam, room = self._lineage.shape
        self._newest = slice(self._newest.stop, self._newest.stop + beam)
        if (missing := self._newest.stop - room) > 0:
            self._lineage = functional.pad(self._lineage, (0, missing + -missing % _CACHE_STEP), value=-torch.inf)
        self._lineage[:, :, self._newest].diagonal(dim1=1, dim2=2).zero_()

    def by_function(self, x: Tensor) -> Tensor:
        return x

    def packed(self, x: Tensor) -> Tensor:
        return x

    def with_past(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues:
        cache = self._caches.get(layer, keys[None, :, :, :0].expand(2, -1, -1, -1, -1))
        if missing := self._lineage.shape[2] - cache.shape[3]:
            cache = self._caches[layer] = functional.pad(cache, (0, 0, 0, missing))
        cache[0, :, :, self._newest], cache[1, :, :, self._newest] = keys, values
        return cache.unbind()

    def reorder(self, parents: Tensor) -> None:
        self._lineage = self._lineage.take_along_dim(parents[:, :, None], dim=1)

    def keep(self, functions: Tensor) -> None:
        self._lineage = self._lineage[functions]
        self._caches = {layer: cache.index_select(1, functions) for layer, cache in self._caches.items()}


class DecoderLayer(nn.Module):
    def __init__(self, settings: ModelSettings, index: int) -> None:
        super().__init__()
        self.index = index
        self.to_words, self.around_words = Attention(settings), Residual(settings)
        self.to_nodes, self.around_nodes = Attention(settings, from_memory=True), Residual(settings)
        self.feed_forward, self.around_feed_forward = FeedForward(settings), Residual(settings)

    def forward(self, x: Tensor, words: Words, memory: KeysValues, padding: Tensor) -> Tensor:
        def attend_to_words(y: Tensor) -> Tensor:
            queries, keys, values = self.to_words.split_heads(words.by_function(self.to_words.project(y)))
            keys, values = words.with_past(self.index, keys, values)
            output: Tensor = self.to_words.output(words.packed(self.to_words.attend(queries, keys, values, words.bias)))
            return output

        def attend_to_nodes(y: Tensor) -> Tensor:
            (queries,) = self.to_nodes.split_heads(words.by_function(self.to_nodes.project(y)))
            keys, values = memory
            output: Tensor = self.to_nodes.output(words.packed(self.to_nodes.attend(queries, keys, values, padding)))
            return output

        x = self.around_nodes(self.around_words(x, attend_to_words), attend_to_nodes)
        output: Tensor = self.around_feed_forward(x, self.feed_forward)
        return output


class Decoder(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self._layers = [DecoderLayer(settings, index) for index in range(settings.decoder_layers)]
        self.layers = nn.ModuleList(self._layers)
        self.norm = closing_norm(settings)

    def remember(self, encoded: Tensor) -> list[KeysValues]:
        """Each layer's keys and values for the nodes: one copy for all steps and all hypotheses."""
        return [layer.to_nodes.split_heads(layer.to_nodes.project_memory(encoded)) for layer in self._layers]

    def forward(self, x: Tensor, words: Words, memories: Sequence[KeysValues], padding: Tensor) -> Tensor:
        for layer, memory in zip(self._layers, memories, strict=True):
            x = layer(x, words, memory, padding)
        output: Tensor = self.norm(x)
        return output
