"""A pretrained model's candidates, by beam search. A beam of one is greedy search.

A hypothesis that ends leaves the batch, and its function's beam narrows by one. The library's search would keep
computing it, and would hold the logits of every step for the confidence's features.
"""

import math
import re
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import pyarrow as pa
import torch
from torch import Tensor

from schemas.settings import SearchSettings
from she_model.families.hub.decoding import Decoding
from she_model.families.hub.network import Pretrained
from she_model.families.hub.prompts import PROMPT, Prompts, summary_tokens
from she_model.model import Candidate

# A line break, or the space before "It" in "Adds one. It is fast.", but not the one in "Adds a unit, e.g. Metre."
_SENTENCE_BREAK = re.compile(r"\n|(?<=[^.][^.][.!?])\s+(?=[A-Z])")


def first_sentence(text: str) -> str:
    """A model that was not fine-tuned tends to go on."""
    sentence = _SENTENCE_BREAK.split(text.strip())[0]
    printable = "".join(character if character.isprintable() else " " for character in sentence)
    return " ".join(printable.split())


class _Hypothesis(NamedTuple):
    # Its function's place among the rows, and its parent's among the hypotheses of the step before.
    function: int
    parent: int = 0
    tokens: tuple[int, ...] = ()
    # For each token: its log-probability, and the entropy of the distribution that it was chosen from.
    log_probabilities: tuple[float, ...] = ()
    entropies: tuple[float, ...] = ()

    @property
    def log_probability(self) -> float:
        return math.fsum(self.log_probabilities)

    def child(self, place: int, token: int, log_probability: float, entropy: float) -> "_Hypothesis":
        return _Hypothesis(
            function=self.function,
            parent=place,
            tokens=(*self.tokens, token),
            log_probabilities=(*self.log_probabilities, log_probability),
            entropies=(*self.entropies, entropy),
        )


def _repeating(tokens: tuple[int, ...], size: int) -> list[int]:
    """The tokens that would complete a phrase of this size for the second time."""
    starts = range(len(tokens) - size + 1)
    latest = tokens[len(starts) :]
    return [tokens[start + size - 1] for start in starts if tokens[start : start + size - 1] == latest]


class HubSearch:
    """The `Search` of a `HubModel`."""

    def __init__(self, network: Pretrained, prompts: Prompts, device: torch.device) -> None:
        self._network = network
        self._prompts = prompts
        self._device = device
        published_ends = network.transformer.generation_config.eos_token_id
        if not isinstance(published_ends, list):
            published_ends = [] if published_ends is None else [published_ends]
        self._ends = sorted({prompts.end_token, *published_ends})

    def _text(self, hypothesis: _Hypothesis) -> str:
        return self._prompts.decode(list(hypothesis.tokens))

    def _forbidden(self, hypothesis: _Hypothesis, settings: SearchSettings) -> list[int]:
        forbidden = _repeating(hypothesis.tokens, settings.no_repeat) if settings.no_repeat else []
        if len(self._text(hypothesis).split()) < settings.min_words:
            forbidden += self._ends
        return forbidden

    def _has_ended(self, hypothesis: _Hypothesis, settings: SearchSettings) -> bool:
        if hypothesis.tokens[-1] in self._ends or len(hypothesis.tokens) == summary_tokens(settings.max_words):
            return True
        return bool(_SENTENCE_BREAK.search(self._text(hypothesis).lstrip()))

    def _children(
        self, hypotheses: list[_Hypothesis], log_probabilities: Tensor, settings: SearchSettings
    ) -> dict[int, list[_Hypothesis]]:
        """The likeliest continuations of each hypothesis, by function."""
        entropies = torch.special.entr(log_probabilities.exp()).sum(-1).tolist()
        for place, hypothesis in enumerate(hypotheses):
            if forbidden := self._forbidden(hypothesis, settings):
                log_probabilities[place, forbidden] = -math.inf
        best_values, best_tokens = (each.tolist() for each in log_probabilities.topk(settings.beam))
        children = defaultdict(list)
        for place, hypothesis in enumerate(hypotheses):
            for token, value in zip(best_tokens[place], best_values[place], strict=True):
                children[hypothesis.function].append(hypothesis.child(place, token, value, entropies[place]))
        return children

    def _candidate(self, hypothesis: _Hypothesis) -> Candidate:
        features = {
            "mean_log_probability": fmean(hypothesis.log_probabilities),
            "lowest_log_probability": min(hypothesis.log_probabilities),
            "summed_log_probability": hypothesis.log_probability,
            "mean_entropy": fmean(hypothesis.entropies),
        }
        sentence = first_sentence(self._text(hypothesis))
        return Candidate.of_sentence(sentence, hypothesis.log_probability, list(features.values()))

    def __call__(self, rows: pa.RecordBatch, settings: SearchSettings) -> list[list[Candidate]]:
        prompts = rows[PROMPT].to_pylist()
        decoding = Decoding(self._network, prompts, self._prompts.end_token, self._device)
        candidates: list[list[Candidate]] = [[] for _ in prompts]
        unfinished = [_Hypothesis(function) for function in range(len(prompts))]
        while True:
            by_function = self._children(unfinished, decoding.step(), settings)
            unfinished = []
            for function, children in by_function.items():
                children.sort(key=lambda child: -child.log_probability)
                free_places = settings.beam - len(candidates[function])
                for child in children[:free_places]:
                    if self._has_ended(child, settings):
                        candidates[function].append(self._candidate(child))
                    else:
                        unfinished.append(child)
            if not unfinished:
                return candidates
            decoding.go_on([each.parent for each in unfinished], [each.tokens[-1] for each in unfinished])
