"""Step 1: parse batches of units into staged shards, which outlive the job as its cache.

A staged shard is `NAME.arrow`, the rows, and `NAME.keys`, a small Parquet table that is written last.
"""

import gc
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pipelines.guard import Guard, guarded
from pipelines.keys import key_of
from pipelines.languages.catalogue import language_of_file
from pipelines.rejection import Rejected
from pipelines.rows import Outcome, Record, read_record, read_source, to_arrow
from pipelines.units import Unit, unit_key
from schemas.errors import SheError, TransientError
from schemas.files import atomic_file, remove_leftovers
from schemas.parquet import DAMAGE, read_table, write_table

BLOCK_ROWS = 256
_BATCH_BYTES = (200_000, 4_000_000)
_BATCHES_PER_WORKER = 12

# Each unit has one entry with the ordinal -1, so that a file without functions is known to be done.
KEYS = pa.schema(
    {
        "shard": pa.int64(),
        "unit": pa.int64(),
        "ordinal": pa.int32(),
        "repo": pa.string(),
        "path": pa.string(),
        "line": pa.int64(),
        "name": pa.string(),
        "reason": pa.string(),
        "row": pa.int32(),
        "id": pa.string(),
        "language": pa.string(),
        "published": pa.string(),
        "exact_key": pa.int64(),
        "near_key": pa.int64(),
        "repo_key": pa.int64(),
        "file_key": pa.int64(),
    }
)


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
    smallest, largest = _BATCH_BYTES
    target = min(largest, max(smallest, sum(unit.size for unit in units) // (_BATCHES_PER_WORKER * workers)))
    batches: list[StagingBatch] = []
    room = 0
    for unit in units:
        if room <= 0:
            batches.append(StagingBatch([], stage))
            room = target
        batches[-1].units.append(unit)
        room -= unit.size
    return batches


def _outcomes(guard: Guard, unit: Unit) -> Iterator[tuple[Record, Outcome]]:
    changed = TransientError(f"{unit.path} changed while it was being read. Run the command again.")
    try:
        content = Path(unit.location).read_bytes()
    except FileNotFoundError:
        raise changed from None
    if unit_key(content, unit.repo, unit.path) != unit.key:
        raise changed
    language = None if unit.first_row else language_of_file(unit.path)
    records = [Record(repo=unit.repo, path=unit.path)] if language else map(Record._make, json.loads(content))
    for index, record in enumerate(records):
        try:
            with guard:
                outcomes = list(read_source(content, language) if language else read_record(record))
        except Rejected as rejected:
            outcomes = [Outcome(0, reason=rejected.reason)]
        for outcome in outcomes:
            outcome.line = outcome.line if language else index
            yield record, outcome


def _stage(guard: Guard, batch: StagingBatch) -> None:
    # Parsing makes no cycles, and the collector's passes over the growing lists would cost a sixth of its time.
    gc.disable()
    gc.collect(0)
    shard = key_of(*(str(unit.key) for unit in batch.units))
    keys: list[dict[str, Any]] = []
    pending: list[dict[str, Any]] = []
    blocks: list[pa.RecordBatch] = []
    for unit in batch.units:
        keys.append({"shard": shard, "unit": unit.key, "ordinal": -1})
        for ordinal, (record, outcome) in enumerate(_outcomes(guard, unit)):
            entry = {"shard": shard, "unit": unit.key, "ordinal": ordinal, "repo": record.repo, "line": outcome.line}
            entry |= {"path": unit.path, "name": outcome.name, "reason": outcome.reason}
            keys.append(entry)
            if row := outcome.columns:
                entry |= {name: row[name] for name in ("id", "language", "exact_key", "near_key")}
                entry |= {
                    "row": len(blocks) * BLOCK_ROWS + len(pending),
                    "published": record.split,
                    "repo_key": key_of(record.repo),
                    # A row from no known file is a file of its own.
                    "file_key": key_of(record.repo, record.path) if record.path else row["near_key"],
                }
                pending.append(row | {"repo": record.repo, "path": record.path or unit.path})
                if len(pending) == BLOCK_ROWS:
                    blocks.append(to_arrow(pending))
                    pending = []
    blocks += [to_arrow(pending)] if pending else []
    path = rows_path(batch.stage, shard)
    if blocks:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with atomic_file(path) as scratch, pa.ipc.new_file(str(scratch), blocks[0].schema, options=options) as writer:
            for block in blocks:
                writer.write_batch(block)
    write_table(path.with_suffix(".keys"), pa.Table.from_pylist(keys, KEYS))


def stage_batch(batch: StagingBatch) -> None:
    guarded(_stage, batch)
