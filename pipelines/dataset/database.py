"""The database in which duplicates and splits are decided from keys alone. It spills to disk as it grows."""

import errno
import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from pipelines.dataset.staging import KEYS
from schemas.errors import TransientError

Database = duckdb.DuckDBPyConnection

MEMORY_LIMIT = "400MB"
_IDLE_MEMORY_LIMIT = "50MB"
_MANY_ROWS = 1_000_000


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


def folder_of(database: Database) -> Path:
    ((file,),) = database.sql("select path from duckdb_databases() where path is not null").fetchall()
    return Path(file).parent


@contextmanager
def memory_handed_back(database: Database, rows: int) -> Iterator[None]:
    """While NumPy works on many rows, the database keeps its own on the disk."""
    if rows > _MANY_ROWS:
        database.execute(f"set memory_limit = '{_IDLE_MEMORY_LIMIT}'")
    yield
    database.execute(f"set memory_limit = '{MEMORY_LIMIT}'")


def load_entries(database: Database, key_files: list[Path]) -> None:
    """Defines `entries`, with each function or rejection and its place `seq` in the corpus. It needs `units`.

    An entry also takes the reason that is later put into `filtered` for it. `homes` has what was found in each unit.
    """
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
    if database.sql("from units anti join homes using (unit) limit 1").fetchall():
        raise TransientError("Parsed rows are missing from the stage. Is another job using it? Run the command again.")
