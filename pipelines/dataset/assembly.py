"""From the decisions to a dataset's folder: the orders for its shards, its rejections, its counts and its digests."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.dataset.database import Database
from pipelines.dataset.shards import SHARD_ROWS, ShardOrder
from pipelines.parsing.duplicate_keys import KEY_VERSION
from schemas.dataset import SPLITS, Counts, SplitRecord
from schemas.errors import SheError
from schemas.graph import EDGE_TYPES, MAX_NODES, NODE_TYPES
from schemas.io.code_digest import code_digest
from schemas.io.files import digest
from schemas.io.parquet import WRITING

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


def order_shards(database: Database, plans: Path, stage: Path) -> list[ShardOrder]:
    """An order for each shard, with a target inside the dataset."""
    orders = []
    for split in SPLITS:
        columns = "shard, row, id, line, duplicate, holdout"
        rows = database.sql(f"select {columns} from kept where split = '{split}' order by seq")
        for number, plan in enumerate(rows.to_arrow_reader(SHARD_ROWS)):
            order = ShardOrder(plans / f"{split}-{number}.arrow", stage, Path(split, f"part-{number:05}.parquet"))
            with pa.ipc.new_file(str(order.plan), plan.schema) as writer:
                writer.write_batch(plan)
            orders.append(order)
    return orders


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


def write_rejections(database: Database, dataset: Path) -> None:
    (dataset / "rejected").mkdir()
    rows = database.sql(f"select * exclude (seq) from {_REJECTIONS_IN_ORDER}").to_arrow_reader(_ROWS_AT_ONCE)
    with pq.ParquetWriter(dataset / "rejected" / "part-00000.parquet", rows.schema, **WRITING) as writer:
        for batch in rows:
            writer.write_batch(batch)


def describe_split(database: Database, split: str, orders: list[ShardOrder]) -> SplitRecord:
    """Its entry in the manifest, from the tallies that the writers of its shards left."""
    languages: Counter[str] = Counter()
    sizes = [np.zeros(0, np.int32)]
    edges = 0
    shards = {}
    for order in orders:
        if order.target.parent.name != split:
            continue
        tally = json.loads(order.tally.read_bytes())
        languages.update(tally["languages"])
        edges += tally["edges"]
        sizes.append(np.array(tally["node_counts"], np.int32))
        shards[order.target.name] = len(sizes[-1])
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
