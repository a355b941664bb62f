"""ROUGE-L between all pairs of a few sentences, for many functions at once. Choosing among candidates needs it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Words = Sequence[str]
_BITS = 64
_BETA = 1.2


def agreement(candidates: Sequence[Sequence[Words]]) -> NDArray[np.float32]:
    """(functions, candidates, candidates): the ROUGE-L of i, were j the reference, over their first 64 words.

    Each pair's longest common subsequence is one row of bits, which an addition advances (Hyyrö 2004).
    """
    lengths = np.array([[min(len(words), _BITS) for words in group] for group in candidates])
    real = np.arange(lengths.max()) < lengths[..., None]
    # Each word of each function gets a number, and a row that says where each candidate holds it. 0 is no word.
    known: dict[tuple[int, str], int] = {}
    numbers = np.zeros(real.shape, np.int64)
    numbers[real] = [
        known.setdefault((function, word), len(known) + 1)
        for function, group in enumerate(candidates)
        for words in group
        for word in words[:_BITS]
    ]
    places = np.zeros((len(known) + 1, lengths.shape[1]), np.uint64)
    _, candidate, position = np.nonzero(real)
    np.bitwise_or.at(places, (numbers[real], candidate), np.uint64(1) << position.astype(np.uint64))
    bits = np.full((*lengths.shape, lengths.shape[1]), ~np.uint64(0))
    for column in np.moveaxis(numbers, -1, 0):
        matches = bits & places[column]
        bits = (bits + matches) | (bits - matches)
    divisor = (lengths[:, :, None] + _BETA**2 * lengths[:, None]).clip(min=1)
    scores: NDArray[np.float32] = ((1 + _BETA**2) * np.bitwise_count(~bits) / divisor).astype(np.float32)
    return scores
