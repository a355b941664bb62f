"""Runs a pretrained network one token at a time, with its cache of keys and values.

Shapes: N hypotheses, V tokens of the vocabulary.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from she_model.families.hub.network import Pretrained, accepts
from she_model.families.hub.prompts import attention_mask, padded


class Decoding:
    """It begins with one hypothesis for each prompt."""

    def __init__(self, network: Pretrained, prompts: list[list[int]], padding: int, device: torch.device) -> None:
        self._transformer = network.transformer
        self._is_encoder_decoder = network.is_encoder_decoder
        self._takes_positions = accepts(network.transformer, "position_ids")
        self._device = device
        self._cache: Any = None
        on_left = not network.is_encoder_decoder
        self._mask = torch.from_numpy(attention_mask(prompts, on_left=on_left)).to(device)
        # The tokens that the decoder has yet to read.
        self._unread = torch.from_numpy(padded(prompts, padding, on_left=on_left)).to(device)
        if network.is_encoder_decoder:
            encoder = self._transformer.get_encoder()
            self._encoded: Tensor = encoder(input_ids=self._unread, attention_mask=self._mask).last_hidden_state
            start = self._transformer.config.decoder_start_token_id
            self._unread = torch.full((len(prompts), 1), start, device=device)

    def _inputs(self) -> dict[str, Any]:
        if self._is_encoder_decoder:
            return {"encoder_outputs": (self._encoded,), "decoder_input_ids": self._unread}
        inputs = {"input_ids": self._unread, "logits_to_keep": 1}
        if self._takes_positions:
            positions = (self._mask.cumsum(1) - 1).clamp(min=0)
            inputs["position_ids"] = positions[:, -self._unread.shape[1] :]
        return inputs

    def step(self) -> Tensor:
        """The (N, V) log-probabilities of each hypothesis' next token."""
        output = self._transformer(**self._inputs(), attention_mask=self._mask, cache=self._cache, use_cache=True)
        self._cache = output.cache
        logits: Tensor = output.logits[:, -1]
        return logits.float().log_softmax(-1)

    def go_on(self, parents: list[int], tokens: list[int]) -> None:
        """Each new hypothesis is its parent with one more token. Those without a child are dropped."""
        if parents != list(range(len(self._mask))):
            kept = torch.tensor(parents, device=self._device)
            self._cache.reorder_cache(kept)
            self._mask = self._mask[kept]
            if self._is_encoder_decoder:
                self._encoded = self._encoded[kept]
        self._unread = torch.tensor(tokens, device=self._device)[:, None]
        if not self._is_encoder_decoder:
            self._mask = functional.pad(self._mask, (0, 1), value=1)
