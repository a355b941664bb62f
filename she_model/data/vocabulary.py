"""One list of words for code and summaries. The words that the model can generate come first."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.settings import ModelSettings
from she_model.arrays import WordTally
from she_model.data.node_marks import is_cut

PAD, UNKNOWN, START, END = range(4)
# The spaces keep these apart from any word in a corpus.
SPECIAL_WORDS = ["< pad >", "< unknown >", "< start >", "< end >"]


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    # How many of the first words the model can generate. It can only copy the others.
    generable: int

    @cached_property
    def _index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def ids(self, words: Iterable[str]) -> NDArray[np.int64]:
        """Each word's index, or UNKNOWN."""
        lookup = self._index.get
        return np.array([lookup(word, UNKNOWN) for word in words], np.int64)

    @classmethod
    def of(cls, summary_words: Iterable[str], code_words: Iterable[str]) -> "Vocabulary":
        """The special words, then the summaries', then the code's, each where it first occurs."""
        generable = dict.fromkeys([*SPECIAL_WORDS, *summary_words])
        words = generable | dict.fromkeys(code_words)
        return cls(list(words), len(generable))

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """The words of both. A word is generable if it is so in either, which can change the ids of the others."""
        generable = self.words[: self.generable] + other.words[: other.generable]
        return self.of(generable, self.words + other.words)


def build_vocabulary(batches: Iterable[pa.RecordBatch], settings: ModelSettings) -> Vocabulary:
    """The commonest words of these rows' references, and of the nodes that the model reads."""
    summary = WordTally()
    code = WordTally()
    for batch in batches:
        summary.add(pc.split_pattern(batch["reference"], " "))
        values = batch["node_values"]
        code.add(values if is_cut(batch) else pc.list_slice(values, 0, settings.max_nodes))
        if "node_fallbacks" in batch.schema.names:
            code.add(batch["node_fallbacks"])
    return Vocabulary.of(
        summary.commonest(settings.summary_words, settings.min_count),
        code.commonest(settings.code_words, settings.min_count),
    )
