"""Which candidate to answer with: the likeliest hypothesis, or the best one after reranking by minimum Bayes risk.

A function's candidates are its beam's hypotheses, and then the retrieved summaries of similar training functions.
Shapes: B functions, K candidates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from schemas.settings import SearchSettings
from she_model.metrics.metric import Floats
from she_model.metrics.pairwise_rouge import pairwise_rouge_l
from she_model.model import Candidate

# The reranker's score is a weighted sum of these features. Each agreement is the ROUGE-L that a candidate can expect
# if the other candidates are the references, and the four differ in how much each of those counts.
# `usage.json` stores weights in this order.
FEATURES = (
    "agreement_by_word_probability",
    "agreement_by_probability",
    "agreement_by_similarity",
    "agreement_by_close_similarity",
    "is_retrieved",
    "log_length",
)
# The weights before any are fitted.
DEFAULT_WEIGHTS = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)

_LOWEST_LOG_PROBABILITY = -100.0
# Log-probabilities per word lie close together, so they are spread by this factor before the softmax.
_INVERSE_TEMPERATURE = 3
# The higher the power of its similarity, the closer a function must be for its summary to count.
_SIMILARITY_POWER = 3
_CLOSE_SIMILARITY_POWER = 8


@dataclass(frozen=True)
class CandidateSet:
    """One function's candidates, with all that is known about them."""

    candidates: list[Candidate]
    features: Floats  # (K, features)
    # Length-normalised log-probabilities, which are -inf for what the search did not find.
    likelihoods: Floats  # (K,)
    # False for an empty place, and for a retrieved summary that is too short.
    allowed: NDArray[np.bool_]  # (K,)

    def ranking(self, weights: Sequence[float] | None) -> list[int]:
        """The distinct candidates, best first. Without the reranker's weights, the hypotheses by their likelihood."""
        scores = self.likelihoods if weights is None else np.where(self.allowed, self.features @ weights, -math.inf)
        eligible = max(1, np.count_nonzero(scores > -math.inf))
        best_first = np.argsort(-scores, kind="stable")[:eligible]
        first_with_text: dict[str, int] = {}
        for index in best_first.tolist():
            first_with_text.setdefault(self.candidates[index].text, index)
        return list(first_with_text.values())


def _softmax(logits: Floats) -> Floats:
    weights: Floats = np.exp(logits - logits.max(1, keepdims=True))
    shares: Floats = weights / weights.sum(1, keepdims=True)
    return shares


def candidate_sets(candidates: Sequence[list[Candidate]], settings: SearchSettings) -> list[CandidateSet]:
    """Computes the features of each function's candidates. The first `settings.beam` of them are its hypotheses."""
    lengths = np.array([[len(each.words) for each in group] for group in candidates], np.float64)
    log_probabilities = np.array([[each.log_probability for each in group] for group in candidates], np.float64)
    similarities = np.array([[each.similarity for each in group] for group in candidates], np.float64)
    # The end counts as a step of the decoder, unless the search was cut off before it.
    decoder_steps = (lengths + 1).clip(max=settings.max_words)
    is_retrieved = similarities > 0

    beam_log_probabilities = log_probabilities[:, : settings.beam].clip(min=_LOWEST_LOG_PROBABILITY)
    beam_per_word = beam_log_probabilities / decoder_steps[:, : settings.beam]
    agreement = pairwise_rouge_l([[each.words for each in group] for group in candidates])  # (B, K, K)

    def expected_rouge_l(reference_weights: Floats) -> Floats:
        """Against the first candidates as references, as many as there are weights for."""
        references = reference_weights.shape[1]
        expected: Floats = (agreement[..., :references] @ reference_weights[..., None])[..., 0]
        return expected

    columns = {
        "agreement_by_word_probability": expected_rouge_l(_softmax(_INVERSE_TEMPERATURE * beam_per_word)),
        "agreement_by_probability": expected_rouge_l(_softmax(beam_log_probabilities)),
        "agreement_by_similarity": expected_rouge_l(similarities**_SIMILARITY_POWER),
        "agreement_by_close_similarity": expected_rouge_l(similarities**_CLOSE_SIMILARITY_POWER),
        "is_retrieved": is_retrieved,
        "log_length": np.log1p(lengths) / 2,
    }
    features = np.stack([columns[name] for name in FEATURES], axis=-1)
    likelihoods = log_probabilities / decoder_steps**settings.length_penalty
    allowed = (log_probabilities > -math.inf) | (is_retrieved & (lengths >= settings.min_words))
    return list(map(CandidateSet, candidates, features, likelihoods, allowed))
