"""What validation rows teach about a model's candidates: how to rerank them, and how likely the best one is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from she_model.inference.reranking import DEFAULT_WEIGHTS, CandidateSet
from she_model.metrics.bleu import BLEU
from she_model.metrics.metric import Floats
from she_model.metrics.pairwise_rouge import pairwise_rouge_l

# A summary counts as right from this ROUGE-L with the author's own on.
RIGHT_ROUGE_L = 0.4
_MIN_ROWS = 20
# The reranker's weights are drawn towards their defaults, and those of the confidence towards zero.
_RERANKER_L2_PENALTY = 2.0
_CONFIDENCE_L2_PENALTY = 2.0
_INTERCEPT_L2_PENALTY = 0.1
# Standardising would blow up a feature that hardly varies.
_MIN_STANDARD_DEVIATION = 0.05


class Answer(NamedTuple):
    text: str
    copied: list[bool]
    confidence: float
    # As `Candidate.written`.
    written: str = ""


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


def _confidence_features(candidate_set: CandidateSet, index: int) -> Floats:
    """The features of one candidate, then those of its function, and then those that its model gave it."""
    own_features = candidate_set.candidates[index].confidence_features
    return np.concatenate([candidate_set.features[index], candidate_set.function_features, own_features])


def _sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _logistic_regression(features: Floats, labels: Floats) -> list[float]:
    """A weight for each feature, and then the intercept."""
    from scipy.optimize import minimize  # Describing needs the rest of this file, and this import is slow.

    means = features.mean(0)
    deviations = features.std(0).clip(min=_MIN_STANDARD_DEVIATION)
    inputs = np.column_stack([(features - means) / deviations, np.ones(len(features))])
    l2_penalty = np.append(np.full(len(means), _CONFIDENCE_L2_PENALTY), _INTERCEPT_L2_PENALTY)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits = inputs @ weights
        cross_entropy = np.sum(np.logaddexp(0, logits) - labels * logits)
        loss = cross_entropy + l2_penalty @ weights**2 / 2
        gradient = inputs.T @ (_sigmoid(logits) - labels) + l2_penalty * weights
        return loss, gradient

    solution = minimize(loss_and_gradient, np.zeros(inputs.shape[1]), jac=True, method="BFGS", tol=1e-7).x
    # Undo the standardising, so that the weights apply to the features as they are.
    weights = solution[:-1] / deviations
    intercept = solution[-1] - weights @ means
    return [*weights.tolist(), float(intercept)]


def fit_confidence(
    candidate_sets: Sequence[CandidateSet], references: Sequence[str], reranker_weights: list[float] | None
) -> list[float] | None:
    """Logistic regression on whether the best candidate was right. None, if there are too few rows to tell."""
    if len(candidate_sets) < _MIN_ROWS:
        return None
    texts = []
    features = []
    for candidate_set in candidate_sets:
        best = candidate_set.ranking(reranker_weights)[0]
        texts.append(candidate_set.candidates[best].text)
        features.append(_confidence_features(candidate_set, best))
    is_right = rouge_l(texts, references) >= RIGHT_ROUGE_L
    return _logistic_regression(np.stack(features), is_right.astype(np.float64))


@dataclass(frozen=True)
class Calibration:
    # The reranker's weights. Without them, the likeliest hypothesis wins.
    choice: list[float] | None = None
    # The weights of the logistic regression, and then its intercept. Without them, every confidence is 0.
    confidence: list[float] | None = None

    def _probability_of_being_right(self, candidate_set: CandidateSet, index: int) -> float:
        if not self.confidence:
            return 0.0
        *weights, intercept = self.confidence
        logit = _confidence_features(candidate_set, index) @ weights + intercept
        return float(_sigmoid(logit))

    def answers(self, candidate_set: CandidateSet, count: int = 1) -> list[Answer]:
        """The best candidates, each with the estimated probability that it is right."""
        answers = []
        for index in candidate_set.ranking(self.choice)[:count]:
            candidate = candidate_set.candidates[index]
            confidence = self._probability_of_being_right(candidate_set, index)
            answers.append(Answer(candidate.text, candidate.copied, confidence, candidate.written))
        return answers
