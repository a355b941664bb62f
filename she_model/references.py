"""Two systems that learn nothing. A model that does not beat them has learnt nothing either."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from schemas.words import split_words
from she_model.similarity import SIMILARITY_COLUMNS, Vectoriser
from she_model.threads import on_each_core

NEAREST_COLUMNS = [*SIMILARITY_COLUMNS, "reference"]
# A word in more training rows than this weighs little and costs the most, so it no longer finds neighbours.
_MAX_ROWS_PER_WORD = 20_000
_ALWAYS_KEPT_WORDS = 3
_BLOCK_ROWS = 32_768
_QUERIES_AT_ONCE = 256


def name_summaries(names: Iterable[str]) -> list[str]:
    return [" ".join([*split_words(name), "."]) for name in names]


def _without_common_words(queries: sparse.csr_array, rows_per_word: NDArray[np.int64]) -> sparse.csr_array:
    # A row's last entries are its rarest words.
    from_end = np.repeat(queries.indptr[1:], np.diff(queries.indptr)) - np.arange(queries.nnz)
    queries.data *= (rows_per_word[queries.indices] <= _MAX_ROWS_PER_WORD) | (from_end <= _ALWAYS_KEPT_WORDS)
    queries.eliminate_zeros()
    return queries


def _blocks(batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
    block: list[pa.RecordBatch] = []
    for batch in batches:
        block.append(batch)
        if sum(map(len, block)) >= _BLOCK_ROWS:
            yield pa.concat_batches(block)
            block = []
    if block:
        yield pa.concat_batches(block)


def _nearest(by_word: sparse.csr_array, queries: sparse.csr_array) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    similarities = (queries @ by_word).toarray()
    return similarities.argmax(1), similarities.max(1)


def nearest_summaries(rows: pa.RecordBatch, training: Callable[[], Iterable[pa.RecordBatch]]) -> Sequence[str]:
    """The reference of the most similar training row, by cosine. The training rows are streamed twice."""
    vectorise = Vectoriser.fitted(training())
    queries = _without_common_words(vectorise(rows), vectorise.rows_per_column)
    parts = [queries[start : start + _QUERIES_AT_ONCE] for start in range(0, len(rows), _QUERIES_AT_ONCE)]
    best, summaries = np.full(len(rows), -1.0), np.full(len(rows), "", object)
    for block in _blocks(training()):
        found = on_each_core(partial(_nearest, vectorise(block).T.tocsr()), parts)
        nearest, highest = map(np.concatenate, zip(*found, strict=True))
        better = highest > best
        best[better], summaries[better] = highest[better], block["reference"].take(nearest[better]).to_pylist()
    return list(summaries)
