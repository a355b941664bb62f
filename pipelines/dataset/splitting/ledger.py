"""A series' append-only record of the split that each function, and each repository or file, was given."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from pipelines.parsing.duplicate_keys import KEY_VERSION, KEY_VERSION_NOTE, key_version_of
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, atomic_file, read_record, remove_leftovers, write_record
from schemas.io.parquet import WRITING, read_batches, read_table

# `kind` is function, repository or file. A function's `key` is its near key, and `id` and `place` tell which copy was
# kept. Pages of key version 1 have no sketches.
ENTRY = pa.schema(
    {
        "kind": pa.string(),
        "key": pa.int64(),
        "split": pa.string(),
        "id": pa.string(),
        "place": pa.int64(),
        "sketch": pa.binary(),
    }
)
_FIX = "It records the series' splits. Restore it from a backup, or begin a new series with --name."


@dataclass(frozen=True)
class Ledger:
    series: Path

    @property
    def _folder(self) -> Path:
        return self.series / "ledger"

    @property
    def _page_count(self) -> Path:
        """Outside the folder, so that it tells when the last page, or the whole folder, is lost."""
        return self.series / "ledger.json"

    def _page(self, number: int) -> Path:
        return self._folder / f"{number:06}.parquet"

    def pages(self) -> list[Path]:
        """All of them, in order. A missing one is an error."""
        count = len(list(self._folder.glob("[0-9]*.parquet")))
        if self._page_count.exists():
            count = max(count, read_record(self._page_count)["pages"])
        pages = [self._page(number) for number in range(count)]
        for page in pages:
            if not page.exists():
                raise SheError(f"{page} is missing. {_FIX}")
        return pages

    def digest(self) -> str:
        """Of all its pages."""
        content = xxhash.xxh3_128()
        for page in self.pages():
            with page.open("rb") as file:
                while block := file.read(1 << 20):
                    content.update(block)
        return content.hexdigest()

    def has_older_keys(self) -> bool:
        """Whether its functions have yet to be recorded under today's keys."""
        pages = self.pages()
        return bool(pages) and key_version_of(read_table(pages[-1], _FIX, []), pages[-1]) < KEY_VERSION

    def load(self, database: duckdb.DuckDBPyConnection) -> None:
        """Defines the table `ledger`. Older keys stay in force, since most functions keep theirs."""
        database.from_arrow(ENTRY.empty_table()).create("ledger")
        for page in self.pages():
            for entries in read_batches(page, _FIX):
                database.register("page", pa.Table.from_batches([entries]))
                database.execute("insert into ledger by name from page")
                database.unregister("page")

    def append(self, entries: pa.RecordBatchReader) -> None:
        """Adds a page, unless there is nothing to record."""
        remove_leftovers(self._folder)
        remove_leftovers(self.series, self._page_count.name)
        batches = (batch.cast(ENTRY) for batch in entries if batch.num_rows)
        first = next(batches, None)
        count = len(self.pages())
        if first is not None or self.has_older_keys():
            schema = ENTRY.with_metadata(KEY_VERSION_NOTE)
            with atomic_file(self._page(count)) as scratch, pq.ParquetWriter(scratch, schema, **WRITING) as writer:
                if first is not None:
                    writer.write_batch(first)
                for batch in batches:
                    writer.write_batch(batch)
            count += 1
        if count:
            write_record(self._page_count, {"format_version": FORMAT_VERSION, "pages": count})
