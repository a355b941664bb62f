"""Chooses which new repositories or files go to `valid` and `test`. All others go to `train`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

HELD_OUT = ("valid", "test")
HELD_OUT_SHARE = 0.1
MAX_HELD_OUT_ROWS = 10_000
MIN_REPOSITORIES = 3
# A larger share of a held-out split goes to one file only when smaller files cannot fill it.
MAX_FILE_SHARE = 0.1
# Splitting by repository may leave this share of a held-out split in other languages than the corpus would suggest.
MAX_LANGUAGE_SHIFT = 0.25
_SLACK = 1.2

# Functions by their language.
Sizes = Counter[str]


@dataclass(frozen=True)
class Parts:
    """The repositories or files that have no split yet, in the order of their keys, which are hashes."""

    keys: NDArray[np.int64]
    sizes: NDArray[np.int64]
    # That of most of its functions.
    languages: NDArray[np.object_]


def held_out_target(functions: int) -> int:
    return max(1, min(MAX_HELD_OUT_ROWS, round(HELD_OUT_SHARE * functions)))


class _Allocation:
    def __init__(self, parts: Parts, corpus: Sizes, filled: Mapping[str, Sizes], largest_share: float) -> None:
        self.parts = parts
        self.target = held_out_target(corpus.total())
        self.filled = {split: Counter(filled.get(split, {})) for split in HELD_OUT}
        self.splits: dict[int, str] = {}

        is_large = parts.sizes > largest_share * self.target
        # The small parts keep their random order, and the large ones follow from the smallest up.
        order = np.argsort(np.where(is_large, parts.sizes, 0), kind="stable")
        for language, functions in sorted(corpus.items()):
            share = functions / corpus.total()
            self._fill(order[parts.languages[order] == language], round(share * self.target), language)
        self._fill(order, self.target, None)

    def _size(self, split: str, language: str | None) -> int:
        return self.filled[split].total() if language is None else self.filled[split][language]

    def _fill(self, order: NDArray[np.int64], target: int, language: str | None) -> None:
        """Gives each part in turn to the emptier split, if it fits, until both reach the target."""
        for index in order:
            split = min(HELD_OUT, key=lambda split: self._size(split, language))
            if self._size(split, language) >= target:
                return
            key = int(self.parts.keys[index])
            size = int(self.parts.sizes[index])
            if key not in self.splits and self._size(split, language) + size <= _SLACK * target:
                self.splits[key] = split
                self.filled[split][self.parts.languages[index]] += size


def allocate_files(parts: Parts, corpus: Sizes, filled: Mapping[str, Sizes]) -> dict[int, str]:
    """The split of each chosen file. Each language gets the share of a split that it has of the corpus."""
    return _Allocation(parts, corpus, filled, MAX_FILE_SHARE).splits


def allocate_repositories(parts: Parts, corpus: Sizes, filled: Mapping[str, Sizes]) -> dict[int, str]:
    return _Allocation(parts, corpus, filled, 1 / MIN_REPOSITORIES).splits


def _language_shift(held_out: Sizes, corpus: Sizes) -> float:
    """The total variation distance between their languages."""
    return sum(abs(held_out[name] / held_out.total() - corpus[name] / corpus.total()) for name in corpus) / 2


def first_choice_of_repositories(parts: Parts, corpus: Sizes) -> dict[int, str] | None:
    """None, if `valid` and `test` cannot each get enough repositories, in about the corpus's languages."""
    # With a largest share of 0, the smallest repositories come first.
    for largest_share in (1 / MIN_REPOSITORIES, 0):
        allocation = _Allocation(parts, corpus, {}, largest_share)
        repositories = Counter(allocation.splits.values())
        if all(
            repositories[split] >= MIN_REPOSITORIES
            and _language_shift(allocation.filled[split], corpus) <= MAX_LANGUAGE_SHIFT
            for split in HELD_OUT
        ):
            return allocation.splits
    return None
