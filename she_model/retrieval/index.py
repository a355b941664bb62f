"""An index of training functions, which finds the most similar ones and their summaries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from schemas.io.parquet import read_table, write_table
from she_model.arrays import Indices
from she_model.hardware import on_each_core
from she_model.retrieval.index_files import FUNCTIONS_FILE, WORDS_FILE
from she_model.retrieval.tfidf import COLUMNS_PER_WORD, NAME_OFFSET, Vectoriser

# A larger corpus is sampled, which bounds the model's folder and the memory of training.
MAX_INDEX_ROWS = 400_000
# A search follows a function's rarest words until they have led to this many others, whatever the index's size.
_MAX_POSTINGS = 8000
# The best rows by those words alone, which are then reranked by their exact similarity.
_CANDIDATES = 24
_QUERIES_AT_ONCE = 512
# A ranking key holds a score in its high half, and this minus the row in its low half.
_LAST_ROW = 2**31 - 1
_HALF_BITS = 32
_LOW_HALF = 2**_HALF_BITS - 1


class Neighbours(NamedTuple):
    """For each function, the most similar first. A similarity of 0 is an empty place."""

    rows: NDArray[np.int32]
    similarities: NDArray[np.float32]

    def at(self, functions: Indices) -> "Neighbours":
        return Neighbours(self.rows[functions], self.similarities[functions])

    def thinned(self, count: int, rate: float, random: np.random.Generator) -> "Neighbours":
        """Skips each place at this rate, and keeps the first `count` of the rest."""
        kept = random.random(self.rows.shape) >= rate
        order = np.argsort(~kept, kind="stable")[:, :count]
        rows = np.take_along_axis(self.rows, order, 1)
        similarities = np.take_along_axis(self.similarities * kept, order, 1)
        return Neighbours(rows, similarities)

    @classmethod
    def joined(cls, parts: Iterable["Neighbours"]) -> "Neighbours":
        rows, similarities = zip(*parts, strict=True)
        return cls(np.concatenate(rows), np.concatenate(similarities))


class Groups(NamedTuple):
    """A number for each query, and for each row of the index. No query finds a row of its own group."""

    queries: Indices
    indexed: Indices


class WordUse(NamedTuple):
    in_code: NDArray[np.bool_]
    in_name: NDArray[np.bool_]


class _Candidates(NamedTuple):
    """(queries, _CANDIDATES), the best first."""

    rows: Indices
    # False for the empty places of a query that found too few.
    is_real: NDArray[np.bool_]


def _row_of_entries(matrix: sparse.csr_array) -> Indices:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _left_aligned(matrix: sparse.csr_array, values: Indices) -> Indices:
    """A dense grid with one value for each of the matrix's entries, moved to the left of its row."""
    lengths = np.diff(matrix.indptr)
    grid = np.zeros((len(lengths), max(_CANDIDATES, lengths.max())), values.dtype)
    grid[np.arange(grid.shape[1]) < lengths[:, None]] = values
    return grid


def _best_candidates(scores: sparse.csr_array) -> _Candidates:
    """Ties go to the earlier row, so that a function's result does not depend on the others in its batch."""
    # The bits of floats that are not negative sort as the floats do, so one integer ranks by score and then by row.
    score_bits = scores.data.view(np.int32).astype(np.int64)
    keys = _left_aligned(scores, (score_bits << _HALF_BITS) + (_LAST_ROW - scores.indices))
    highest = np.partition(keys, -_CANDIDATES)[:, -_CANDIDATES:]
    best_first = np.sort(highest)[:, ::-1]
    is_real = (best_first >> _HALF_BITS) > 0
    rows = _LAST_ROW - (best_first & _LOW_HALF)
    return _Candidates(np.where(is_real, rows, 0), is_real)


@dataclass(frozen=True)
class Index:
    vectorise: Vectoriser
    # A TF-IDF vector and a reference summary for each row that it holds.
    vectors: sparse.csr_array
    references: pa.Array

    @classmethod
    def build(cls, training: Callable[[], Iterable[pa.RecordBatch]]) -> "Index":
        """Streams the training rows twice, and holds those that `held_rows` names."""
        vectorise = Vectoriser.fitted(training())
        held = held_rows(vectorise.rows)
        vectors = []
        references = []
        start = 0
        for batch in training():
            first, last = np.searchsorted(held, [start, start + len(batch)])
            rows = batch.take(held[first:last] - start)
            vectors.append(vectorise(rows))
            references.append(rows["reference"])
            start += len(batch)
        return cls(vectorise, sparse.vstack(vectors, "csr"), pa.concat_arrays(references))

    @classmethod
    def load(cls, folder: Path) -> "Index":
        fix = "Train the model again."
        tally = read_table(folder / WORDS_FILE, fix).combine_chunks()
        functions = read_table(folder / FUNCTIONS_FILE, fix).combine_chunks()
        columns = functions["columns"].chunk(0)
        weights = functions["weights"].chunk(0)
        # Arrow's buffers are read-only, so SciPy gets copies.
        csr_parts = tuple(part.to_numpy().copy() for part in (weights.values, columns.values, columns.offsets))
        vectors = sparse.csr_array(csr_parts, shape=(len(functions), COLUMNS_PER_WORD * len(tally)))
        vectors.check_format(full_check=True)  # SciPy follows the indices blindly.
        vectorise = Vectoriser(tally, rows=int(tally.schema.metadata[b"rows"]))
        return cls(vectorise, vectors, functions["reference"].chunk(0))

    def save(self, folder: Path) -> None:
        tally = self.vectorise.tally.replace_schema_metadata({"rows": str(self.vectorise.rows)})
        functions = {
            "reference": self.references,
            "columns": pa.ListArray.from_arrays(self.vectors.indptr, self.vectors.indices),
            "weights": pa.ListArray.from_arrays(self.vectors.indptr, self.vectors.data),
        }
        write_table(folder / WORDS_FILE, tally)
        write_table(folder / FUNCTIONS_FILE, pa.table(functions))

    @cached_property
    def _by_word(self) -> sparse.csr_array:
        """The inverted index: for each word, its postings, which are the rows that hold it."""
        return self.vectors.T.tocsr()

    def _rarest_words(self, queries: sparse.csr_array) -> sparse.csr_array:
        """Each query with only its rarest words, as many as have `_MAX_POSTINGS` postings between them."""
        query = _row_of_entries(queries)
        postings = np.diff(self._by_word.indptr)[queries.indices].astype(np.int64)
        rarest_first = np.lexsort((postings, query))
        running_total = np.r_[0, postings[rarest_first].cumsum()]
        total_in_query = running_total[1:] - running_total[queries.indptr[query]]
        # Even a query's rarest word is left out if it alone has too many, since it tells little.
        rarest = queries.copy()
        rarest.data[rarest_first[total_in_query > _MAX_POSTINGS]] = 0
        rarest.eliminate_zeros()
        return rarest

    def _search(self, queries: sparse.csr_array, count: int, groups: Groups | None) -> Neighbours:
        rough_scores = self._rarest_words(queries) @ self._by_word
        if groups is not None:
            is_other_group = groups.queries[_row_of_entries(rough_scores)] != groups.indexed[rough_scores.indices]
            rough_scores.data *= is_other_group
        candidates = _best_candidates(rough_scores)

        repeated_queries = queries[np.arange(queries.shape[0]).repeat(_CANDIDATES)]
        cosines = self.vectors[candidates.rows.ravel()].multiply(repeated_queries).sum(1)
        similarities = cosines.reshape(candidates.rows.shape) * candidates.is_real
        order = np.argsort(-similarities, kind="stable")[:, :count]
        rows = np.take_along_axis(candidates.rows, order, 1).astype(np.int32)
        return Neighbours(rows, np.take_along_axis(similarities, order, 1))

    def search(self, rows: pa.RecordBatch, count: int, groups: Groups | None = None) -> Neighbours:
        """The `count` rows of the index that are most similar to each of `rows`."""
        queries = self.vectorise(rows)

        def search_block(start: int) -> Neighbours:
            block = slice(start, start + _QUERIES_AT_ONCE)
            block_groups = None if groups is None else Groups(groups.queries[block], groups.indexed)
            return self._search(queries[block], count, block_groups)

        return Neighbours.joined(on_each_core(search_block, range(0, len(rows), _QUERIES_AT_ONCE)))

    def holds(self, rows: NDArray[np.integer], words: pa.Array) -> WordUse:
        """Whether each row's code, and whether its name, has the word that is paired with it."""
        columns = self.vectorise.columns(words)
        if not len(columns):  # SciPy would answer with a matrix.
            return WordUse(np.zeros(0, bool), np.zeros(0, bool))
        is_known = columns >= 0
        columns = columns.clip(min=0)
        return WordUse(
            in_code=is_known & (self.vectors[rows, columns] > 0),
            in_name=is_known & (self.vectors[rows, columns + NAME_OFFSET] > 0),
        )


def held_rows(training_rows: int) -> Indices:
    """The numbers of the training rows that an index holds."""
    size = min(training_rows, MAX_INDEX_ROWS)
    return np.arange(size) * training_rows // size
