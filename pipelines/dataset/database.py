"""The database in which duplicates and splits are decided from keys alone. It spills to disk as it grows."""

import errno
import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from pipelines.dataset.staging import KEYS
from pipelines.dataset.work_items import Corpus

Database = duckdb.DuckDBPyConnection

MEMORY_LIMIT = "400MB"


@contextmanager
def open_database(file: Path, threads: int) -> Iterator[Database]:
    config: dict[str, str | bool | int | float | list[str]] = {
        "memory_limit": MEMORY_LIMIT,
        "preserve_insertion_order": False,
        # Each thread needs its own share of the memory.
        "threads": min(threads, 2),
        "autoinstall_known_extensions": False,
    }
    try:
        with duckdb.connect(file, config=config) as database:
            database.execute("set enable_progress_bar = false")
            database.execute("create macro split_order(split) as list_position(['train', 'valid', 'test'], split)")
            yield database
    except duckdb.Error as error:
        if os.strerror(errno.ENOSPC) not in str(error):
            raise
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(file.parent)) from error


def load_entries(database: Database, corpus: Corpus, key_files: list[Path]) -> None:
    """Defines `entries`, with each function or rejection and its place `seq` in the corpus, and `skipped`.

    An entry also takes the reason that is later put into `filtered` for it. `homes` has what was found in each unit.
    """
    units = {
        "unit": pa.array([unit.key for unit in corpus.units], pa.int64()),
        "position": pa.array(range(len(corpus.units)), pa.int64()),
        "first_row": pa.array([unit.first_row for unit in corpus.units], pa.int64()),
        "excluded": pa.array([unit.excluded for unit in corpus.units], pa.bool_()),
    }
    database.from_arrow(pa.table(units)).create("units")

    skipped = {
        name: pa.array([getattr(found, name) for found in corpus.skipped], pa.string())
        for name in ("repo", "path", "reason")
    }
    database.from_arrow(pa.table(skipped)).create("skipped")

    if key_files:
        paths = [glob.escape(str(file)) for file in key_files]
        database.read_parquet(paths, hive_partitioning=False).create_view("keys")
    else:
        database.from_arrow(KEYS.empty_table()).create("keys")
    database.execute("""
        -- A job that was killed may have staged a unit twice.
        create table homes as
            select unit, min(shard) as shard, arg_min(found, shard) as found from keys where ordinal < 0 group by unit;
        create view staged as
            select keys.* exclude (found) replace (line + first_row as line),
                excluded, (position << 32) + ordinal as seq
            from keys join homes using (unit, shard) join units using (unit) where ordinal >= 0;
        create table filtered (seq bigint, reason varchar);
        create view entries as
            select staged.* replace (coalesce(staged.reason, filtered.reason) as reason)
            from staged left join filtered using (seq);
    """)
