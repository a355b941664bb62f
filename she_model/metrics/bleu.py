"""The three BLEU scores of this field. They differ in tokens, smoothing and averaging, and must never be compared."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from she_model.metrics.metric import Floats, Metric, by_sentence

ORDERS = 4
_CODEXGLUE_TOKEN = re.compile(r"[^\W_]+|\S")


def _counts(predictions: Sequence[str], references: Sequence[str], tokens: Callable[[str], list[str]]) -> Floats:
    """For each sentence: clipped matches for n = 1 to 4, n-grams for the same, and the reference's length."""
    size = len(predictions)
    sentences = [tokens(text) for text in (*predictions, *references)]
    lengths = np.array([len(sentence) for sentence in sentences])
    numbers: dict[str, int] = {}
    words = np.array([numbers.setdefault(word, len(numbers)) for s in sentences for word in s], np.int64)
    sentence = np.repeat(np.arange(2 * size), lengths)
    words_left = lengths.cumsum()[sentence] - np.arange(len(words))
    # `gram` numbers each distinct n-gram of each pair, and grows by a word for each order.
    starts, gram, matches = np.arange(len(words)), sentence % size, []
    for order in range(ORDERS):
        fits = words_left[starts] > order
        starts = starts[fits]
        _, first, gram = np.unique(gram[fits] * len(numbers) + words[starts + order], True, True)
        predicted = np.bincount(gram, sentence[starts] < size)
        clipped = np.minimum(predicted, np.bincount(gram) - predicted)
        matches.append(np.bincount(sentence[starts[first]] % size, clipped, minlength=size))
    totals = [(lengths[:size] - order).clip(min=0) for order in range(ORDERS)]
    return np.column_stack([*matches, *totals, lengths[size:]]).astype(np.float64)


def _bleu(counts: Floats, added: Sequence[float], added_length: int = 0) -> Floats:
    matches, totals = counts[..., :ORDERS] + added, counts[..., ORDERS:-1] + added
    length, reference_length = counts[..., ORDERS], counts[..., -1]
    brevity = np.exp(np.minimum(0, 1 - (reference_length + added_length) / np.maximum(length + added_length, 1)))
    score: Floats = (length > 0) * brevity * (matches / np.maximum(totals, 1)).prod(-1) ** (1 / ORDERS)
    return score


def _codexglue_tokens(text: str) -> list[str]:
    return _CODEXGLUE_TOKEN.findall(text.lower())


BLEU = Metric(
    "BLEU",
    "sentence mean | tokens: whitespace | smoothing: add one to n = 1-4",
    lambda predictions, references: by_sentence(_bleu(_counts(predictions, references, str.split), [1, 1, 1, 1])),
)
CORPUS_BLEU = Metric(
    "Corpus BLEU",
    "corpus BLEU-4 | tokens: whitespace | smoothing: none",
    lambda predictions, references: _counts(predictions, references, str.split),
    lambda sums: _bleu(sums, [0, 0, 0, 0]),
)
CODEXGLUE_BLEU = Metric(
    "CodeXGLUE BLEU",
    "sentence mean | tokens: lower case, punctuation and underscores split | smoothing: add one to n = 2-4 and lengths",
    lambda predictions, references: by_sentence(
        _bleu(_counts(predictions, references, _codexglue_tokens), [0, 1, 1, 1], added_length=1)
    ),
)
