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

from schemas.parquet import read_table, write_table
from she_model.batches import Indices
from she_model.similarity import Vectoriser
from she_model.threads import on_each_core

INDEX_FILES = _WORDS, _FUNCTIONS = "index-words.parquet", "index-functions.parquet"
# A larger corpus is sampled, which bounds the model's folder and the memory of training.
MAX_INDEX_ROWS = 400_000
# A search follows a function's rarest words until they have led to this many others, whatever the index's size.
_MAX_POSTINGS = 8000
_CANDIDATES = 24
_QUERIES_AT_ONCE = 512


class Found(NamedTuple):
    """For each function, the most similar first. A similarity of 0 is an empty place."""

    rows: NDArray[np.int32]
    similarities: NDArray[np.float32]

    def at(self, functions: Indices) -> "Found":
        return Found(self.rows[functions], self.similarities[functions])

    def thinned(self, count: int, rate: float, random: np.random.Generator) -> "Found":
        """Passes over each place at this rate, and keeps the first `count` of the rest."""
        kept = random.random(self.rows.shape) >= rate
        order = np.argsort(~kept, kind="stable")[:, :count]
        return Found(np.take_along_axis(self.rows, order, 1), np.take_along_axis(self.similarities * kept, order, 1))

    @classmethod
    def joined(cls, parts: Iterable["Found"]) -> "Found":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _row_of_entries(matrix: sparse.csr_array) -> Indices:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _dense(matrix: sparse.csr_array, values: NDArray[np.generic]) -> NDArray[np.generic]:
    """One value for each of the matrix's entries, moved to the left of its row."""
    lengths = np.diff(matrix.indptr)
    grid = np.zeros((len(lengths), max(_CANDIDATES, lengths.max())), values.dtype)
    grid[np.arange(grid.shape[1]) < lengths[:, None]] = values
    return grid


@dataclass(frozen=True)
class Index:
    vectorise: Vectoriser
    vectors: sparse.csr_array
    references: pa.Array

    @classmethod
    def build(cls, training: Callable[[], Iterable[pa.RecordBatch]]) -> "Index":
        """It holds the rows that `held_rows` names."""
        vectorise, vectors, references, start = Vectoriser.fitted(training()), [], [], 0
        held = held_rows(vectorise.rows)
        for batch in training():
            first, last = np.searchsorted(held, [start, start + len(batch)])
            rows, start = batch.take(held[first:last] - start), start + len(batch)
            vectors.append(vectorise(rows))
            references.append(rows["reference"])
        return cls(vectorise, sparse.vstack(vectors, "csr"), pa.concat_arrays(references))

    @classmethod
    def load(cls, folder: Path) -> "Index":
        tally, functions = (
            read_table(folder / name, "Train the model again.").combine_chunks() for name in INDEX_FILES
        )
        columns, weights = functions["columns"].chunk(0), functions["weights"].chunk(0)
        parts = [part.to_numpy().copy() for part in (weights.values, columns.values, columns.offsets)]
        vectors = sparse.csr_array(tuple(parts), (len(functions), 2 * len(tally)))
        vectors.check_format(full_check=True)  # SciPy follows the indices blindly.
        return cls(Vectoriser(tally, int(tally.schema.metadata[b"rows"])), vectors, functions["reference"].chunk(0))

    def save(self, folder: Path) -> None:
        vectors, tally = self.vectors, self.vectorise.tally
        functions = {
            "reference": self.references,
            "columns": pa.ListArray.from_arrays(vectors.indptr, vectors.indices),
            "weights": pa.ListArray.from_arrays(vectors.indptr, vectors.data),
        }
        write_table(folder / _WORDS, tally.replace_schema_metadata({"rows": str(self.vectorise.rows)}))
        write_table(folder / _FUNCTIONS, pa.table(functions))

    @cached_property
    def _by_word(self) -> sparse.csr_array:
        return self.vectors.T.tocsr()

    def _rarest_words(self, queries: sparse.csr_array) -> sparse.csr_array:
        row, postings = _row_of_entries(queries), np.diff(self._by_word.indptr)[queries.indices].astype(np.int64)
        order = np.lexsort((postings, row))
        before = np.r_[0, postings[order].cumsum()]
        # A word that alone has too many is passed over, since it tells little.
        within = before[1:] - before[queries.indptr[row]] <= _MAX_POSTINGS
        rarest = queries.copy()
        rarest.data[order[~within]] = 0
        rarest.eliminate_zeros()
        return rarest

    def _search(self, queries: sparse.csr_array, count: int, groups: tuple[Indices, Indices] | None) -> Found:
        rough = self._rarest_words(queries) @ self._by_word
        if groups:
            rough.data *= groups[0][_row_of_entries(rough)] != groups[1][rough.indices]
        # Ties go to the earlier row, so that a function's result does not depend on the others in its batch.
        keys = _dense(rough, (rough.data.view(np.int32).astype(np.int64) << 32) + (2**31 - 1 - rough.indices))
        best = np.sort(np.partition(keys, -_CANDIDATES)[:, -_CANDIDATES:])[:, ::-1]
        real = best >> 32 > 0
        candidates = np.where(real, 2**31 - 1 - (best & 0xFFFFFFFF), 0)
        repeated = queries[np.arange(len(candidates)).repeat(_CANDIDATES)]
        exact = self.vectors[candidates.ravel()].multiply(repeated).sum(1).reshape(candidates.shape) * real
        order = np.argsort(-exact, kind="stable")[:, :count]
        return Found(np.take_along_axis(candidates, order, 1).astype(np.int32), np.take_along_axis(exact, order, 1))

    def search(self, rows: pa.RecordBatch, count: int, groups: tuple[Indices, Indices] | None = None) -> Found:
        """With `groups`, a number for each of `rows` and each row of the index, no row finds one of its own group."""
        queries = self.vectorise(rows)
        blocks = [slice(start, start + _QUERIES_AT_ONCE) for start in range(0, len(rows), _QUERIES_AT_ONCE)]
        return Found.joined(
            on_each_core(lambda at: self._search(queries[at], count, groups and (groups[0][at], groups[1])), blocks)
        )

    def holds(self, rows: NDArray[np.integer], words: pa.Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Whether each row's code, and whether its name, has the word that is paired with it."""
        columns = self.vectorise.columns(words)
        if not len(columns):  # SciPy would answer with a matrix.
            return np.zeros(0, bool), np.zeros(0, bool)
        in_code, in_name = ((columns >= 0) & (self.vectors[rows, columns.clip(0) + shift] > 0) for shift in (0, 1))
        return in_code, in_name


def held_rows(training_rows: int) -> Indices:
    """The numbers of the training rows that an index holds."""
    size = min(training_rows, MAX_INDEX_ROWS)
    return np.arange(size) * training_rows // size
