"""Which candidate to answer with: the likeliest hypothesis, or a choice by minimum Bayes risk.

A function's candidates are its beam's hypotheses, and then the summaries of similar training functions.
Shapes: B functions, K candidates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schemas.settings import SearchSettings
from she_model.agreement import agreement
from she_model.metrics.metric import Floats

# A candidate's merit is a weighted sum of six traits. Four are the ROUGE-L that it can expect, if the references are
# the hypotheses, by their probability per word or in all, or the similar summaries, by a power of their similarity.
# The others are whether it is borrowed, and its length.
PLAIN_WEIGHTS = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_LOWEST_LOG_PROBABILITY = -100.0


class Candidate(NamedTuple):
    words: list[str]
    # Whether copying gave each word more probability than generating did.
    copied: list[bool]
    # -inf for an empty place in the beam, and for a borrowed summary.
    log_probability: float = -math.inf
    # Of the function that a summary is borrowed from. 0 for an empty place.
    similarity: float = 0.0

    @property
    def text(self) -> str:
        return " ".join(self.words)


def _softmax(logits: Floats) -> Floats:
    weights: Floats = np.exp(logits - logits.max(1, keepdims=True))
    shares: Floats = weights / weights.sum(1, keepdims=True)
    return shares


@dataclass(frozen=True)
class Ballot:
    """One function's candidates, with all that is known about them."""

    candidates: list[Candidate]
    traits: Floats  # (K, traits)
    # The order by length-normalised probability, which is -inf for what the search did not find.
    likelihoods: Floats  # (K,)
    allowed: NDArray[np.bool_]  # (K,)
    # About the function as a whole: the best log-probability, in all and per word, and the highest similarity.
    evidence: Floats

    def ranking(self, weights: Sequence[float] | None) -> list[int]:
        """The distinct candidates, best first. Without weights for the traits, the hypotheses by their likelihood."""
        merit = self.likelihoods if weights is None else np.where(self.allowed, self.traits @ weights, -math.inf)
        order = np.argsort(-merit, kind="stable")[: max(1, (merit > -math.inf).sum())].tolist()
        first_places = {self.candidates[index].text: index for index in reversed(order)}
        return [index for index in order if index in first_places.values()]


def ballots(candidates: Sequence[list[Candidate]], settings: SearchSettings) -> list[Ballot]:
    beam = settings.beam
    scores = agreement([[each.words for each in group] for group in candidates])
    facts = np.array([[(len(each.words), *each[2:]) for each in group] for group in candidates])
    lengths, log_probabilities, similarities = np.moveaxis(facts, -1, 0)
    steps = (lengths + 1).clip(max=settings.max_words)
    whole = log_probabilities[:, :beam].clip(min=_LOWEST_LOG_PROBABILITY)
    per_word = whole / steps[:, :beam]
    votes = np.zeros((*lengths.shape, 4))
    votes[:, :beam, 0], votes[:, :beam, 1] = _softmax(3 * per_word), _softmax(whole)
    votes[..., 2], votes[..., 3] = similarities**3, similarities**8
    traits = np.dstack([scores @ votes, similarities > 0, np.log1p(lengths) / 2])
    likelihoods = log_probabilities / steps**settings.length_penalty
    allowed = (log_probabilities > -math.inf) | ((similarities > 0) & (lengths >= settings.min_words))
    evidence = np.column_stack([-np.sqrt(-whole.max(1).clip(max=0)), per_word.max(1), similarities.max(1)])
    return list(map(Ballot, candidates, traits, likelihoods, allowed, evidence))
