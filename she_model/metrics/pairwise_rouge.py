"""ROUGE-L between all pairs of a few sentences, for many functions at once. Choosing among candidates needs it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Words = Sequence[str]
# A sentence's positions are the bits of one integer.
_MAX_WORDS = 64
# ROUGE-L's weight of recall against precision.
_BETA = 1.2


def _word_numbers(candidates: Sequence[Sequence[Words]], is_word: NDArray[np.bool_]) -> NDArray[np.int64]:
    """(functions, candidates, positions): a number from 1 on for each distinct word of each function, or 0."""
    known: dict[tuple[int, str], int] = {}
    numbers = np.zeros(is_word.shape, np.int64)
    numbers[is_word] = [
        known.setdefault((function, word), len(known) + 1)
        for function, group in enumerate(candidates)
        for words in group
        for word in words[:_MAX_WORDS]
    ]
    return numbers


def _common_subsequence_lengths(numbers: NDArray[np.int64], is_word: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """(functions, candidates, candidates). A pair's state is a row of bits, which an addition advances (Hyyrö 2004)."""
    functions, candidates, _ = numbers.shape
    # For each word's number and each candidate: a bit for each position at which the candidate holds that word.
    occurrences = np.zeros((numbers.max(initial=0) + 1, candidates), np.uint64)
    _, candidate, position = np.nonzero(is_word)
    np.bitwise_or.at(occurrences, (numbers[is_word], candidate), np.uint64(1) << position.astype(np.uint64))
    state = np.full((functions, candidates, candidates), ~np.uint64(0))
    for words_at_position in np.moveaxis(numbers, -1, 0):
        matches = state & occurrences[words_at_position]
        state = (state + matches) | (state - matches)
    lengths: NDArray[np.uint8] = np.bitwise_count(~state)
    return lengths


def pairwise_rouge_l(candidates: Sequence[Sequence[Words]]) -> NDArray[np.float32]:
    """(functions, candidates, candidates): the ROUGE-L of i, were j the reference, over their first 64 words."""
    lengths = np.array([[min(len(words), _MAX_WORDS) for words in group] for group in candidates])
    is_word = np.arange(lengths.max()) < lengths[..., None]
    common = _common_subsequence_lengths(_word_numbers(candidates, is_word), is_word)
    weighted_lengths = (lengths[:, :, None] + _BETA**2 * lengths[:, None]).clip(min=1)
    scores: NDArray[np.float32] = ((1 + _BETA**2) * common / weighted_lengths).astype(np.float32)
    return scores
