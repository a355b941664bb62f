"""What validation rows teach about a model's candidates: how to rerank them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from she_model.inference.reranking import DEFAULT_WEIGHTS, CandidateSet
from she_model.metrics.bleu import BLEU
from she_model.metrics.metric import Floats
from she_model.metrics.pairwise_rouge import pairwise_rouge_l
from she_model.model import Candidate

# The reranker's weights are drawn towards their defaults.
_RERANKER_L2_PENALTY = 2.0


def rouge_l(predictions: Sequence[str], references: Sequence[str]) -> Floats:
    """The score of each prediction against its reference, from 0 to 1."""
    pairs = [[text.split() for text in pair] for pair in zip(predictions, references, strict=True)]
    return pairwise_rouge_l(pairs)[:, 0, 1].astype(np.float64)


def fit_reranker(candidate_sets: Sequence[CandidateSet], references: Sequence[str]) -> list[float]:
    """The features' weights, by ridge regression on how far each candidate scores above its rivals."""
    texts = []
    their_references = []
    for candidate_set, reference in zip(candidate_sets, references, strict=True):
        for candidate in candidate_set.candidates:
            texts.append(candidate.text)
            their_references.append(reference)
    scores = BLEU.statistics(texts, their_references)[:, 0] + rouge_l(texts, their_references)
    allowed = np.stack([each.allowed for each in candidate_sets])  # (functions, candidates)

    def centred(values: Floats) -> Floats:
        """From (functions, candidates, columns), a row for each allowed candidate, less the mean of its function."""
        mask = allowed[..., None]
        means = (values * mask).sum(1, keepdims=True) / mask.sum(1, keepdims=True).clip(min=1)
        rows: Floats = (values - means)[allowed]
        return rows

    features = centred(np.stack([each.features for each in candidate_sets]))
    targets = centred(scores.reshape(len(candidate_sets), -1, 1))[:, 0]
    l2_penalty = _RERANKER_L2_PENALTY * np.eye(len(DEFAULT_WEIGHTS))
    solution = np.linalg.solve(features.T @ features + l2_penalty, features.T @ targets + l2_penalty @ DEFAULT_WEIGHTS)
    weights: list[float] = solution.tolist()
    return weights


@dataclass(frozen=True)
class Calibration:
    # The reranker's weights. Without them, the likeliest hypothesis wins.
    choice: list[float] | None = None
    # For a model whose own summaries were labelled: the weights of the checker's verdict and of its own evidence.
    truth: list[float] | None = None

    def answers(self, candidate_set: CandidateSet, count: int = 1) -> list[Candidate]:
        """The best candidates, best first."""
        return [candidate_set.candidates[index] for index in candidate_set.ranking(self.choice)[:count]]
