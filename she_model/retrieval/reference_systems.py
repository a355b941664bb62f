"""Two systems that learn nothing. A model that does not beat them has learnt nothing either."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from schemas.words import split_words
from she_model.hardware import on_each_core
from she_model.retrieval.tfidf import SIMILARITY_COLUMNS, Vectoriser

NEAREST_COLUMNS = [*SIMILARITY_COLUMNS, "reference"]
# A word in more training rows than this weighs little and costs the most, so it no longer finds neighbours.
_MAX_ROWS_PER_WORD = 20_000
_ALWAYS_KEPT_WORDS = 3
_BLOCK_ROWS = 32_768
_QUERIES_AT_ONCE = 256


def name_summaries(names: Iterable[str]) -> list[str]:
    """Each function's name as its summary: `readFile` gives `read file .`."""
    return [" ".join([*split_words(name), "."]) for name in names]


def _without_common_words(queries: sparse.csr_array, rows_per_word: NDArray[np.int64]) -> sparse.csr_array:
    # A row's last entries are its rarest words.
    from_end = np.repeat(queries.indptr[1:], np.diff(queries.indptr)) - np.arange(queries.nnz)
    is_rare = rows_per_word[queries.indices] <= _MAX_ROWS_PER_WORD
    queries.data *= is_rare | (from_end <= _ALWAYS_KEPT_WORDS)
    queries.eliminate_zeros()
    return queries


def _blocks(batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
    """The batches, joined until each has at least `_BLOCK_ROWS` rows or none is left."""
    block: list[pa.RecordBatch] = []
    for batch in batches:
        block.append(batch)
        if sum(map(len, block)) >= _BLOCK_ROWS:
            yield pa.concat_batches(block)
            block = []
    if block:
        yield pa.concat_batches(block)


class _Nearest(NamedTuple):
    """For each query, the most similar row of a block."""

    rows: NDArray[np.int64]
    similarities: NDArray[np.float32]


def _nearest(block_by_word: sparse.csr_array, queries: sparse.csr_array) -> _Nearest:
    similarities = (queries @ block_by_word).toarray()
    return _Nearest(similarities.argmax(1), similarities.max(1))


def nearest_summaries(rows: pa.RecordBatch, training: Callable[[], Iterable[pa.RecordBatch]]) -> Sequence[str]:
    """The reference of the most similar training row, by cosine. The training rows are streamed twice."""
    vectorise = Vectoriser.fitted(training())
    queries = _without_common_words(vectorise(rows), vectorise.rows_per_column)
    chunks = [queries[start : start + _QUERIES_AT_ONCE] for start in range(0, len(rows), _QUERIES_AT_ONCE)]
    best_similarities = np.full(len(rows), -1.0)
    summaries = np.full(len(rows), "", object)
    for block in _blocks(training()):
        block_by_word = vectorise(block).T.tocsr()
        found = on_each_core(partial(_nearest, block_by_word), chunks)
        nearest = np.concatenate([chunk.rows for chunk in found])
        similarities = np.concatenate([chunk.similarities for chunk in found])
        is_better = similarities > best_similarities
        best_similarities[is_better] = similarities[is_better]
        summaries[is_better] = block["reference"].take(nearest[is_better]).to_pylist()
    return list(summaries)
