"""What validation rows teach about a model's candidates: how to choose one, and how likely it is to be right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from she_model.agreement import agreement
from she_model.choice import PLAIN_WEIGHTS, Ballot
from she_model.metrics.bleu import BLEU
from she_model.metrics.metric import Floats

# A summary counts as right from this ROUGE-L with the author's own on.
RIGHT_ROUGE_L = 0.4
_MIN_ROWS = 20
_PULL_TO_PLAIN = 2.0
_PULL_TO_ZERO = 2.0
_NEWTON_STEPS = 25


class Answer(NamedTuple):
    text: str
    copied: list[bool]
    confidence: float


def rouge_l(predictions: Sequence[str], references: Sequence[str]) -> Floats:
    pairs = [[text.split() for text in pair] for pair in zip(predictions, references, strict=True)]
    return agreement(pairs)[:, 0, 1].astype(np.float64)


def fit_choice(ballots: Sequence[Ballot], references: Sequence[str]) -> list[float]:
    """The traits' weights, by ridge regression on how far each candidate scores above its rivals."""
    texts = [candidate.text for ballot in ballots for candidate in ballot.candidates]
    wanted = [reference for ballot, reference in zip(ballots, references, strict=True) for _ in ballot.candidates]
    gains = (BLEU.statistics(texts, wanted)[:, 0] + rouge_l(texts, wanted)).reshape(len(ballots), -1, 1)
    table = np.concatenate([np.stack([ballot.traits for ballot in ballots]), gains], axis=-1)
    allowed = np.stack([ballot.allowed for ballot in ballots])[..., None]
    means = (table * allowed).sum(1, keepdims=True) / allowed.sum(1, keepdims=True).clip(min=1)
    table = (table - means)[allowed[..., 0]]
    x, y, pull = table[:, :-1], table[:, -1], _PULL_TO_PLAIN * np.eye(len(PLAIN_WEIGHTS))
    weights: list[float] = np.linalg.solve(x.T @ x + pull, x.T @ y + pull @ PLAIN_WEIGHTS).tolist()
    return weights


def _signs(ballot: Ballot, candidates: Sequence[int]) -> Floats:
    """For each of these candidates: its traits, the evidence about its function, and a one."""
    shared = np.tile(np.append(ballot.evidence, 1), (len(candidates), 1))
    return np.hstack([ballot.traits[list(candidates)], shared])


def _sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def fit_confidence(
    ballots: Sequence[Ballot], references: Sequence[str], choice: list[float] | None
) -> list[float] | None:
    """Logistic regression on whether the chosen candidate was right. None, if there are too few rows to tell."""
    if len(ballots) < _MIN_ROWS:
        return None
    chosen = [ballot.ranking(choice)[0] for ballot in ballots]
    texts = [ballot.candidates[index].text for ballot, index in zip(ballots, chosen, strict=True)]
    is_right = rouge_l(texts, references) >= RIGHT_ROUGE_L
    signs = np.vstack([_signs(ballot, [index]) for ballot, index in zip(ballots, chosen, strict=True)])
    centres, spreads = signs.mean(0), signs.std(0).clip(min=0.05)
    centres[-1], spreads[-1] = 0, 1
    x, weights = (signs - centres) / spreads, np.zeros(signs.shape[1])
    pull = np.diag([*[_PULL_TO_ZERO] * (len(weights) - 1), 0.1])
    for _ in range(_NEWTON_STEPS):
        expected = _sigmoid(x @ weights)
        curvature = (x.T * (expected * (1 - expected))) @ x + pull
        weights += np.linalg.solve(curvature, x.T @ (is_right - expected) - pull @ weights)
    weights /= spreads
    weights[-1] -= weights @ centres
    fitted: list[float] = weights.tolist()
    return fitted


@dataclass(frozen=True)
class Calibration:
    # The weights of the candidates' traits. Without them, the likeliest hypothesis wins.
    choice: list[float] | None = None
    # Without these, every confidence is 0.
    confidence: list[float] | None = None

    def answers(self, ballot: Ballot, count: int = 1) -> list[Answer]:
        """The best candidates, each with the estimated probability that it is right."""
        ranking = ballot.ranking(self.choice)[:count]
        chances = _sigmoid(_signs(ballot, ranking) @ self.confidence) if self.confidence else np.zeros(len(ranking))
        chosen = [ballot.candidates[index] for index in ranking]
        return [Answer(each.text, each.copied, chance) for each, chance in zip(chosen, chances.tolist(), strict=True)]
