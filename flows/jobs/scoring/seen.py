"""Which rows a model has seen: those that it or an ancestor trained on, and their copies, exact, renamed or edited."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flows.jobs.storage.seen_file import KEYS, SeenKeys, read_shared_keys, shortened, write_shared_keys
from flows.jobs.workspace import Run
from pipelines.parsing.duplicate_keys import KEY_VERSION_NOTE, key_version_of
from pipelines.parsing.sketches import Sketches, has_copy, sketch_of
from schemas.dataset import Dataset
from schemas.io.parquet import read_table, write_table
from she_model.data.streaming import read_split

SEEN = "seen.parquet"
# The metadata of a table that lacks the keys of some rows that the model trained on.
_INCOMPLETE_NOTE = {"incomplete": "true"}


def _keys_of_split(dataset: Dataset, split: str) -> pa.Table:
    batches = []
    for rows in read_split(dataset, split, ["near_key", "code", "reference"]):
        sketches = list(map(sketch_of, rows["code"].to_pylist(), rows["reference"].to_pylist()))
        batches.append(pa.record_batch([rows["near_key"], sketches], KEYS))
    return pa.Table.from_batches(batches, KEYS)


def _lineage(run: Run) -> Iterator[Run]:
    """The run, and its ancestors as far as they have not been pruned."""
    yield run
    if run.parent and run.parent.is_trained:
        yield from _lineage(run.parent)


def keys_of_run(run: Run) -> SeenKeys:
    """The keys of the rows that the run and its ancestors trained on."""
    file = run.model_path / SEEN
    stored = read_table(file, "Train the model again.")
    if key_version_of(stored, file) > 1:
        is_complete = b"incomplete" not in stored.schema.metadata
        return SeenKeys(stored.replace_schema_metadata(), is_complete)
    # Version 1 has no sketches, but they can be made from the training data.
    datasets = [ancestor.dataset() for ancestor in _lineage(run)]
    tables = [_keys_of_split(dataset, "train") for dataset in datasets if dataset]
    recovered = pa.concat_tables([KEYS.empty_table(), *tables])
    lost = np.setdiff1d(stored["near_key"].to_numpy(), recovered["near_key"].to_numpy())
    without_sketches = pa.table([lost, pa.nulls(len(lost), pa.binary())], schema=KEYS)
    return SeenKeys(pa.concat_tables([recovered, without_sketches]), is_complete=True)


def knows_edited_copies(run: Run) -> bool:
    """False if only exact and renamed copies of some rows that it or an earlier run trained on can be recognised."""
    keys = keys_of_run(run)
    return bool(keys.table["sketch"].null_count == keys.is_short().sum())


def knows_all_training_rows(run: Run) -> bool:
    """False if it descends from a model that came without the keys of its training rows."""
    return keys_of_run(run).is_complete


def _inherited_keys(run: Run) -> SeenKeys:
    if run.parent:
        return keys_of_run(run.parent)
    if run.parent_model_path:
        return read_shared_keys(run.workspace.fetch(run.parent_model_path))
    return SeenKeys(KEYS.empty_table(), is_complete=True)


def write_seen(model_folder: Path, dataset: Dataset, run: Run) -> None:
    """Also writes the keys as an export has them, so that a published run can be begun from."""
    inherited = _inherited_keys(run)
    keys = pa.concat_tables([_keys_of_split(dataset, "train"), inherited.table])
    distinct = keys.group_by(KEYS.names, use_threads=False).aggregate([]).sort_by("near_key")
    notes = KEY_VERSION_NOTE if inherited.is_complete else {**KEY_VERSION_NOTE, **_INCOMPLETE_NOTE}
    write_table(model_folder / SEEN, distinct.replace_schema_metadata(notes))
    write_shared_keys(model_folder, SeenKeys(distinct, inherited.is_complete))


def rows_among(keys: Sequence[SeenKeys], dataset: Dataset, split: str) -> NDArray[np.bool_]:
    """For each row of the split, in stored order, whether any of these keys is its own or a copy's."""
    rows = _keys_of_split(dataset, split)
    trained = pa.concat_tables([each.table for each in keys])
    near_keys = rows["near_key"].to_numpy()
    has_equal_key = np.isin([near_keys, shortened(near_keys)], trained["near_key"].to_numpy()).any(axis=0)
    has_edited_copy = has_copy(Sketches.of(rows["sketch"]), Sketches.of(trained["sketch"].drop_null()))
    is_among: NDArray[np.bool_] = has_equal_key | has_edited_copy
    return is_among


def seen_rows(runs: Sequence[Run], dataset: Dataset, split: str) -> NDArray[np.bool_]:
    """For each row of the split, in stored order, whether any of the runs has seen it."""
    return rows_among([keys_of_run(run) for run in runs], dataset, split)
