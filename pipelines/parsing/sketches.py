"""Finds edited copies: functions that keep most of another's tokens.

A function's *sketch* is a MinHash of its distinct tokens, with their number and a hash of its summary. It is made from
the text alone, so it outlives a change of grammar. Ledgers and models store sketches: see `KEY_VERSION`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray
from rensa import RMinHash

# With equal summaries, the share of the smaller function's tokens that the other must have.
SHARED_WITH_SAME_SUMMARY = 0.7
# With other summaries, the Jaccard similarity that both must reach, and their fewest distinct tokens.
SIMILAR_WITH_OTHER_SUMMARY = 0.85
FEWEST_TOKENS_WITH_OTHER_SUMMARY = 30

_HASHES = 64
_LAYOUT = np.dtype([("summary", "<u8"), ("tokens", "<u2"), ("minhash", "u1", _HASHES)])
_MOST_TOKENS = np.iinfo(np.uint16).max
# Comparing a function with no more than these of each bucket keeps the cost linear.
_CANDIDATES_PER_BUCKET = 8
_PAIRS_AT_ONCE = 200_000
# `a.b >= 10` gives `a`, `.`, `b`, `>`, `=` and `10`.
_TOKEN = re.compile(r"\w+|[^\w\s]")

Rows = NDArray[np.int64]


def sketch_of(code: str, reference: str) -> bytes:
    tokens = set(_TOKEN.findall(code))
    minhash = RMinHash(_HASHES, 0)
    minhash.update(tokens)
    # One byte of each hash is enough: unequal hashes then agree by chance once in 256 times.
    low_bytes = np.array(minhash.digest(), np.uint32).astype(np.uint8).tobytes()
    token_count = min(len(tokens), _MOST_TOKENS)
    return xxhash.xxh3_64_digest(reference.encode()) + token_count.to_bytes(2, "little") + low_bytes


@dataclass(frozen=True)
class Sketches:
    """Many sketches, as arrays."""

    summaries: NDArray[np.uint64]
    token_counts: NDArray[np.uint16]
    minhashes: NDArray[np.uint8]  # (functions, hashes)

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> "Sketches":
        """From a binary column without nulls."""
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        parts = [np.zeros(0, _LAYOUT)]
        for chunk in filter(len, chunks):
            fixed = chunk.cast(pa.binary(_LAYOUT.itemsize))
            parts.append(np.frombuffer(fixed.buffers()[1], _LAYOUT, len(fixed), fixed.offset * _LAYOUT.itemsize))
        return cls(*(np.concatenate([part[name] for part in parts]) for name in ("summary", "tokens", "minhash")))

    def __len__(self) -> int:
        return len(self.summaries)

    def buckets(self) -> Iterator[tuple[Rows, NDArray[np.uint64]]]:
        """For each band of locality-sensitive hashing, the rows that take part and the bucket of each."""
        every_row = np.arange(len(self))
        yield every_row, self.summaries
        for band in self.minhashes.view(np.uint32).T:
            yield every_row, self.summaries ^ band
        long_rows = np.flatnonzero(self.token_counts >= FEWEST_TOKENS_WITH_OTHER_SUMMARY)
        for wide_band in self.minhashes.view(np.uint64).T:
            yield long_rows, wide_band[long_rows]


def _are_copies(ours: Sketches, our_rows: Rows, theirs: Sketches, their_rows: Rows) -> NDArray[np.bool_]:
    jaccard = (ours.minhashes[our_rows] == theirs.minhashes[their_rows]).mean(axis=1)
    our_tokens = ours.token_counts[our_rows].astype(np.int64)
    their_tokens = theirs.token_counts[their_rows].astype(np.int64)
    fewer_tokens = np.minimum(our_tokens, their_tokens)
    shared_tokens = jaccard * (our_tokens + their_tokens) / (1 + jaccard)

    same_summary = ours.summaries[our_rows] == theirs.summaries[their_rows]
    mostly_shared = shared_tokens >= SHARED_WITH_SAME_SUMMARY * fewer_tokens
    nearly_equal = (jaccard >= SIMILAR_WITH_OTHER_SUMMARY) & (fewer_tokens >= FEWEST_TOKENS_WITH_OTHER_SUMMARY)
    are_copies: NDArray[np.bool_] = (same_summary & mostly_shared) | nearly_equal
    return are_copies


def _candidates(ours: Sketches, theirs: Sketches) -> Iterator[tuple[Rows, Rows]]:
    """Pairs that share a bucket. The first of a crowded bucket stand for the rest."""
    for (our_rows, our_buckets), (their_rows, their_buckets) in zip(ours.buckets(), theirs.buckets(), strict=True):
        their_order = np.argsort(their_buckets, kind="stable")
        sorted_buckets = their_buckets[their_order]
        our_order = their_order if ours is theirs else np.argsort(our_buckets)
        wanted = our_buckets[our_order]
        starts = np.searchsorted(sorted_buckets, wanted, side="left")
        # Among themselves, functions need only look at those before them.
        ends = np.arange(len(wanted)) if ours is theirs else np.searchsorted(sorted_buckets, wanted, side="right")
        for place in range(_CANDIDATES_PER_BUCKET):
            reaching = np.flatnonzero(starts + place < ends)
            for first in range(0, len(reaching), _PAIRS_AT_ONCE):
                chosen = reaching[first : first + _PAIRS_AT_ONCE]
                yield our_rows[our_order[chosen]], their_rows[their_order[starts[chosen] + place]]


def has_copy(ours: Sketches, theirs: Sketches) -> NDArray[np.bool_]:
    """For each of ours, whether one of theirs is a copy of it."""
    found = np.zeros(len(ours), bool)
    for our_rows, their_rows in _candidates(ours, theirs):
        undecided = ~found[our_rows]
        our_rows = our_rows[undecided]
        found[our_rows[_are_copies(ours, our_rows, theirs, their_rows[undecided])]] = True
    return found


def copy_groups(sketches: Sketches, keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """A number for each function, which it shares with its copies, with those of an equal key, and with theirs."""
    # Parser processes make sketches, and SciPy would slow their start.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups = np.unique(keys, return_inverse=True)[1]
    links: list[NDArray[np.int64]] = []

    def joined() -> NDArray[np.int64]:
        sources, targets = np.concatenate([np.zeros((2, 0), np.int64), *links], axis=1)
        graph = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(len(keys), len(keys)))
        links.clear()
        components: NDArray[np.int64] = connected_components(graph, directed=False)[1].astype(np.int64)
        return components[groups]

    for rows, earlier_rows in _candidates(sketches, sketches):
        apart = groups[rows] != groups[earlier_rows]
        rows = rows[apart]
        earlier_rows = earlier_rows[apart]
        are_copies = _are_copies(sketches, rows, sketches, earlier_rows)
        links.append(np.stack([groups[rows[are_copies]], groups[earlier_rows[are_copies]]]))
        if sum(link.shape[1] for link in links) > len(keys):  # Joining now bounds the memory, and spares comparisons.
            groups = joined()
    return joined()
