"""How alike two functions are: the cosine of their TF-IDF vectors."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from schemas.graph import NodeType
from she_model.arrays import WordTally

SIMILARITY_COLUMNS = ["node_values", "node_types"]
COLUMNS_PER_WORD = 2
# From a word's first column to the one for its use in the function's name.
NAME_OFFSET = 1
_NAME_WEIGHT = 3


class Vectoriser:
    """TF-IDF over node values, with logarithmic counts and unit length. Each word has two columns, the second for its
    use in the function's name. Columns run from the commonest word to the rarest."""

    def __init__(self, tally: pa.Table, rows: int) -> None:
        """`tally` is the `WordTally.ranked` table of this many training rows."""
        self.tally = tally
        self.rows = rows
        self.rows_per_column: NDArray[np.int64] = tally["rows"].to_numpy().repeat(COLUMNS_PER_WORD)
        smoothed_idf = np.log((1 + rows) / (1 + self.rows_per_column)) + 1
        self._weights = smoothed_idf.astype(np.float32)
        self._weights[NAME_OFFSET::COLUMNS_PER_WORD] *= _NAME_WEIGHT

    @classmethod
    def fitted(cls, training: Iterable[pa.RecordBatch]) -> "Vectoriser":
        tally = WordTally()
        rows = 0
        for batch in training:
            tally.add(batch["node_values"])
            rows += batch.num_rows
        return cls(tally.ranked(), rows)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {word: COLUMNS_PER_WORD * rank for rank, word in enumerate(self.tally["word"].to_pylist())}

    def columns(self, words: pa.Array) -> NDArray[np.int64]:
        """Each word's first column, or -1 if no training function has it."""
        encoded = words.dictionary_encode()
        distinct = np.array([self._columns.get(word, -1) for word in encoded.dictionary.to_pylist()], np.int64)
        columns: NDArray[np.int64] = distinct[encoded.indices.to_numpy()]
        return columns

    def __call__(self, rows: pa.RecordBatch) -> sparse.csr_array:
        """A vector for each row. Words that no training function has are left out."""
        lists = rows["node_values"]
        row = pc.list_parent_indices(lists).to_numpy()
        columns = self.columns(lists.flatten())
        is_known = columns >= 0
        in_name = is_known & (rows["node_types"].flatten().to_numpy() == NodeType.NAME)
        entry_rows = np.concatenate([row[is_known], row[in_name]]).astype(np.int32)
        entry_columns = np.concatenate([columns[is_known], columns[in_name] + NAME_OFFSET]).astype(np.int32)
        # SciPy adds up the entries of one cell, which counts the words.
        ones = np.ones(len(entry_rows), np.float32)
        vectors = sparse.csr_array((ones, (entry_rows, entry_columns)), shape=(len(lists), len(self._weights)))
        vectors.data = (1 + np.log(vectors.data)) * self._weights[vectors.indices]
        norms = np.sqrt(vectors.power(2).sum(1))
        vectors.data /= np.repeat(norms, np.diff(vectors.indptr))
        return vectors
