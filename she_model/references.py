"""Two systems that learn nothing. A model that does not beat them has learnt nothing either."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from schemas.graph import NodeType
from schemas.words import split_words
from she_model.vocabulary import WordTally

NEAREST_COLUMNS = ["node_values", "node_types", "reference"]
# A word in more training rows than this weighs little and costs the most, so it no longer finds neighbours.
_MAX_ROWS_PER_WORD = 20_000
_ALWAYS_KEPT_WORDS = 3
_NAME_WEIGHT = 3
_BLOCK_ROWS = 32_768
_QUERIES_AT_ONCE = 256


def name_summaries(names: Iterable[str]) -> list[str]:
    return [" ".join([*split_words(name), "."]) for name in names]


class _Vectoriser:
    """TF-IDF over node values, with logarithmic counts and unit length. Each word has two columns, the second for its
    use in the function's name."""

    def __init__(self, training: Iterable[pa.RecordBatch]) -> None:
        tally, size = WordTally(), 0
        for batch in training:
            tally.add(batch["node_values"])
            size += batch.num_rows
        ranked = tally.ranked()
        self.rows_per_word = ranked["rows"].to_numpy().repeat(2)
        self._weights = (np.log((1 + size) / (1 + self.rows_per_word)) + 1).astype(np.float32)
        self._weights[1::2] *= _NAME_WEIGHT
        self._columns = {word: 2 * rank for rank, word in enumerate(ranked["word"].to_pylist())}

    def __call__(self, rows: pa.RecordBatch) -> sparse.csr_array:
        lists = rows["node_values"]
        words = lists.flatten().dictionary_encode()
        columns = np.array([self._columns.get(word, -1) for word in words.dictionary.to_pylist()])[words.indices]
        row, known = pc.list_parent_indices(lists).to_numpy(), columns >= 0
        named = known & (rows["node_types"].flatten().to_numpy() == NodeType.NAME)
        cells = np.r_[row[known], row[named]], np.r_[columns[known], columns[named] + 1]
        vectors = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), (len(lists), len(self._weights)))
        vectors.data = (1 + np.log(vectors.data)) * self._weights[vectors.indices]
        vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(1)), np.diff(vectors.indptr))
        return vectors


def _without_common_words(queries: sparse.csr_array, rows_per_word: NDArray[np.int64]) -> sparse.csr_array:
    # Columns run from the commonest word to the rarest, so a row's last entries are its rarest words.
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


def nearest_summaries(rows: pa.RecordBatch, training: Callable[[], Iterable[pa.RecordBatch]]) -> Sequence[str]:
    """The reference of the most similar training row, by cosine. The training rows are streamed twice."""
    vectorise = _Vectoriser(training())
    queries = _without_common_words(vectorise(rows), vectorise.rows_per_word)
    best, summaries = np.full(len(rows), -1.0), np.full(len(rows), "", object)
    for block in _blocks(training()):
        by_word = vectorise(block).T.tocsr()
        for start in range(0, len(best), _QUERIES_AT_ONCE):
            similarities = (queries[start : start + _QUERIES_AT_ONCE] @ by_word).toarray()
            nearest, highest = similarities.argmax(1), similarities.max(1)
            better = np.flatnonzero(highest > best[start : start + _QUERIES_AT_ONCE])
            best[start + better] = highest[better]
            summaries[start + better] = block["reference"].take(nearest[better]).to_pylist()
    return list(summaries)
