"""One list of words for code and summaries. The words that the model can generate come first."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.dataset import is_cut
from schemas.settings import ModelSettings

PAD, UNKNOWN, START, END = range(4)
# The spaces keep these apart from any word in a corpus.
SPECIAL_WORDS = ["< pad >", "< unknown >", "< start >", "< end >"]
_MAX_TALLIED_WORDS = 1_000_000


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    generable: int

    @cached_property
    def _index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def ids(self, words: Iterable[str]) -> NDArray[np.int64]:
        lookup = self._index.get
        return np.array([lookup(word, UNKNOWN) for word in words], np.int64)

    @classmethod
    def of(cls, summary_words: Iterable[str], code_words: Iterable[str]) -> "Vocabulary":
        generable = dict.fromkeys([*SPECIAL_WORDS, *summary_words])
        return cls(list(generable | dict.fromkeys(code_words)), len(generable))

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        return self.of(self.words[: self.generable] + other.words[: other.generable], self.words + other.words)


class WordTally:
    """In how many rows each word occurs. Past a million words the rarest are forgotten, which bounds its memory."""

    def __init__(self) -> None:
        self._parts = [pa.table({"word": pa.array([], pa.string()), "rows": pa.array([], pa.int64())})]

    def add(self, lists: pa.ListArray) -> None:
        words = lists.flatten().dictionary_encode()
        size = max(1, len(words.dictionary))
        pairs = np.sort(pc.list_parent_indices(lists).to_numpy() * size + words.indices.to_numpy())
        distinct = pairs[np.diff(pairs, prepend=-1) != 0]
        self._parts.append(pa.table({"word": words.dictionary, "rows": np.bincount(distinct % size)}))
        if sum(map(len, self._parts[1:])) > _MAX_TALLIED_WORDS:
            self._parts = [self.ranked()[:_MAX_TALLIED_WORDS]]

    def ranked(self) -> pa.Table:
        sums = pa.concat_tables(self._parts).group_by("word", use_threads=False).aggregate([("rows", "sum")])
        ranked = sums.sort_by([("rows_sum", "descending"), ("word", "ascending")])
        return pa.table({"word": ranked["word"], "rows": ranked["rows_sum"]})

    def commonest(self, limit: int, min_rows: int) -> list[str]:
        words: list[str] = self.ranked()[:limit].filter(pc.field("rows") >= min_rows)["word"].to_pylist()
        return words


def build_vocabulary(batches: Iterable[pa.RecordBatch], settings: ModelSettings) -> Vocabulary:
    summary, code = WordTally(), WordTally()
    for batch in batches:
        summary.add(pc.split_pattern(batch["reference"], " "))
        code.add(batch["node_values"] if is_cut(batch) else pc.list_slice(batch["node_values"], 0, settings.max_nodes))
        if "node_fallbacks" in batch.schema.names:
            code.add(batch["node_fallbacks"])
    return Vocabulary.of(
        summary.commonest(settings.summary_words, settings.min_count),
        code.commonest(settings.code_words, settings.min_count),
    )
