"""Finds copies among more sketches than fit in memory, with the very results of `pipelines.parsing.sketches`.

Only functions that share a bucket are ever compared. So the buckets of each band are taken a share at a time, and only
the sketches in those that hold a pair are read.
"""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipelines.parsing.sketches import Rows, Sketches, copy_groups, has_copy, sketch_of

ROWS_IN_MEMORY = 500_000

Buckets = NDArray[np.uint64]
_NO_SKETCHES = Sketches.of(pa.array([], pa.binary()))
_BANDS = len(list(_NO_SKETCHES.buckets()))
_SKETCH_BYTES = len(sketch_of("x", ""))


@dataclass(frozen=True)
class _InOneBand(Sketches):
    band: Buckets

    def buckets(self) -> Iterator[tuple[Rows, Buckets]]:
        yield np.arange(len(self)), self.band


def _sketches_in(content: bytes | NDArray[np.uint8], count: int) -> Sketches:
    return Sketches.of(pa.Array.from_buffers(pa.binary(_SKETCH_BYTES), count, [None, pa.py_buffer(content)]))


class SketchFile:
    """Sketches in a file that has no name, and so goes when this does."""

    def __init__(self, columns: Iterable[pa.Array], scratch: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115 - it lives as long as this.
        for column in filter(len, columns):
            fixed = column.cast(pa.binary(_SKETCH_BYTES))
            self._file.write(fixed.buffers()[1].slice(fixed.offset * _SKETCH_BYTES, len(fixed) * _SKETCH_BYTES))
        self._file.flush()
        self._count = self._file.tell() // _SKETCH_BYTES

    def __len__(self) -> int:
        return self._count

    def close(self) -> None:
        self._file.close()

    def _windows(self) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """Each is mapped by itself, since pages count as our memory for as long as they stay mapped."""
        for first in range(0, len(self), ROWS_IN_MEMORY):
            shape = min(ROWS_IN_MEMORY, len(self) - first), _SKETCH_BYTES
            yield first, np.memmap(self._file, np.uint8, "r", first * _SKETCH_BYTES, shape)

    def take(self, rows: Rows) -> Sketches:
        """`rows` must ascend."""
        pieces = [np.zeros((0, _SKETCH_BYTES), np.uint8)]
        for first, window in self._windows():
            start, stop = rows.searchsorted([first, first + len(window)])
            pieces.append(window[rows[start:stop] - first])
        return _sketches_in(np.concatenate(pieces), len(rows))

    def whole(self) -> Sketches:
        return self.take(np.arange(len(self)))

    def shares(self, band: int, count: int) -> Iterator[tuple[Rows, Buckets]]:
        """The rows that take part in the band, with their buckets, in `count` shares that have no bucket in common."""
        shares: list[list[tuple[NDArray[np.uint32], Buckets]]] = [[] for _ in range(count)]
        for first, window in self._windows():
            rows, buckets = next(itertools.islice(_sketches_in(window, len(window)).buckets(), band, None))
            share = ((buckets ^ (buckets >> 32)) % count).astype(np.uint16)
            order = np.argsort(share, kind="stable")
            for pieces, chosen in zip(shares, np.split(order, share[order].searchsorted(range(1, count))), strict=True):
                pieces.append(((rows[chosen] + first).astype(np.uint32), buckets[chosen]))
        while shares:
            row_pieces, bucket_pieces = zip(*shares.pop(), strict=True)
            yield np.concatenate(row_pieces).astype(np.int64), np.concatenate(bucket_pieces)

    def in_band(self, rows: Rows, buckets: Buckets) -> Sketches:
        sketches = self.take(rows)
        return _InOneBand(sketches.summaries, sketches.token_counts, sketches.minhashes, buckets)


def _share_count(*files: SketchFile) -> int:
    return -(-max(map(len, files)) // ROWS_IN_MEMORY)


def _joined(groups: NDArray[np.int32], links: list[NDArray[np.int32]]) -> NDArray[np.int32]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    sources, targets = np.concatenate(links, axis=1)
    if not len(sources):
        return groups
    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(len(groups), len(groups)))
    components: NDArray[np.int32] = connected_components(graph, directed=False)[1]
    return components[groups]


def _links_in(file: SketchFile, rows: Rows, buckets: Buckets, groups: NDArray[np.int32]) -> NDArray[np.int32]:
    """Pairs of groups that hold copies of each other, among these rows of one band."""
    _, first, bucket = np.unique(buckets, return_index=True, return_inverse=True)
    own = groups[rows]
    has_two_groups = np.bincount(bucket, own != own[first][bucket], len(first)) > 0
    chosen = has_two_groups[bucket]
    own = own[chosen]
    if not len(own):
        return np.zeros((2, 0), np.int32)
    joined = copy_groups(file.in_band(rows[chosen], buckets[chosen]), own.astype(np.int64))
    _, first, member_of = np.unique(joined, return_index=True, return_inverse=True)
    leaders = own[first][member_of]
    return np.stack([own, leaders])[:, own != leaders]


def groups_in(file: SketchFile, groups: NDArray[np.int32]) -> NDArray[np.int32]:
    """Joins the groups that hold copies of each other. Their numbers must be below the number of sketches."""
    if len(file) <= ROWS_IN_MEMORY:
        return copy_groups(file.whole(), groups.astype(np.int64)).astype(np.int32)
    for band in range(_BANDS):
        shares = file.shares(band, _share_count(file))
        groups = _joined(groups, [_links_in(file, rows, buckets, groups) for rows, buckets in shares])
    return groups


def copies_in(ours: SketchFile, theirs: SketchFile, known: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each of ours, whether it is `known` to be a copy, or one of theirs is a copy of it."""
    if known.all() or not len(theirs):
        return known
    count = _share_count(ours, theirs)
    if count == 1:
        return known | has_copy(ours.whole(), theirs.whole())
    found = known.copy()
    for band in range(_BANDS):
        pairs = zip(ours.shares(band, count), theirs.shares(band, count), strict=True)
        for (our_rows, our_buckets), (their_rows, their_buckets) in pairs:
            is_open = ~found[our_rows] & np.isin(our_buckets, their_buckets)
            if is_open.any():
                is_met = np.isin(their_buckets, our_buckets[is_open])
                our_share = ours.in_band(our_rows[is_open], our_buckets[is_open])
                their_share = theirs.in_band(their_rows[is_met], their_buckets[is_met])
                found[our_rows[is_open]] = has_copy(our_share, their_share)
    return found
