"""Streams a dataset's shards through `datasets`, a window of rows at a time, in an order fixed by a seed.

The library's shuffle buffer is slow and cannot resume exactly, so we shuffle the shards and the rows of each window.
"""

import glob
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.parquet import DAMAGE, read_table
from she_model.batches import BatchSize
from she_model.context import Context
from she_model.training.state import Position

if TYPE_CHECKING:
    from she_model.retrieval import Found

WINDOW_ROWS = 8192
_READ_ROWS = 2048


def _read(shards: Sequence[Path], columns: list[str]) -> Iterator[pa.Table]:
    # Without this, opening local files reports a download to a remote host.
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets
    from pyarrow.dataset import ParquetFragmentScanOptions

    if shards:
        paths = [glob.escape(str(path)) for path in shards]
        options = ParquetFragmentScanOptions(page_checksum_verification=True)
        try:
            stream = datasets.IterableDataset.from_parquet(paths, columns=columns, fragment_scan_options=options)
            yield from stream.with_format("arrow").iter(_READ_ROWS)
        except DAMAGE:  # The library does not say which shard it was.
            for path in shards:
                read_table(path, f"Delete {path.parent.parent} and preprocess it again.")
            raise


def read_split(dataset: Dataset, split: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """A split's rows in their stored order."""
    for table in _read(list(dataset.checked_shards(split)), columns):
        yield from table.combine_chunks().to_batches()


def validation_sample(dataset: Dataset, columns: list[str], limit: int, holdout: bool) -> pa.RecordBatch | None:
    """Rows from one half of `valid`, with their references. Ids are hashes, so the lowest are a random sample."""
    rows = None
    for batch in read_split(dataset, "valid", [*columns, "reference", "id", "holdout"]):
        batch = batch.filter(pc.field("holdout") == holdout)
        rows = pa.concat_batches([batch] if rows is None else [rows, batch]).sort_by("id")[:limit]
    return rows if rows else None


def _read_range(shards: Mapping[Path, int], columns: list[str], start: int, stop: int) -> pa.RecordBatch:
    """Rows `start` to `stop` of the shards laid end to end."""
    ends = list(itertools.accumulate(shards.values()))
    first, last = np.searchsorted(ends, [start, stop - 1], side="right")
    table = pa.concat_tables(_read(list(shards)[first : last + 1], columns))
    return pa.concat_batches(table.slice(start - (ends[first - 1] if first else 0), stop - start).to_batches())


@dataclass(frozen=True)
class TrainingStream:
    """Endless batches. In each pass the ranks take equal, adjacent shares of the shuffled shards' rows, so that every
    row is seen once, however uneven the shards are."""

    dataset: Dataset
    size: BatchSize
    seed: int
    context: Context
    # For every training row, in their stored order.
    similar: "Found | None" = None
    rank: int = 0
    ranks: int = 1

    @cached_property
    def _shards(self) -> dict[Path, int]:
        return self.dataset.checked_shards("train")

    def _windows(self) -> list[tuple[int, int]]:
        rows = self.dataset.rows("train")
        if rows < self.ranks:
            raise SheError(f"{rows} training rows cannot be shared among {self.ranks} processes.")
        start, stop = rows * self.rank // self.ranks, rows * (self.rank + 1) // self.ranks
        bounds = np.linspace(start, stop, -(-(stop - start) // WINDOW_ROWS) + 1).round().astype(int).tolist()
        return list(itertools.pairwise(bounds))

    def _window(self, order: NDArray[np.int64], start: int, stop: int) -> pa.RecordBatch:
        """Rows `start` to `stop` of the shards in this order, each with its number in the stored order."""
        shards, sizes = list(self._shards.items()), np.array(list(self._shards.values()))
        rows = _read_range(dict(shards[index] for index in order), [*self.context.columns, "reference"], start, stop)
        ends, places = sizes[order].cumsum(), np.arange(start, stop)
        numbers = places + (sizes.cumsum()[order] - ends)[np.searchsorted(ends, places, side="right")]
        return rows.append_column("number", pa.array(numbers))

    def _with_context(self, rows: pa.RecordBatch, random: np.random.Generator) -> pa.RecordBatch:
        if self.similar is None:
            return self.context(rows)
        settings, found = self.context.settings, self.similar.at(rows["number"].to_numpy())
        return self.context(rows, found.thinned(settings.similar, settings.similar_dropout, random))

    def steps_per_pass(self) -> int:
        """Exact for one window without context, and estimated from the first one otherwise."""
        windows = self._windows()
        first = self._with_context(self._window(np.arange(len(self._shards)), *windows[0]), np.random.default_rng(0))
        return len(windows) * len(self.size.groups(first))

    def __call__(self, start: Position) -> Iterator[tuple[Position, pa.RecordBatch]]:
        """Each batch from `start` on, with the position that follows it."""
        windows = self._windows()
        first_window, skipped, loaded, stored, rows = start.window, start.batch, None, None, None
        for pass_number in itertools.count(start.pass_number):
            order = np.random.default_rng([self.seed, pass_number]).permutation(len(self._shards))
            if len(windows) == self.ranks == 1:  # The window is the whole split, which need be read only once.
                order.sort()
            for window in range(first_window, len(windows)):
                if stored is None or loaded != (order.tolist(), window):
                    stored = rows = None  # Free the last window before reading the next.
                    stored = self._window(order, *windows[window])
                    loaded = order.tolist(), window
                random = np.random.default_rng([self.seed, pass_number, window, self.rank])
                if rows is None or self.similar is not None:  # Each pass draws its own similar summaries.
                    rows = self._with_context(stored, random)
                groups = self.size.groups(rows, random)
                for number, index in list(enumerate(random.permutation(len(groups))))[skipped:]:
                    yield Position(pass_number, window, number + 1), rows.take(groups[index])
                skipped = 0
            first_window = 0
