"""The three BLEU scores of this field. They differ in tokens, smoothing and averaging, and must never be compared."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from she_model.metrics.metric import Floats, Metric, by_sentence

ORDERS = 4
# The columns of a sentence's counts. The first of its n-gram totals is the prediction's length.
_MATCHES = slice(0, ORDERS)
_TOTALS = slice(ORDERS, 2 * ORDERS)
_PREDICTION_LENGTH = ORDERS
_REFERENCE_LENGTH = 2 * ORDERS
# `read_file(x)` gives `read`, `_`, `file`, `(`, `x` and `)`.
_CODEXGLUE_TOKEN = re.compile(r"[^\W_]+|\S")


def _counts(predictions: Sequence[str], references: Sequence[str], tokenise: Callable[[str], list[str]]) -> Floats:
    """For each sentence: clipped matches for n = 1 to 4, n-grams for the same, and the reference's length."""
    size = len(predictions)
    sentences = [tokenise(text) for text in (*predictions, *references)]
    lengths = np.array([len(sentence) for sentence in sentences])
    # The words of all sentences lie end to end, as numbers.
    numbers: dict[str, int] = {}
    words = np.array([numbers.setdefault(word, len(numbers)) for tokens in sentences for word in tokens], np.int64)
    sentence = np.repeat(np.arange(2 * size), lengths)
    pair = sentence % size
    in_prediction = sentence < size
    words_left = lengths.cumsum()[sentence] - np.arange(len(words))

    # `ngram` numbers the distinct n-grams of each pair, which begin at `starts` and grow by a word for each order.
    starts = np.arange(len(words))
    ngram = pair
    matches = []
    for offset in range(ORDERS):
        fits = words_left[starts] > offset
        starts = starts[fits]
        extended = ngram[fits] * len(numbers) + words[starts + offset]
        _, first, ngram = np.unique(extended, return_index=True, return_inverse=True)
        times_predicted = np.bincount(ngram, weights=in_prediction[starts])
        times_in_reference = np.bincount(ngram) - times_predicted
        clipped = np.minimum(times_predicted, times_in_reference)
        matches.append(np.bincount(pair[starts[first]], weights=clipped, minlength=size))
    totals = [(lengths[:size] - offset).clip(min=0) for offset in range(ORDERS)]
    return np.column_stack([*matches, *totals, lengths[size:]]).astype(np.float64)


def _bleu(counts: Floats, smoothing: Sequence[float], length_smoothing: int = 0) -> Floats:
    """`smoothing` is added to the matches and the total of each order, and `length_smoothing` to both lengths."""
    matches = counts[..., _MATCHES] + smoothing
    totals = counts[..., _TOTALS] + smoothing
    mean_precision = (matches / np.maximum(totals, 1)).prod(-1) ** (1 / ORDERS)
    length = counts[..., _PREDICTION_LENGTH]
    length_ratio = (counts[..., _REFERENCE_LENGTH] + length_smoothing) / np.maximum(length + length_smoothing, 1)
    brevity_penalty = np.exp(np.minimum(0, 1 - length_ratio))
    score: Floats = (length > 0) * brevity_penalty * mean_precision
    return score


def _whitespace_counts(predictions: Sequence[str], references: Sequence[str]) -> Floats:
    return _counts(predictions, references, str.split)


def _sentence_statistics(predictions: Sequence[str], references: Sequence[str]) -> Floats:
    return by_sentence(_bleu(_whitespace_counts(predictions, references), smoothing=[1, 1, 1, 1]))


def _corpus_score(sums: Floats) -> Floats:
    return _bleu(sums, smoothing=[0, 0, 0, 0])


def _codexglue_tokens(text: str) -> list[str]:
    return _CODEXGLUE_TOKEN.findall(text.lower())


def _codexglue_statistics(predictions: Sequence[str], references: Sequence[str]) -> Floats:
    counts = _counts(predictions, references, _codexglue_tokens)
    return by_sentence(_bleu(counts, smoothing=[0, 1, 1, 1], length_smoothing=1))


BLEU = Metric("BLEU", "sentence mean | tokens: whitespace | smoothing: add one to n = 1-4", _sentence_statistics)
CORPUS_BLEU = Metric(
    "Corpus BLEU", "corpus BLEU-4 | tokens: whitespace | smoothing: none", _whitespace_counts, _corpus_score
)
CODEXGLUE_BLEU = Metric(
    "CodeXGLUE BLEU",
    "sentence mean | tokens: lower case, punctuation and underscores split | smoothing: add one to n = 2-4 and lengths",
    _codexglue_statistics,
)
