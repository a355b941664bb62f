"""Step 1: parse batches of units into staged shards, which outlive the job as its cache.

A staged shard is `NAME.arrow`, the rows, and `NAME.keys`, a small Parquet table that is written last.
"""

import gc
import itertools
import json
import marshal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from pipelines.dataset.unit import Unit, unit_key
from pipelines.guard import Guard, guarded
from pipelines.languages.catalogue import find_language, language_of_file
from pipelines.languages.description import Language
from pipelines.parsing.duplicate_keys import key_of
from pipelines.parsing.rows import Outcome, Reading, read_source, read_table_row, rejection, to_arrow
from pipelines.parsing.sketches import sketch_of
from pipelines.record import Record
from pipelines.rejection import Rejected
from schemas.errors import SheError, TransientError
from schemas.io.files import atomic_file, remove_leftovers
from schemas.io.parquet import DAMAGE, read_table, write_table
from schemas.words import count_words

BLOCK_ROWS = 256
_FEWEST_BATCH_BYTES = 200_000
_MOST_BATCH_BYTES = 4_000_000
_BATCHES_PER_WORKER = 12
_UNITS_IN_USE = "in-use.parquet"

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


class Runner(Protocol):
    @property
    def workers(self) -> int: ...

    def for_each(self, function: Callable[[Any], None], items: Sequence[Any], activity: str) -> None: ...


class StagingBatch(NamedTuple):
    units: list[Unit]
    stage: Path


def rows_path(stage: Path, shard: int) -> Path:
    return stage / f"{shard:016x}.arrow"


def discard(keys: Path) -> None:
    keys.unlink()
    keys.with_suffix(".arrow").unlink(missing_ok=True)


def staged_units(stage: Path) -> dict[Path, set[int]]:
    """The units in each finished shard, by its table of keys. A damaged shard is dropped, and so parsed again."""
    remove_leftovers(stage)
    shards = {}
    for keys in list(stage.glob("*.keys")):
        try:
            table = read_table(keys, "", ["unit", "row"])
            if table["row"].null_count < len(table):
                with pa.OSFile(str(keys.with_suffix(".arrow"))) as rows:
                    pa.ipc.open_file(rows)
            shards[keys] = set(table["unit"].unique().to_pylist())
        except (SheError, *DAMAGE):
            discard(keys)
    return shards


def batches_of(units: list[Unit], stage: Path, workers: int) -> list[StagingBatch]:
    """Runs of units of about equal size, with several for each worker."""
    even_share = sum(unit.size for unit in units) // (_BATCHES_PER_WORKER * workers)
    target = min(_MOST_BATCH_BYTES, max(_FEWEST_BATCH_BYTES, even_share))
    batches: list[StagingBatch] = []
    room = 0
    for unit in units:
        if room <= 0:
            batches.append(StagingBatch([], stage))
            room = target
        batches[-1].units.append(unit)
        room -= unit.size
    return batches


def _content_of(unit: Unit) -> tuple[bytes, list[bytes]]:
    """Its own, and that of its headers."""
    changed = TransientError(f"{unit.path} changed while it was being read. Run the command again.")
    try:
        content = Path(unit.location).read_bytes()
        headers = [Path(header).read_bytes() for header in unit.headers]
    except FileNotFoundError:
        raise changed from None
    if unit_key(content, unit.repo, unit.path, headers, unit.language) != unit.key:
        raise changed
    return content, headers


def _language_of(unit: Unit, content: bytes) -> Language | None:
    """None for a range of rows."""
    if unit.first_row:
        return None
    return find_language(unit.language) or language_of_file(unit.path, content)


def _guarded_reading(guard: Guard, record: Record, read: Callable[[], Reading]) -> Reading:
    try:
        with guard:
            return read()
    except Rejected as rejected:
        return Reading(found=1, outcomes=[rejection(rejected.reason, record.comment or "")])


def _readings(guard: Guard, unit: Unit) -> Iterator[tuple[Record, Reading]]:
    """One for a file, or one for each row of a range."""
    content, headers = _content_of(unit)
    language = _language_of(unit, content)
    if language:
        record = Record(language=language.name, repo=unit.repo, path=unit.path)
        yield record, _guarded_reading(guard, record, partial(read_source, content, language, headers))
        return
    for index, cells in enumerate(json.loads(content)):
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


def _write_shard(stage: Path, shard: int, keys: pa.Table, blocks: list[pa.RecordBatch]) -> None:
    path = rows_path(stage, shard)
    if blocks:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with atomic_file(path) as scratch, pa.ipc.new_file(str(scratch), blocks[0].schema, options=options) as writer:
            for block in blocks:
                writer.write_batch(block)
    write_table(path.with_suffix(".keys"), keys)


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

    def add_unit(self, unit: Unit, readings: Iterable[tuple[Record, Reading]]) -> None:
        place = {"shard": self._key, "unit": unit.key}
        ordinals = itertools.count()
        found = 0
        for record, reading in readings:
            found += reading.found
            in_test_file = _is_in_test_file(record)
            for outcome in reading:
                entry = self._entry_of(outcome, record, unit, in_test_file)
                self._entries.append(entry | place | {"ordinal": next(ordinals)})
        self._entries.append(place | {"ordinal": -1, "found": found})

    def write(self, stage: Path) -> None:
        self._close_block()
        _write_shard(stage, self._key, pa.Table.from_pylist(self._entries, KEYS), self._blocks)


def _stage(guard: Guard, batch: StagingBatch) -> None:
    # Parsing makes no cycles, and the collector's passes over the growing lists would cost a sixth of its time.
    gc.disable()
    gc.collect(0)
    shard = _Shard(key_of(*(str(unit.key) for unit in batch.units)))
    for unit in batch.units:
        shard.add_unit(unit, _readings(guard, unit))
    shard.write(batch.stage)


def stage_batch(batch: StagingBatch) -> None:
    guarded(_stage, batch)


def keep_only(stage: Path, shards: dict[Path, set[int]], units: set[int]) -> None:
    """Drops the shards that hold none of these units, and notes the units for `compact`."""
    for keys, held in shards.items():
        if held.isdisjoint(units):
            discard(keys)
    write_table(stage / _UNITS_IN_USE, pa.table({"unit": pa.array(units, pa.int64())}))


def _rewrite(keys_file: Path, units: set[int]) -> None:
    """Replaces a shard by one with only these of its units."""
    keys = read_table(keys_file, "")
    keys = keys.filter(pc.is_in(keys["unit"], pa.array(units, pa.int64())))
    old_rows = keys["row"].drop_null()
    blocks = []
    if len(old_rows):
        rows = pa.ipc.open_file(keys_file.with_suffix(".arrow").read_bytes()).read_all()
        blocks = rows.take(old_rows).combine_chunks().to_batches(BLOCK_ROWS)
    shard = key_of(keys_file.name, *map(str, sorted(units)))
    changes = {"shard": pa.repeat(shard, len(keys)), "row": pc.index_in(keys["row"], old_rows)}
    keys = pa.table({name: changes.get(name, keys[name]) for name in KEYS.names}, KEYS)
    _write_shard(keys_file.parent, shard, keys, blocks)


def compact(stage: Path) -> None:
    """Removes all that is cached of files and rows that the latest job did not read."""
    try:
        in_use = set(read_table(stage / _UNITS_IN_USE, "")["unit"].to_pylist())
    except SheError:
        in_use = set()
    for keys, held in staged_units(stage).items():
        if held <= in_use:
            continue
        if held & in_use:
            with suppress(*DAMAGE):  # Its units are then parsed again.
                _rewrite(keys, held & in_use)
        discard(keys)
    for rows in stage.glob("*.arrow"):
        if not rows.with_suffix(".keys").exists():
            rows.unlink()
