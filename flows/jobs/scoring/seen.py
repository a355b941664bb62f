"""Which rows a model has seen: those that it or an ancestor trained on, and their copies, exact, renamed or edited."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flows.jobs.workspace import Run
from pipelines.parsing.duplicate_keys import KEY_VERSION_NOTE, key_version_of
from pipelines.parsing.sketches import Sketches, has_copy, sketch_of
from schemas.dataset import Dataset
from schemas.io.parquet import read_table, write_table
from she_model.data.streaming import read_split

SEEN = "seen.parquet"
# A sketch is null where a model of key version 1 has lost its training data.
_KEYS = pa.schema({"near_key": pa.int64(), "sketch": pa.binary()})


def _keys_of_split(dataset: Dataset, split: str) -> pa.Table:
    batches = []
    for rows in read_split(dataset, split, ["near_key", "code", "reference"]):
        sketches = list(map(sketch_of, rows["code"].to_pylist(), rows["reference"].to_pylist()))
        batches.append(pa.record_batch([rows["near_key"], sketches], _KEYS))
    return pa.Table.from_batches(batches, _KEYS)


def _lineage(run: Run) -> Iterator[Run]:
    """The run, and its ancestors as far as they have not been pruned."""
    yield run
    if run.parent and run.parent.is_trained:
        yield from _lineage(run.parent)


def _keys_of_run(run: Run) -> pa.Table:
    file = run.model_path / SEEN
    stored = read_table(file, "Train the model again.")
    if key_version_of(stored, file) > 1:
        return stored.replace_schema_metadata()
    # Version 1 has no sketches, but they can be made from the training data.
    datasets = [ancestor.dataset() for ancestor in _lineage(run)]
    tables = [_keys_of_split(dataset, "train") for dataset in datasets if dataset]
    recovered = pa.concat_tables([_KEYS.empty_table(), *tables])
    lost = np.setdiff1d(stored["near_key"].to_numpy(), recovered["near_key"].to_numpy())
    return pa.concat_tables([recovered, pa.table([lost, pa.nulls(len(lost), pa.binary())], schema=_KEYS)])


def knows_edited_copies(run: Run) -> bool:
    """False if only exact and renamed copies of some of its training rows can be recognised."""
    return not _keys_of_run(run)["sketch"].null_count


def write_seen(model_folder: Path, dataset: Dataset, parent: Run | None) -> None:
    keys = _keys_of_split(dataset, "train")
    if parent:
        keys = pa.concat_tables([keys, _keys_of_run(parent)])
    distinct = keys.group_by(_KEYS.names, use_threads=False).aggregate([])
    write_table(model_folder / SEEN, distinct.sort_by("near_key").replace_schema_metadata(KEY_VERSION_NOTE))


def seen_rows(runs: Sequence[Run], dataset: Dataset, split: str) -> NDArray[np.bool_]:
    """For each row of the split, in stored order, whether any of the runs has seen it."""
    rows = _keys_of_split(dataset, split)
    trained = pa.concat_tables([_keys_of_run(run) for run in runs])
    has_equal_key = np.isin(rows["near_key"].to_numpy(), trained["near_key"].to_numpy())
    return has_equal_key | has_copy(Sketches.of(rows["sketch"]), Sketches.of(trained["sketch"].drop_null()))
