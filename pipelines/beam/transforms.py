"""Transforms for a Beam pipeline of your own."""

from collections.abc import Iterator
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from pipelines.dataset.staging import StagedShard, parse_guarded
from pipelines.dataset.unit import Unit
from pipelines.languages.catalogue import language_of_file
from pipelines.rejection import Reason
from schemas.dataset import ROW
from schemas.io.parquet import from_parquet

_BATCH_BYTES = 1_000_000


class SourceFile(NamedTuple):
    repo: str
    # Its suffix tells the language.
    path: str
    content: bytes


def _count(name: str, amount: int = 1) -> None:
    Metrics.counter("she", name).inc(amount)


def _table_of(shard: StagedShard, keys: pa.Table) -> pa.Table:
    rows = pa.ipc.open_file(shard.rows).read_all()
    undecided = pa.repeat(False, len(rows))
    added = {"line": keys.filter(keys["row"].is_valid())["line"], "duplicate": undecided, "holdout": undecided}
    return pa.table([added[name] if name in added else rows[name] for name in ROW.names], schema=ROW)


class _ParseFiles(beam.DoFn):  # type: ignore[misc]
    """It parses in a child process, where a file that hangs or crashes its parser costs only that file."""

    def process(self, files: list[SourceFile]) -> Iterator[pa.Table]:
        units = [Unit(file.repo, file.path, file.content) for file in files if language_of_file(file.path)]
        _count(Reason.OTHER_LANGUAGE.value, len(files) - len(units))
        shard = parse_guarded(units)
        keys = from_parquet(shard.keys)
        for reason in keys["reason"].drop_null().value_counts().to_pylist():
            _count(reason["values"], reason["counts"])
        if shard.rows:
            table = _table_of(shard, keys)
            _count("kept", len(table))
            yield table


def _size_of(file: SourceFile) -> int:
    return len(file.content) + len(file.path)


class ExtractGraphs(beam.PTransform):  # type: ignore[misc]
    """From `SourceFile`s to Arrow tables with a dataset's columns, and a row for each documented function.

    Copies and splits are decided over a whole corpus, so `duplicate` and `holdout` are false, and an `id` may repeat.
    Beam's counters in the namespace `she` have the number of rows, as `kept`, and of each reason for a rejection.
    """

    def expand(self, files: beam.PCollection) -> beam.PCollection:
        batching = beam.BatchElements(_BATCH_BYTES, _BATCH_BYTES, element_size_fn=_size_of)
        return files | "BatchFiles" >> batching | "ParseFiles" >> beam.ParDo(_ParseFiles())
