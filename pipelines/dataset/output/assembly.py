"""From the decisions to a dataset's folder: the orders for its shards, its rejections, its counts and its digests."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.dataset.database import Database
from pipelines.dataset.job import Job
from pipelines.dataset.output.shards import SHARD_ROWS, ShardOrder, Tally
from pipelines.parsing.duplicate_keys import KEY_VERSION
from pipelines.store import StoredPath, concurrently
from schemas.dataset import SPLITS, Counts, SplitRecord
from schemas.errors import SheError
from schemas.graph import EDGE_TYPES, MAX_NODES, NODE_TYPES
from schemas.io.code_digest import code_digest
from schemas.io.files import digest
from schemas.io.parquet import WRITING, to_parquet

_ROWS_AT_ONCE = 100_000
_KEPT_IN_ORDER = "kept order by split_order(split), seq"
_REJECTIONS_IN_ORDER = "rejections order by seq, repo, path"


def count_rows(database: Database) -> Counts:
    """`read` was counted where the functions were found. The job stops unless each is kept or rejected, once."""
    ((found,),) = database.sql("select sum(found) from homes join units using (unit) where not excluded").fetchall()
    ((skipped,),) = database.sql("select count(*) from skipped").fetchall()
    read = (found or 0) + skipped
    rejected = dict(database.sql("select reason, count(*) as n from rejections group by all order by -n, 1").fetchall())
    ((kept,),) = database.sql("select count(*) from kept").fetchall()
    if read != kept + sum(rejected.values()):
        raise SheError(
            f"{read:,} functions were read, but {kept:,} were kept and {sum(rejected.values()):,} rejected. "
            "This is a fault in SHE, so no dataset was written. Please report it."
        )
    return {"read": read, "kept": kept, "rejected": rejected}


def order_shards(database: Database, job: Job, target: StoredPath) -> list[ShardOrder]:
    """An order for each shard of a dataset in `target`. Their plans are left in the job's folder."""

    def plans() -> Iterator[tuple[ShardOrder, pa.RecordBatch]]:
        for split in SPLITS:
            columns = "shard, row, id, line, duplicate, holdout"
            rows = database.sql(f"select {columns} from kept where split = '{split}' order by seq")
            for number, plan in enumerate(rows.to_arrow_reader(SHARD_ROWS)):
                yield ShardOrder(split, f"part-{number:05}.parquet", target), plan

    def place(planned: tuple[ShardOrder, pa.RecordBatch]) -> ShardOrder:
        order, plan = planned
        order.plan(job).write(to_parquet(pa.Table.from_batches([plan])), durable=False)
        return order

    return list(concurrently(place, plans()))


def _digest_of(database: Database, columns: str, rows: str) -> str:
    """Of these columns of the rows, in their order."""
    content = hashlib.sha256()
    lines = database.sql(f"select concat_ws(chr(31), {columns}) || chr(30) as line from {rows}")
    for batch in lines.to_arrow_reader(_ROWS_AT_ONCE):
        content.update("".join(batch["line"].to_pylist()).encode())
    return content.hexdigest()


def rows_digest(database: Database) -> str:
    """Covers all that a model may read: the rows, their order and their splits, without raw comments and lines."""
    rows = _digest_of(database, "split, id, holdout, rows_key", _KEPT_IN_ORDER)
    # Edges and sketches are derived from the other columns.
    return digest(rows, NODE_TYPES, EDGE_TYPES, code_digest("schemas.edges"), KEY_VERSION)


def remainder_digest(database: Database) -> str:
    """Covers every stored column that `rows_digest` does not, and the rejections."""
    rows = _digest_of(database, "line, duplicate, comment_key", _KEPT_IN_ORDER)
    rejections = _digest_of(database, "repo, path, line, name, reason, comment, duplicate_of", _REJECTIONS_IN_ORDER)
    return digest(rows, rejections)


def write_rejections(database: Database, file: Path) -> None:
    rows = database.sql(f"select * exclude (seq) from {_REJECTIONS_IN_ORDER}").to_arrow_reader(_ROWS_AT_ONCE)
    with pq.ParquetWriter(file, rows.schema, **WRITING) as writer:
        for batch in rows:
            writer.write_batch(batch)


def describe_split(database: Database, split: str, orders: list[ShardOrder], tallies: list[Tally]) -> SplitRecord:
    """Its entry in the manifest, from what the writers of its shards have counted."""
    languages: Counter[str] = Counter()
    sizes = [np.zeros(0, np.int32)]
    edges = 0
    shards = {}
    for order, tally in zip(orders, tallies, strict=True):
        if order.split != split:
            continue
        languages.update(tally["languages"])
        edges += tally["edges"]
        sizes.append(np.repeat(np.array(tally["node_counts"], np.int32), tally["rows_with_count"]))
        shards[order.name] = len(sizes[-1])
    nodes = np.concatenate(sizes)
    ((repositories, duplicates, holdout),) = database.execute(
        """select count(distinct repo_key), count(*) filter (duplicate), count(*) filter (holdout)
           from kept join parsed using (seq) where split = ?""",
        [split],
    ).fetchall()
    return {
        "rows": len(nodes),
        "languages": dict(sorted(languages.items())),
        "repositories": repositories,
        "duplicates": duplicates,
        "holdout": holdout,
        "cut": int((nodes > MAX_NODES).sum()),
        "nodes": int(nodes.clip(max=MAX_NODES).sum()),
        "median_nodes": int(np.median(nodes)) if len(nodes) else 0,
        "edges": edges,
        "shards": shards,
    }
