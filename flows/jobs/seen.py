"""Which rows a model has seen: those that it or an ancestor trained on, and their copies."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flows.jobs.workspace import Run
from schemas.dataset import Dataset
from schemas.parquet import read_table, write_table

SEEN = "seen.parquet"


def _keys_of_run(run: Run) -> NDArray[np.int64]:
    keys: NDArray[np.int64] = read_table(run.model_path / SEEN, "Train the model again.")["near_key"].to_numpy()
    return keys


def _keys_of_split(dataset: Dataset, split: str) -> NDArray[np.int64]:
    shards = [read_table(shard, "Preprocess again.", ["near_key"]) for shard in dataset.checked_shards(split)]
    return np.concatenate([shard["near_key"].to_numpy() for shard in shards])


def write_seen(model_folder: Path, dataset: Dataset, parent: Run | None) -> None:
    keys = _keys_of_split(dataset, "train")
    if parent:
        keys = np.concatenate([keys, _keys_of_run(parent)])
    write_table(model_folder / SEEN, pa.table({"near_key": np.unique(keys)}))


def seen_rows(runs: Sequence[Run], dataset: Dataset, split: str) -> NDArray[np.bool_]:
    """For each row of the split, in stored order, whether any of the runs has seen it."""
    return np.isin(_keys_of_split(dataset, split), np.concatenate([_keys_of_run(run) for run in runs]))
