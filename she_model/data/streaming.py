"""Streams a dataset's shards through `datasets`, a window of rows at a time, in an order fixed by a seed.

The library's shuffle buffer is slow and cannot resume exactly, so we shuffle the shards and the rows of each window.
"""

import glob
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.parquet import DAMAGE
from schemas.io.urls import reaching
from she_model.data.batching import BatchSize, Position
from she_model.data.type_tables import require_current_tables
from she_model.model import Inputs

WINDOW_ROWS = 8192
_READ_ROWS = 2048


def _require_unchanged(dataset: Dataset) -> None:
    """Stops if the folder no longer holds the dataset that was opened.

    A folder is replaced whole, and a URL loses its manifest first. So if this passes after a read, the rows were right.
    """
    digest = dataset.manifest.get("digest")
    if digest is None:  # Its manifest was put together in memory, so there is none on disk to compare.
        return
    stored = Dataset.find(dataset.path)
    if stored is None or stored.manifest["digest"] != digest:
        raise SheError(
            f"The dataset at {dataset.path} was removed or replaced while this job read it. "
            "Run the command again, and give each `she preprocess` an --out that no job is reading."
        )


def _readable_shards(dataset: Dataset, split: str) -> dict[str, int]:
    """Each shard of a split with its number of rows, once it is known that this code can read them."""
    require_current_tables(dataset.manifest, Path(dataset.path), "Preprocess its sources again.")
    try:
        return dataset.checked_shards(split)
    finally:
        _require_unchanged(dataset)  # A shard that seems damaged may be another dataset's.


def _stream(shards: Sequence[str], columns: list[str]) -> Iterator[pa.Table]:
    import datasets
    from pyarrow.dataset import ParquetFragmentScanOptions

    # The library reads this switch only on import, so whoever imports it first must see that it reports no download.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    paths = [glob.escape(path) for path in shards]
    options = ParquetFragmentScanOptions(page_checksum_verification=True)
    distinct_columns = list(dict.fromkeys(columns))
    stream = datasets.IterableDataset.from_parquet(paths, columns=distinct_columns, fragment_scan_options=options)
    yield from stream.with_format("arrow").iter(_READ_ROWS)


def _read(dataset: Dataset, shards: Sequence[str], columns: list[str]) -> Iterator[pa.Table]:
    """The rows of these shards. None of them comes from a dataset that has taken this one's place."""
    if not shards:
        return
    try:
        with reaching(str(dataset.path)) if dataset.is_remote else nullcontext():
            for table in _stream(shards, columns):
                _require_unchanged(dataset)
                yield table
    except DAMAGE:
        _require_unchanged(dataset)
        for path in shards:  # The library does not say which shard it was.
            dataset.read_shard(path)
        raise
    _require_unchanged(dataset)  # The last shards may have been replaced by empty ones.


def read_split(dataset: Dataset, split: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """A split's rows in their stored order."""
    shards = list(_readable_shards(dataset, split))
    for table in _read(dataset, shards, columns):
        yield from table.combine_chunks().to_batches()


def validation_sample(dataset: Dataset, columns: Sequence[str], limit: int, holdout: bool) -> pa.RecordBatch | None:
    """Rows from one half of `valid`, with their references. Ids are hashes, so the lowest are a random sample."""
    sample = None
    for batch in read_split(dataset, "valid", [*columns, "reference", "id", "holdout"]):
        rows = batch.filter(pc.field("holdout") == holdout)
        if sample is not None:
            rows = pa.concat_batches([sample, rows])
        sample = rows.sort_by("id")[:limit]
    return sample if sample else None


@dataclass(frozen=True)
class TrainingStream:
    """Endless batches.

    In each epoch the ranks take equal, adjacent shares of the shuffled shards' rows, so that every row is seen once,
    however uneven the shards are.
    """

    dataset: Dataset
    size: BatchSize
    seed: int
    inputs: Inputs
    rank: int = 0
    ranks: int = 1

    @cached_property
    def _shards(self) -> dict[str, int]:
        return _readable_shards(self.dataset, "train")

    @cached_property
    def _windows(self) -> list[range]:
        """This rank's share of the rows, in windows of about equal size."""
        rows = self.dataset.rows("train")
        if rows < self.ranks:
            raise SheError(f"{rows} training rows cannot be shared among {self.ranks} processes.")
        start = rows * self.rank // self.ranks
        stop = rows * (self.rank + 1) // self.ranks
        count = math.ceil((stop - start) / WINDOW_ROWS)
        bounds = np.linspace(start, stop, count + 1).round().astype(int).tolist()
        return list(itertools.starmap(range, itertools.pairwise(bounds)))

    def _shard_order(self, epoch: int) -> NDArray[np.int64]:
        if self.ranks == 1 and len(self._windows) == 1:  # The window is the whole split, which is then read only once.
            return np.arange(len(self._shards))
        return np.random.default_rng([self.seed, epoch]).permutation(len(self._shards))

    def _read_window(self, shard_order: NDArray[np.int64], window: range) -> pa.RecordBatch:
        """These rows of the shards laid end to end in this order, each with its `number` in the stored order."""
        paths = list(self._shards)
        sizes = np.array(list(self._shards.values()))
        # For each shard of `shard_order`: its first row in the stored order, and its bounds in the shuffled one.
        stored_starts = (sizes.cumsum() - sizes)[shard_order]
        ends = sizes[shard_order].cumsum()
        starts = ends - sizes[shard_order]

        places = np.arange(window.start, window.stop)
        shard_of_row = np.searchsorted(ends, places, side="right")
        numbers = places - starts[shard_of_row] + stored_starts[shard_of_row]

        first_shard = shard_of_row[0]
        last_shard = shard_of_row[-1]
        shards = [paths[index] for index in shard_order[first_shard : last_shard + 1]]
        table = pa.concat_tables(_read(self.dataset, shards, [*self.inputs.columns, self.inputs.target]))
        rows = table.slice(window.start - starts[first_shard], len(window))
        return pa.concat_batches(rows.to_batches()).append_column("number", pa.array(numbers))

    def steps_per_epoch(self) -> int:
        """The steps of an epoch: exact for one window of inputs that never vary, and otherwise an estimate."""
        first_window = self._read_window(np.arange(len(self._shards)), self._windows[0])
        rows = self.inputs.for_training(first_window, np.random.default_rng(0))
        return len(self._windows) * len(self.size.groups(self.inputs.lengths(rows)))

    def _window_numbers(self, start: Position) -> Iterator[tuple[int, int]]:
        """Each epoch and window from `start` on."""
        for epoch in itertools.count(start.epoch):
            first_window = start.window if epoch == start.epoch else 0
            for window in range(first_window, len(self._windows)):
                yield epoch, window

    def __call__(self, start: Position) -> Iterator[tuple[Position, pa.RecordBatch]]:
        """Each batch from `start` on, with the position that follows it."""
        first_batch = start.batch
        window_in_memory = None
        for epoch, window in self._window_numbers(start):
            shard_order = self._shard_order(epoch)
            wanted_window = (shard_order.tolist(), window)
            if window_in_memory != wanted_window:
                # Free the last window before reading the next.
                stored_rows = None
                rows = None
                stored_rows = self._read_window(shard_order, self._windows[window])
                window_in_memory = wanted_window

            random = np.random.default_rng([self.seed, epoch, window, self.rank])
            if rows is None or self.inputs.varies_by_epoch:
                rows = self.inputs.for_training(stored_rows, random)
            groups = self.size.groups(self.inputs.lengths(rows), random)
            batch_order = random.permutation(len(groups))
            for batch in range(first_batch, len(groups)):
                yield Position(epoch, window, batch + 1), rows.take(groups[batch_order[batch]])
            first_batch = 0
