"""From the decisions to a dataset's folder: the orders for its shards, its rejections and its counts."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.shards import SHARD_ROWS, ShardOrder
from pipelines.splits import Database
from schemas.dataset import SPLITS, Counts, SplitRecord
from schemas.graph import MAX_NODES
from schemas.parquet import WRITING


def count_rows(database: Database) -> Counts:
    rejected = dict(database.sql("select reason, count(*) as n from rejections group by all order by -n, 1").fetchall())
    ((kept,),) = database.sql("select count(*) from kept").fetchall()
    return {"read": kept + sum(rejected.values()), "kept": kept, "rejected": rejected}


def order_shards(database: Database, plans: Path, stage: Path) -> tuple[list[ShardOrder], str]:
    """An order for each shard, with a target inside the dataset, and a digest of what a model would learn from them."""
    orders, content = [], hashlib.sha256()
    for split in SPLITS:
        columns = "shard, row, id, line, duplicate, holdout"
        rows = database.sql(f"select {columns} from kept where split = '{split}' order by seq")
        for number, plan in enumerate(rows.to_arrow_reader(SHARD_ROWS)):
            order = ShardOrder(plans / f"{split}-{number}.arrow", stage, Path(split, f"part-{number:05}.parquet"))
            with pa.ipc.new_file(str(order.plan), plan.schema) as writer:
                writer.write_batch(plan)
            content.update(f"{split}{plan['id'].to_pylist()}{plan['holdout'].true_count}".encode())
            orders.append(order)
    return orders, content.hexdigest()[:16]


def write_rejections(database: Database, dataset: Path) -> None:
    (dataset / "rejected").mkdir()
    rows = database.sql("select * exclude (seq) from rejections order by seq, repo, path").to_arrow_reader(100_000)
    with pq.ParquetWriter(dataset / "rejected" / "part-00000.parquet", rows.schema, **WRITING) as writer:
        for batch in rows:
            writer.write_batch(batch)


def describe_split(database: Database, split: str, orders: list[ShardOrder]) -> SplitRecord:
    languages: Counter[str] = Counter()
    sizes, edges, shards = [np.zeros(0, np.int32)], 0, {}
    for order in (order for order in orders if order.target.parent.name == split):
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
