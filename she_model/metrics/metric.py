"""A metric is a few statistics for each sentence, and a score from their sums. Resampling then costs one product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Predictions and references to (sentences, statistics).
Statistics = Callable[[Sequence[str], Sequence[str]], Floats]


def sentence_mean(sums: Floats) -> Floats:
    """From two sums: of the sentences' scores, and of a 1 for each sentence."""
    return sums[..., 0] / sums[..., 1]


@dataclass(frozen=True)
class Metric:
    label: str
    # How it is computed, which is shown with its scores.
    signature: str
    statistics: Statistics
    # From sums over sentences, with any leading dimensions, to scores between 0 and 1.
    finish: Callable[[Floats], Floats] = sentence_mean


def by_sentence(scores: Floats) -> Floats:
    """The statistics that `sentence_mean` finishes."""
    return np.column_stack([scores, np.ones_like(scores)])


def each_sentence(score: Callable[[str, str], float]) -> Statistics:
    """The statistics of a metric that is the mean of `score(prediction, reference)`."""

    def statistics(predictions: Sequence[str], references: Sequence[str]) -> Floats:
        scores = [score(*pair) for pair in zip(predictions, references, strict=True)]
        return by_sentence(np.array(scores))

    return statistics
