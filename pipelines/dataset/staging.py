"""In a parser process: turns a batch of units into the rows and the keys of a staged shard."""

import gc
import itertools
import json
import marshal
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from pipelines.dataset.unit import Unit
from pipelines.guard import Guard, guarded
from pipelines.languages.catalogue import find_language, language_of_file
from pipelines.languages.description import Language
from pipelines.parsing.duplicate_keys import key_of
from pipelines.parsing.rows import Outcome, Reading, read_source, read_table_row, rejection, to_arrow
from pipelines.parsing.sketches import sketch_of
from pipelines.record import Record
from pipelines.rejection import Rejected
from schemas.io.parquet import to_parquet
from schemas.words import count_words

BLOCK_ROWS = 256

# Each unit has one entry with the ordinal -1, so that a file without functions is known to be done.
KEYS = pa.schema(
    {
        "shard": pa.int64(),
        "unit": pa.int64(),
        "ordinal": pa.int32(),
        # Only in a unit's own entry: how many functions were found in it. What cannot be read counts as one.
        "found": pa.int32(),
        "repo": pa.string(),
        "path": pa.string(),
        "line": pa.int64(),
        "name": pa.string(),
        "reason": pa.string(),
        "comment": pa.string(),
        "row": pa.int32(),
        "id": pa.string(),
        "language": pa.string(),
        "published": pa.string(),
        "exact_key": pa.int64(),
        "near_key": pa.int64(),
        "repo_key": pa.int64(),
        "file_key": pa.int64(),
        "sketch": pa.binary(),
        "published_holdout": pa.bool_(),
        # Hashes of all that a model may read of the row, and of its raw comment.
        "rows_key": pa.int64(),
        "comment_key": pa.int64(),
        # What the filters read.
        "is_test": pa.bool_(),
        "is_special": pa.bool_(),
        "summary": pa.string(),
        "summary_words": pa.int32(),
        "code_tokens": pa.int32(),
        "licence": pa.string(),
    }
)


class StagedShard(NamedTuple):
    key: int
    # A Parquet file with the columns of `KEYS`.
    keys: bytes
    # An Arrow file, in blocks of `BLOCK_ROWS`. Empty if there are no rows.
    rows: bytes

    @classmethod
    def of(cls, key: int, keys: pa.Table, blocks: list[pa.RecordBatch]) -> "StagedShard":
        rows = pa.BufferOutputStream()
        if blocks:
            options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            with pa.ipc.new_file(rows, blocks[0].schema, options=options) as writer:
                for block in blocks:
                    writer.write_batch(block)
        return cls(key, to_parquet(keys), bytes(rows.getvalue()))


def _language_of(unit: Unit) -> Language | None:
    """None for a range of rows."""
    if unit.rows:
        return None
    return find_language(unit.language) or language_of_file(unit.path, unit.content)


def _guarded_reading(guard: Guard, record: Record, read: Callable[[], Reading]) -> Reading:
    try:
        with guard:
            return read()
    except Rejected as rejected:
        return Reading(found=1, outcomes=[rejection(rejected.reason, record.comment or "")])


def _readings(guard: Guard, unit: Unit) -> Iterator[tuple[Record, Reading]]:
    """One for a file, or one for each row of a range."""
    language = _language_of(unit)
    if language:
        record = Record(language=language.name, repo=unit.repo, path=unit.path)
        yield record, _guarded_reading(guard, record, partial(read_source, unit.content, language, unit.headers))
        return
    for index, cells in enumerate(json.loads(unit.content)):
        record = Record._make(cells)
        reading = _guarded_reading(guard, record, partial(read_table_row, record))
        for outcome in reading:
            outcome.line = index
        yield record, reading


def _is_in_test_file(record: Record) -> bool:
    language = find_language(record.language)
    return language is not None and language.rules.is_test_file(PurePosixPath(record.path))


def _keys_of(row: dict[str, Any], record: Record) -> dict[str, Any]:
    """What duplicates, splits and the dataset's digest are decided by."""
    # Version 2 of marshal writes equal values alike, however they are shared in memory.
    readable = marshal.dumps([value for name, value in row.items() if name != "comment"], 2)
    return {
        "id": row["id"],
        "language": row["language"],
        "exact_key": row["exact_key"],
        "near_key": row["near_key"],
        "sketch": sketch_of(row["code"], row["reference"]),
        "published": record.split,
        "published_holdout": record.holdout,
        "repo_key": key_of(record.repo),
        # A row from no known file is a file of its own.
        "file_key": key_of(record.repo, record.path) if record.path else row["near_key"],
        "rows_key": xxhash.xxh3_64_intdigest(readable) >> 1,
        "comment_key": key_of(row["comment"]),
    }


class _Shard:
    """The entries and rows of a staged shard, while they are collected."""

    def __init__(self, key: int) -> None:
        self._key = key
        self._entries: list[dict[str, Any]] = []
        self._blocks: list[pa.RecordBatch] = []
        self._pending_rows: list[dict[str, Any]] = []

    def _close_block(self) -> None:
        if self._pending_rows:
            self._blocks.append(to_arrow(self._pending_rows))
            self._pending_rows = []

    def _add_row(self, row: dict[str, Any]) -> int:
        """Returns its number in the shard."""
        number = len(self._blocks) * BLOCK_ROWS + len(self._pending_rows)
        self._pending_rows.append(row)
        if len(self._pending_rows) == BLOCK_ROWS:
            self._close_block()
        return number

    def _entry_of(self, outcome: Outcome, record: Record, unit: Unit, in_test_file: bool) -> dict[str, Any]:
        entry = {
            "repo": record.repo,
            "path": unit.path,
            "line": outcome.line,
            "name": outcome.name,
            "reason": outcome.reason,
            "comment": outcome.comment,
        }
        if not outcome.columns:
            return entry
        row = outcome.columns | {"repo": record.repo, "path": record.path or unit.path}
        for_filters = {
            "is_test": outcome.is_test or in_test_file,
            "is_special": outcome.is_special,
            "summary": row["summary"],
            "summary_words": count_words(row["summary"]),
            "code_tokens": len(row["tokens"]),
        }
        return entry | _keys_of(row, record) | for_filters | {"licence": record.licence, "row": self._add_row(row)}

    def add_unit(self, key: int, unit: Unit, readings: Iterable[tuple[Record, Reading]]) -> None:
        place = {"shard": self._key, "unit": key}
        ordinals = itertools.count()
        found = 0
        for record, reading in readings:
            found += reading.found
            in_test_file = _is_in_test_file(record)
            for outcome in reading:
                entry = self._entry_of(outcome, record, unit, in_test_file)
                self._entries.append(entry | place | {"ordinal": next(ordinals)})
        self._entries.append(place | {"ordinal": -1, "found": found})

    def finished(self) -> StagedShard:
        self._close_block()
        return StagedShard.of(self._key, pa.Table.from_pylist(self._entries, KEYS), self._blocks)


def _parse(guard: Guard, units: list[Unit]) -> StagedShard:
    # Parsing makes no cycles, and the collector's passes over the growing lists would cost a sixth of its time.
    gc.disable()
    gc.collect(0)
    keys = [unit.key() for unit in units]
    shard = _Shard(key_of(*map(str, keys)))
    for key, unit in zip(keys, units, strict=True):
        shard.add_unit(key, unit, _readings(guard, unit))
    return shard.finished()


def parse_guarded(units: list[Unit]) -> StagedShard:
    """A file or a row that hangs or crashes its parser becomes a rejection."""
    return guarded(_parse, units)
