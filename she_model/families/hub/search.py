"""A pretrained model's candidates, from the library's greedy or beam search.

Shapes: N hypotheses, T steps, V tokens of the vocabulary.
"""

import math
import re
from typing import Any

import pyarrow as pa
import torch
import transformers
from torch import Tensor

from schemas.settings import SearchSettings
from she_model.families.hub.network import Pretrained
from she_model.families.hub.prompts import PROMPT, Prompts, attention_mask, padded, summary_tokens
from she_model.model import Candidate

# A search keeps the logits of all its steps. This many take 1 GB.
_MAX_LOGITS = 2**28
# The space before "It" in "Adds one. It is fast.", but not the one in "Adds a unit, e.g. Metre."
_SENTENCE_BREAK = re.compile(r"(?<=[^.][^.][.!?])\s+(?=[A-Z])")


def first_sentence(text: str) -> str:
    """A model that was not fine-tuned tends to go on."""
    line = text.strip().partition("\n")[0]
    printable = "".join(character if character.isprintable() else " " for character in line)
    return " ".join(_SENTENCE_BREAK.split(printable)[0].split())


class _EndsLine(transformers.StoppingCriteria):  # type: ignore[misc]
    def __init__(self, line_ends: Tensor) -> None:
        self.line_ends = line_ends

    def __call__(self, input_ids: Tensor, scores: object, **_: object) -> Tensor:
        return torch.isin(input_ids[:, -1], self.line_ends)


def _step_statistics(output: Any, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The log-probability of each token, and the entropy of its step. Both are (N, T)."""
    log_probabilities = []
    entropies = []
    for step, step_tokens in enumerate(tokens.T):
        logits = output.logits[step]  # (N, V)
        if "beam_indices" in output:
            logits = logits[output.beam_indices[:, step]]
        distribution = logits.float().log_softmax(-1)
        log_probabilities.append(distribution.gather(1, step_tokens[:, None])[:, 0])
        entropies.append(torch.special.entr(distribution.exp()).sum(-1))
    return torch.stack(log_probabilities, 1), torch.stack(entropies, 1)


class HubSearch:
    """The `Search` of a `HubModel`."""

    def __init__(self, network: Pretrained, prompts: Prompts, device: torch.device) -> None:
        self._network = network
        self._prompts = prompts
        self._device = device
        published_ends = network.transformer.generation_config.eos_token_id
        if not isinstance(published_ends, list):
            published_ends = [] if published_ends is None else [published_ends]
        self._text_ends = sorted({prompts.end_token, *published_ends})
        self._vocabulary_size = len(network.transformer.get_output_embeddings().weight)
        self._line_ends = [token for token in range(self._vocabulary_size) if "\n" in prompts.decode([token])]
        self._ends = frozenset(self._text_ends + self._line_ends)

    def _generate(self, prompts: list[list[int]], settings: SearchSettings) -> Any:
        on_left = not self._network.is_encoder_decoder
        tokens = padded(prompts, self._prompts.end_token, on_left=on_left)
        line_ends = torch.tensor(self._line_ends, dtype=torch.long, device=self._device)
        beam_options = {"length_penalty": settings.length_penalty, "early_stopping": True} if settings.beam > 1 else {}
        return self._network.transformer.generate(
            input_ids=torch.from_numpy(tokens).to(self._device),
            attention_mask=torch.from_numpy(attention_mask(prompts, on_left=on_left)).to(self._device),
            do_sample=False,
            use_cache=True,
            num_beams=settings.beam,
            num_return_sequences=settings.beam,
            min_new_tokens=settings.min_words,
            max_new_tokens=summary_tokens(settings.max_words),
            no_repeat_ngram_size=settings.no_repeat,
            eos_token_id=self._text_ends,
            pad_token_id=self._prompts.end_token,
            begin_suppress_tokens=self._line_ends or None,
            stopping_criteria=transformers.StoppingCriteriaList([_EndsLine(line_ends)]),
            output_logits=True,
            return_dict_in_generate=True,
            **beam_options,
        )

    def _candidate(self, tokens: list[int], log_probabilities: list[float], entropies: list[float]) -> Candidate:
        length = next((place + 1 for place, token in enumerate(tokens) if token in self._ends), len(tokens))
        log_probability = math.fsum(log_probabilities[:length])
        features = {
            "mean_log_probability": log_probability / length,
            "lowest_log_probability": min(log_probabilities[:length]),
            "mean_entropy": math.fsum(entropies[:length]) / length,
        }
        sentence = first_sentence(self._prompts.decode(tokens[:length]))
        return Candidate.of_sentence(sentence, log_probability, list(features.values()))

    def _hypotheses(self, prompts: list[list[int]], settings: SearchSettings) -> list[Candidate]:
        output = self._generate(prompts, settings)
        # An encoder-decoder's output begins with its start token, and another model's with the prompt.
        given = 1 if self._network.is_encoder_decoder else max(map(len, prompts))
        tokens = output.sequences[:, given:]
        log_probabilities, entropies = _step_statistics(output, tokens)
        return list(map(self._candidate, tokens.tolist(), log_probabilities.tolist(), entropies.tolist()))

    def __call__(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[list[Candidate]]:
        prompts = rows[PROMPT].to_pylist()
        logits_per_row = settings.beam * summary_tokens(settings.max_words) * self._vocabulary_size
        rows_at_once = max(1, _MAX_LOGITS // logits_per_row)
        hypotheses = []
        for start in range(0, len(prompts), rows_at_once):
            hypotheses += self._hypotheses(prompts[start : start + rows_at_once], settings)
        return [hypotheses[start : start + settings.beam] for start in range(0, len(hypotheses), settings.beam)]
