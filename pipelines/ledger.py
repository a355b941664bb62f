"""A series' append-only record of which split each function, and each repository or file, was first given."""

from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from schemas.files import atomic_file, remove_leftovers
from schemas.parquet import WRITING, read_table

# `kind` is function, repository or file. A function's `key` is its near key; `id` and `place` tell its oldest copy.
ENTRY = pa.schema(
    {"kind": pa.string(), "key": pa.int64(), "split": pa.string(), "id": pa.string(), "place": pa.int64()}
)
_FIX = "It records the series' splits. Restore it from a backup, or begin a new series with --name."


def load(database: duckdb.DuckDBPyConnection, folder: Path) -> None:
    """Defines the table `ledger`."""
    database.from_arrow(ENTRY.empty_table()).create("ledger")
    for page in sorted(folder.glob("*.parquet")):
        database.from_arrow(read_table(page, _FIX)).insert_into("ledger")


def append(entries: pa.RecordBatchReader, folder: Path) -> None:
    remove_leftovers(folder)
    batches = (batch.cast(ENTRY) for batch in entries if batch.num_rows)
    if first := next(batches, None):
        page = folder / f"{len(list(folder.glob('*.parquet'))):06}.parquet"
        with atomic_file(page) as scratch, pq.ParquetWriter(scratch, ENTRY, **WRITING) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)
