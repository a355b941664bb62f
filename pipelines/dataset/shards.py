"""Step 3: write the final shards. Their rows and order depend on the corpus alone, not on how it was staged."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipelines.dataset.staging import BLOCK_ROWS, rows_path
from pipelines.guard import Guard, guarded
from schemas.dataset import ROW
from schemas.errors import SheError
from schemas.io.parquet import DAMAGE, write_table

SHARD_ROWS = 2048


class ShardOrder(NamedTuple):
    """`plan` is an Arrow file that lists the shard's rows: where each is staged, and what was decided about it."""

    plan: Path
    stage: Path
    target: Path

    @property
    def tally(self) -> Path:
        return self.plan.with_suffix(".json")


def _staged_rows(plan: pa.Table, stage: Path) -> pa.Table:
    shard = plan["shard"].to_numpy()
    row = plan["row"].to_numpy()
    block, offset = np.divmod(row, BLOCK_ROWS)
    # Neighbours in the plan are mostly neighbours in a staged block, and such a run is taken without a copy.
    follows_neighbour = (np.diff(shard) == 0) & (np.diff(row) == 1) & (offset[1:] != 0)
    starts = np.append(0, np.flatnonzero(~follows_neighbour) + 1)
    stops = np.append(starts[1:], len(row))
    blocks: dict[tuple[int, int], pa.RecordBatch] = {}
    runs = []
    for start, stop in zip(starts, stops, strict=True):
        key = int(shard[start]), int(block[start])
        if key not in blocks:
            with pa.OSFile(str(rows_path(stage, key[0]))) as file:
                reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
                blocks[key] = reader.get_batch(key[1])
        runs.append(blocks[key].slice(offset[start], stop - start))
    return pa.Table.from_batches([pa.concat_batches(runs)])


def _write(_: Guard, order: ShardOrder) -> None:
    plan = pa.ipc.open_file(order.plan.read_bytes()).read_all()
    try:
        staged = _staged_rows(plan, order.stage)
    except DAMAGE as error:
        raise SheError(f"The parse cache is damaged ({error}). Delete {order.stage} and run this again.") from error
    table = pa.table([(plan if name in plan.column_names else staged)[name] for name in ROW.names], schema=ROW)
    write_table(order.target, table, write_statistics=False, write_batch_size=16384)
    # Runners differ in how they return values and counters, but all of them can write a file.
    tally = {
        "node_counts": table["node_count"].to_pylist(),
        "edges": pc.sum(pc.list_value_length(table["edge_src"])).as_py(),
        "languages": {entry["values"]: entry["counts"] for entry in table["language"].value_counts().to_pylist()},
    }
    order.tally.write_text(json.dumps(tally))


def write_shard(order: ShardOrder) -> None:
    """In a child, like parsing, so that no one process grows with the number of workers."""
    guarded(_write, order)
