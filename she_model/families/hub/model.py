"""A pretrained encoder-decoder or decoder-only model, as it is or with a LoRA adapter.

Its folder holds only the adapter. `config.json` names the pretrained model and its revision.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import torch
from torch import Tensor, nn

from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.hub_names import require_hub_extra
from schemas.settings import ModelSettings, Settings
from she_model.families.hub.files import Snapshot, named_by_user, on_this_machine
from she_model.hardware import Hardware
from she_model.model import Model, Search, Tensors, naming_the_cause

# Loading a stored model leads here too, so this is where a missing extra gets its one line.
require_hub_extra()

from she_model.families.hub.network import Pretrained, load_network, load_tokenizer  # noqa: E402
from she_model.families.hub.prompts import PROMPT, Prompts, attention_mask, padded, summary_tokens  # noqa: E402
from she_model.families.hub.search import HubSearch  # noqa: E402

# The label of a position that has nothing to learn, in torch and in transformers.
_IGNORED = -100


@dataclass(frozen=True)
class TokenBatch(Tensors):
    tokens: Tensor
    attention_mask: Tensor
    # What to predict at each position of the decoder. For a decoder-only model, at each of its last positions.
    labels: Tensor


class HubModel(Model):
    network: Pretrained
    inputs: Prompts

    @classmethod
    def _of_snapshot(cls, settings: ModelSettings, snapshot: Snapshot) -> Self:
        with naming_the_cause(f"load {settings.name}", "Name a smaller model, or use a larger machine."):
            network = load_network(settings.name, snapshot.folder, settings.lora_rank)
        tokenizer = load_tokenizer(settings.name, snapshot.folder)
        prompts = Prompts(tokenizer, network.is_encoder_decoder, settings.max_tokens)
        return cls(replace(settings, revision=snapshot.revision), network, prompts)

    @classmethod
    def named(cls, settings: ModelSettings) -> Self:
        """The model that the user has named, which is downloaded if it must be."""
        return cls._of_snapshot(settings, named_by_user(settings.name, settings.revision))

    @classmethod
    def for_training(cls, settings: Settings, dataset: Dataset, hardware: Hardware, parent: Self | None) -> Self:
        model = cls.named(settings.model)
        model._require_positions(max(settings.train.max_words, settings.search.max_words))
        model.network.cast_frozen_weights(hardware)
        if parent:
            model.load_weights(parent.weights())
        return model

    @classmethod
    def from_files(cls, settings: ModelSettings, folder: Path, config: dict[str, Any]) -> Self:
        return cls._of_snapshot(settings, on_this_machine(settings.name, settings.revision))

    def _require_positions(self, max_words: int) -> None:
        available = getattr(self.network.transformer.config, "max_position_embeddings", None)
        needed = self.inputs.longest + summary_tokens(max_words)
        if available and needed > available:
            raise SheError(
                f"{self.settings.name} reads at most {available:,} tokens, and a function with its summary may take "
                f"{needed:,}. Lower model.max_tokens."
            )

    def start_search(self, hardware: Hardware) -> Search:
        self.network.cast_frozen_weights(hardware)
        return HubSearch(self.network, self.inputs, hardware.device)

    def collate(self, rows: pa.RecordBatch, max_words: int) -> TokenBatch:
        prompts = rows[PROMPT].to_pylist()
        answers = [self.inputs.answer(summary, max_words) for summary in rows["summary"].to_pylist()]
        if self.network.is_encoder_decoder:
            sequences = prompts
            labels = answers
        else:
            # Logits are costly, so none are computed before the last token of the shortest prompt.
            shortest = min(map(len, prompts))
            sequences = []
            labels = []
            for prompt, answer in zip(prompts, answers, strict=True):
                sequences.append(prompt + answer[:-1])
                labels.append([_IGNORED] * (len(prompt) - shortest) + answer)
        tokens = torch.from_numpy(padded(sequences, self.inputs.end_token))
        return TokenBatch(
            tokens=tokens,
            attention_mask=torch.from_numpy(attention_mask(sequences)),
            labels=torch.from_numpy(padded(labels, _IGNORED)),
            words=sum(map(len, answers)),
            positions=tokens.numel(),
        )

    def loss(self, batch: TokenBatch) -> Tensor:
        steps = batch.labels.shape[1]
        # From the labels, an encoder-decoder makes the input of its decoder.
        options = {"labels": batch.labels} if self.network.is_encoder_decoder else {"logits_to_keep": steps}
        output = self.network.transformer(
            input_ids=batch.tokens, attention_mask=batch.attention_mask, use_cache=False, **options
        )
        logits = output.logits[:, -steps:].flatten(0, 1).float()
        return nn.functional.cross_entropy(logits, batch.labels.flatten(), ignore_index=_IGNORED, reduction="sum")
