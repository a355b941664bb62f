"""The step that writes the final shards. Their rows and order depend on the corpus alone, not on how it was staged."""

from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipelines.dataset.job import Job, Step
from pipelines.dataset.stage import rows_path
from pipelines.dataset.staging import BLOCK_ROWS
from pipelines.store import StoredPath, concurrently
from schemas.dataset import ROW
from schemas.errors import SheError
from schemas.io.parquet import DAMAGE, from_parquet, to_parquet

SHARD_ROWS = 2048


class ShardOrder(NamedTuple):
    split: str
    name: str
    dataset: StoredPath

    def plan(self, job: Job) -> StoredPath:
        """It lists the shard's rows: where each is staged, and what was decided about it."""
        return job.folder / f"{self.split}-{self.name}"


class Shard(NamedTuple):
    order: ShardOrder
    rows: pa.Table


class Tally(TypedDict):
    # Each size of graph that occurs, and how often.
    node_counts: list[int]
    rows_with_count: list[int]
    edges: int
    languages: dict[str, int]


def _rows_from(file: StoredPath, rows: NDArray[np.int32]) -> list[pa.RecordBatch]:
    """`rows` must ascend. Only those stay in memory, however many blocks they are spread over."""
    blocks, offsets = np.divmod(rows, BLOCK_ROWS)
    with file.open(1 << 12) as content:
        reader = pa.ipc.open_file(content, options=pa.ipc.IpcReadOptions(use_threads=False))
        return [reader.get_batch(block).take(offsets[blocks == block]) for block in np.unique(blocks).tolist()]


def _staged_rows(plan: pa.Table, stage: StoredPath) -> pa.Table:
    shards = plan["shard"].to_numpy()
    rows = plan["row"].to_numpy()
    staged_order = np.lexsort((rows, shards))

    def read(shard: int) -> list[pa.RecordBatch]:
        return _rows_from(rows_path(stage, shard), np.sort(rows[shards == shard]))

    read_each = concurrently if stage.is_remote else map
    batches = [batch for some in read_each(read, np.unique(shards).tolist()) for batch in some]
    return pa.Table.from_batches([pa.concat_batches(batches).take(np.argsort(staged_order))])


def gather_rows(order: ShardOrder, job: Job) -> Shard:
    plan = from_parquet(order.plan(job).read())
    try:
        staged = _staged_rows(plan, job.stage)
    except DAMAGE as error:
        raise SheError(f"The parse cache is damaged ({error}). Delete {job.stage} and run this again.") from error
    columns = [(plan if name in plan.column_names else staged)[name] for name in ROW.names]
    return Shard(order, pa.table(columns, schema=ROW))


def write_shard(shard: Shard, _: Job) -> Tally:
    order, rows = shard
    (order.dataset / order.split / order.name).write(to_parquet(rows, write_statistics=False, write_batch_size=16384))
    node_counts, rows_with_count = np.unique(rows["node_count"].to_numpy(), return_counts=True)
    return {
        "node_counts": node_counts.tolist(),
        "rows_with_count": rows_with_count.tolist(),
        "edges": pc.sum(pc.list_value_length(rows["edge_src"])).as_py(),
        "languages": {entry["values"]: entry["counts"] for entry in rows["language"].value_counts().to_pylist()},
    }


WRITING_SHARDS = Step("writing", {"GatherRows": gather_rows, "WriteShards": write_shard})
