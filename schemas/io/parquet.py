"""Our own Parquet files. Each page has a checksum, so that damage gives an error and never other rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from schemas.errors import SheError
from schemas.io.files import atomic_file

WRITING: dict[str, Any] = {"compression": "zstd", "write_page_checksum": True}
# What pyarrow raises on a file that is missing, cut short or scrambled.
DAMAGE = (OSError, pa.ArrowException, UnicodeError)


def write_table(path: Path, table: pa.Table, *, only_writer: bool = False, **options: Any) -> None:
    """The file appears whole or not at all. `options` go to pyarrow's writer."""
    with atomic_file(path, only_writer=only_writer) as scratch:
        pq.write_table(table, scratch, **WRITING, **options)


def to_parquet(table: pa.Table, **options: Any) -> bytes:
    """The bytes of the file that `write_table` would write."""
    file = pa.BufferOutputStream()
    pq.write_table(table, file, **WRITING, **options)
    return bytes(file.getvalue())


def from_parquet(content: bytes) -> pa.Table:
    """Raises one of `DAMAGE`."""
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(use_threads=False)


@contextmanager
def _opened(path: Path, fix: str, **options: Any) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, **options) as file:
            yield file
    except PermissionError:
        raise
    except DAMAGE as error:
        raise SheError(f"{path} is missing or damaged. {fix}") from error


def read_table(path: Path, fix: str, columns: Sequence[str] | None = None) -> pa.Table:
    """`fix` tells the user what to do if the file is damaged."""
    with _opened(path, fix) as file:
        return file.read(columns)


def read_batches(path: Path, fix: str) -> Iterator[pa.RecordBatch]:
    """The same for a file that may not fit in memory."""
    with _opened(path, fix, pre_buffer=False) as file:
        yield from file.iter_batches()


def count_rows(path: Path) -> int | None:
    """None, if the file is missing or cut short."""
    try:
        return int(pq.read_metadata(path).num_rows)
    except PermissionError:
        raise
    except DAMAGE:
        return None
