"""How alike two functions are: the cosine of their TF-IDF vectors."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from schemas.graph import NodeType
from she_model.vocabulary import WordTally

SIMILARITY_COLUMNS = ["node_values", "node_types"]
_NAME_WEIGHT = 3


class Vectoriser:
    """TF-IDF over node values, with logarithmic counts and unit length. Each word has two columns, the second for its
    use in the function's name. Columns run from the commonest word to the rarest."""

    def __init__(self, tally: pa.Table, rows: int) -> None:
        self.tally, self.rows = tally, rows
        self.rows_per_column: NDArray[np.int64] = tally["rows"].to_numpy().repeat(2)
        self._weights = (np.log((1 + rows) / (1 + self.rows_per_column)) + 1).astype(np.float32)
        self._weights[1::2] *= _NAME_WEIGHT

    @classmethod
    def fitted(cls, training: Iterable[pa.RecordBatch]) -> "Vectoriser":
        tally, rows = WordTally(), 0
        for batch in training:
            tally.add(batch["node_values"])
            rows += batch.num_rows
        return cls(tally.ranked(), rows)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {word: 2 * rank for rank, word in enumerate(self.tally["word"].to_pylist())}

    def columns(self, words: pa.Array) -> NDArray[np.int64]:
        """Each word's first column, or -1 if no training function has it."""
        encoded = words.dictionary_encode()
        distinct = np.array([self._columns.get(word, -1) for word in encoded.dictionary.to_pylist()], np.int64)
        columns: NDArray[np.int64] = distinct[encoded.indices.to_numpy()]
        return columns

    def __call__(self, rows: pa.RecordBatch) -> sparse.csr_array:
        lists = rows["node_values"]
        row, columns = pc.list_parent_indices(lists).to_numpy(), self.columns(lists.flatten())
        known = columns >= 0
        named = known & (rows["node_types"].flatten().to_numpy() == NodeType.NAME)
        cells = (
            np.r_[row[known], row[named]].astype(np.int32),
            np.r_[columns[known], columns[named] + 1].astype(np.int32),
        )
        vectors = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), (len(lists), len(self._weights)))
        vectors.data = (1 + np.log(vectors.data)) * self._weights[vectors.indices]
        vectors.data /= np.repeat(np.sqrt(vectors.power(2).sum(1)), np.diff(vectors.indptr))
        return vectors
