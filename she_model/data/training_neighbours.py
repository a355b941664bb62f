"""Indexes a dataset's training rows, and finds the rows that are similar to each of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.dataset import Dataset
from she_model.data.streaming import read_split
from she_model.retrieval.index import Groups, Index, Neighbours, held_rows
from she_model.retrieval.tfidf import SIMILARITY_COLUMNS

# Neighbours beyond those that the model reads. They move up when `model.similar_dropout` skips the first ones.
_SPARES = 2


class IndexedTraining(NamedTuple):
    training_index: Index
    # For each training row, in their stored order.
    neighbours: Neighbours


def _origins(dataset: Dataset, split: str, columns: list[str]) -> pa.ChunkedArray:
    """These columns of each row, joined into one key."""
    batches = read_split(dataset, split, columns)
    return pa.chunked_array([pc.binary_join_element_wise(*batch.columns, "\0") for batch in batches], pa.string())


def _groups(dataset: Dataset) -> NDArray[np.int64]:
    """A number for each training row, which it shares with the rows that it must not find.

    A held-out row never has its own repository, or its own file, in the index. Training rows get no more than that,
    or the model would learn to trust summaries that are closer than any it will meet.
    """
    for columns in (["repo"], ["repo", "path"]):
        groups = _origins(dataset, "train", columns).combine_chunks().dictionary_encode()
        valid = _origins(dataset, "valid", columns)
        shared = pc.sum(pc.is_in(valid, groups.dictionary), min_count=0).as_py()
        is_unit_of_splitting = 2 * shared < len(valid)
        if is_unit_of_splitting and len(groups.dictionary) > 1:
            numbers: NDArray[np.int64] = groups.indices.to_numpy().astype(np.int64)
            return numbers
    return np.arange(dataset.rows("train"))


def index_of(dataset: Dataset, count: int) -> IndexedTraining:
    """The index, and the rows that are most similar to each training row: `count` and some spares, never itself."""
    index = Index.build(lambda: read_split(dataset, "train", [*SIMILARITY_COLUMNS, "reference"]))
    groups = _groups(dataset)
    held_groups = groups[held_rows(len(groups))]

    def searches() -> Iterator[Neighbours]:
        start = 0
        for rows in read_split(dataset, "train", SIMILARITY_COLUMNS):
            query_groups = groups[start : start + len(rows)]
            yield index.search(rows, count + _SPARES, Groups(query_groups, held_groups))
            start += len(rows)

    return IndexedTraining(index, Neighbours.joined(searches()))
