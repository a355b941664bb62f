"""Work on Arrow's columns of lists, without a Python loop over their items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_MAX_TALLIED_WORDS = 1_000_000


class Flattened(NamedTuple):
    """The items of many lists, end to end."""

    values: pa.Array
    # The list that an item came from, and its position there.
    row: Indices
    position: Indices


def flattened(lists: pa.ListArray) -> Flattened:
    lengths = pc.list_value_length(lists).to_numpy().astype(np.int64)
    starts = lengths.cumsum() - lengths
    row = np.repeat(np.arange(len(lists)), lengths)
    return Flattened(lists.flatten(), row, position=np.arange(len(row)) - starts[row])


def listed(row: Indices, size: int, **flat: object) -> dict[str, pa.ListArray]:
    """The reverse of `flattened`, for several columns of items that are in the order of their `size` rows."""
    lengths = np.bincount(row, minlength=size)
    offsets = np.r_[0, lengths.cumsum()].astype(np.int32)
    return {name: pa.ListArray.from_arrays(offsets, items) for name, items in flat.items()}


def position_in_group(groups: Indices) -> Indices:
    """Counts through each group of a sorted array: 4 4 4 7 9 9 gives 0 1 2 0 0 1."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def first_items(lists: pa.ListArray, limit: int) -> pa.Array:
    """The first `limit` items of each list, end to end."""
    return pc.list_slice(lists, 0, limit).flatten()


def word_lists(texts: pa.Array, words_of: Callable[[str], list[str]]) -> pa.ListArray:
    """The words of each text. `words_of` is called once for each distinct text."""
    distinct = texts.dictionary_encode()
    words = pa.array(map(words_of, distinct.dictionary.to_pylist()), pa.list_(pa.string()))
    return words.take(distinct.indices)


class WordTally:
    """In how many rows each word occurs. Past a million words the rarest are forgotten, which bounds its memory."""

    def __init__(self) -> None:
        self._parts = [pa.table({"word": pa.array([], pa.string()), "rows": pa.array([], pa.int64())})]

    def add(self, lists: pa.ListArray) -> None:
        """Counts these rows, each a list of words."""
        words = lists.flatten().dictionary_encode()
        word_count = max(1, len(words.dictionary))
        row = pc.list_parent_indices(lists).to_numpy()
        row_and_word = np.sort(row * word_count + words.indices.to_numpy())
        is_first = np.diff(row_and_word, prepend=-1) != 0
        rows_per_word = np.bincount(row_and_word[is_first] % word_count)
        self._parts.append(pa.table({"word": words.dictionary, "rows": rows_per_word}))
        added_since_merging = sum(len(part) for part in self._parts[1:])
        if added_since_merging > _MAX_TALLIED_WORDS:
            self._parts = [self.ranked()[:_MAX_TALLIED_WORDS]]

    def ranked(self) -> pa.Table:
        """The columns `word` and `rows`, with the commonest word first."""
        sums = pa.concat_tables(self._parts).group_by("word", use_threads=False).aggregate([("rows", "sum")])
        ranked = sums.sort_by([("rows_sum", "descending"), ("word", "ascending")])
        return pa.table({"word": ranked["word"], "rows": ranked["rows_sum"]})

    def commonest(self, limit: int, min_rows: int) -> list[str]:
        words: list[str] = self.ranked()[:limit].filter(pc.field("rows") >= min_rows)["word"].to_pylist()
        return words
