"""Reads what a dataset kept and what it rejected, a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypedDict

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from flows.reports.corpus.reasons import meaning_of
from pipelines.dataset.output.destination import REJECTIONS
from schemas.dataset import Counts, Dataset
from schemas.errors import SheError
from schemas.io.parquet import DAMAGE
from schemas.io.urls import opened

_EXAMPLES = 3
# Examples are chosen among the first so many of each reason. Files are stored in the order of a hash.
_CANDIDATES = 200
_REJECTED_COLUMNS = ["repo", "path", "line", "name", "reason", "comment", "duplicate_of"]

Entry = dict[str, Any]


class Rejection(TypedDict):
    reason: str
    count: int
    meaning: str
    examples: list[Entry]


def _batches(dataset: Dataset, address: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """A column that an earlier release did not store is null."""
    try:
        with (
            opened(address) if dataset.is_remote else nullcontext(address) as source,
            pq.ParquetFile(source, page_checksum_verification=True) as file,
        ):
            stored = [name for name in columns if name in file.schema_arrow.names]
            for batch in file.iter_batches(columns=stored, use_threads=False):
                absent = pa.nulls(len(batch), pa.string())
                yield pa.record_batch({name: batch[name] if name in stored else absent for name in columns})
    except PermissionError:
        raise
    except DAMAGE as error:
        raise SheError(f"{address} is missing or damaged. Delete {dataset.path} and preprocess it again.") from error


def kept_batches(dataset: Dataset, splits: Sequence[str], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Each has the column `split` too."""
    for split in splits:
        for shard in dataset.shard_addresses(split):
            for batch in _batches(dataset, shard, columns):
                yield batch.append_column("split", pa.repeat(split, len(batch)))


def rejected_batches(dataset: Dataset) -> Iterator[pa.RecordBatch]:
    if dataset.manifest["counts"]["rejected"]:
        yield from _batches(dataset, f"{dataset.path}/{REJECTIONS}", _REJECTED_COLUMNS)


def place_of(entry: Mapping[str, Any]) -> str:
    """Such as `flask/src/app.py:12`. A whole file has no line."""
    path = "/".join(part for part in (entry["repo"], entry["path"]) if part)
    return f"{path}:{entry['line']}" if entry.get("line") else path


def _from_different_files(candidates: list[Entry]) -> list[Entry]:
    """As far as there are different files."""
    first_of_file: dict[tuple[str, str], Entry] = {}
    for entry in candidates:
        first_of_file.setdefault((entry["repo"], entry["path"]), entry)
    firsts = list(first_of_file.values())[:_EXAMPLES]
    return [*firsts, *(entry for entry in candidates if entry not in firsts)][:_EXAMPLES]


def rejections(counts: Counts, dataset: Dataset | None) -> list[Rejection]:
    """Each reason that occurs, with examples if the dataset is at hand."""
    candidates: dict[str, list[Entry]] = {reason: [] for reason in counts["rejected"]}
    for batch in rejected_batches(dataset) if dataset else ():
        for reason, found in candidates.items():
            wanted = min(counts["rejected"][reason], _CANDIDATES) - len(found)
            if wanted:
                found += batch.filter(pc.equal(batch["reason"], reason))[:wanted].to_pylist()
    return [
        Rejection(
            reason=reason, count=count, meaning=meaning_of(reason), examples=_from_different_files(candidates[reason])
        )
        for reason, count in counts["rejected"].items()
    ]
