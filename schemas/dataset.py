"""A dataset on a disk or at a URL: its columns, its manifest, and how to open it."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired

import pyarrow as pa
import pyarrow.parquet as pq
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from schemas.errors import SheError
from schemas.io.folders import folder_or_url
from schemas.io.parquet import DAMAGE, count_rows, read_table
from schemas.io.records import read_checked
from schemas.io.urls import opened

SPLITS = ("train", "valid", "test")
MANIFEST = "manifest.json"
_REQUESTS_AT_ONCE = 16

_WORDS = pa.list_(pa.string())
ROW = pa.schema(
    {
        "id": pa.string(),
        "language": pa.string(),
        "repo": pa.string(),
        "path": pa.string(),
        "line": pa.int64(),
        "name": pa.string(),
        "class_name": pa.string(),
        "code": pa.string(),
        "tokens": _WORDS,
        "api_calls": _WORDS,
        "comment": pa.string(),
        "summary": pa.string(),
        "reference": pa.string(),
        "node_count": pa.int32(),
        "node_values": _WORDS,
        "node_types": pa.list_(pa.int8()),
        "node_kinds": _WORDS,
        "parents": pa.list_(pa.int16()),
        "edge_src": pa.list_(pa.int16()),
        "edge_dst": pa.list_(pa.int16()),
        "edge_type": pa.list_(pa.int8()),
        "exact_key": pa.int64(),
        "near_key": pa.int64(),
        "duplicate": pa.bool_(),
        "holdout": pa.bool_(),
    }
)


class SourceRecord(TypedDict):
    source: str
    layout: str
    revision: str | None
    join: NotRequired[dict[str, int]]


class Counts(TypedDict):
    read: int
    kept: int
    rejected: dict[str, int]


class SplitRecord(TypedDict):
    rows: int
    languages: dict[str, int]
    repositories: int
    duplicates: int
    holdout: int
    cut: int
    nodes: int
    median_nodes: int
    edges: int
    shards: dict[str, int]


class Manifest(TypedDict):
    format_version: int
    # Of everything stored, and of only what a model may read. The first release wrote neither the second nor a version.
    digest: str
    rows_digest: NotRequired[str]
    key_version: NotRequired[int]
    series: str
    settings: dict[str, Any]
    sources: list[SourceRecord]
    # The SPDX expression of each repository that has rows here and states a licence.
    licences: NotRequired[dict[str, str]]
    split_by: str
    node_types: list[str]
    edge_types: list[str]
    counts: Counts
    splits: dict[str, SplitRecord]


def _manifest_at(url: str) -> Manifest:
    with opened(url) as stored, tempfile.NamedTemporaryFile() as copy:
        copy.write(stored.read())
        copy.flush()
        try:
            return read_checked(Path(copy.name), Manifest)
        except SheError as error:
            raise SheError(str(error).replace(copy.name, url)) from None


def _count_rows_at(url: str) -> int | None:
    try:
        with opened(url) as file:
            return int(pq.read_metadata(file).num_rows)
    except DAMAGE:
        return None


@dataclass(frozen=True)
class Dataset:
    # A folder, or as a string an fsspec URL.
    path: Path | str
    manifest: Manifest

    @classmethod
    def find(cls, location: Path | str) -> "Dataset | None":
        """None if there is no manifest, which is written last."""
        path = folder_or_url(location, "A dataset")
        if isinstance(path, Path):
            return cls(path, read_checked(path / MANIFEST, Manifest)) if (path / MANIFEST).is_file() else None
        try:
            return cls(path, _manifest_at(f"{path}/{MANIFEST}"))
        except FileNotFoundError:
            return None

    @classmethod
    def open(cls, path: Path | str) -> "Dataset":
        dataset = cls.find(path)
        if dataset is None:
            raise SheError(f"{path} is not a dataset. Make one with `she preprocess SOURCE --out DATASET`.")
        return dataset

    @property
    def is_remote(self) -> bool:
        return isinstance(self.path, str)

    def rows(self, split: str) -> int:
        return self.manifest["splits"][split]["rows"]

    def shard_addresses(self, split: str) -> dict[str, int]:
        """The path or the URL of each shard of a split, in order, with its number of rows."""
        return {f"{self.path}/{split}/{name}": rows for name, rows in self.manifest["splits"][split]["shards"].items()}

    def shards(self, split: str) -> dict[Path, int]:
        """The same for a dataset on a disk."""
        if self.is_remote:
            raise ValueError(f"{self.path} is not on a disk, so its shards have only addresses.")
        return {Path(address): rows for address, rows in self.shard_addresses(split).items()}

    def checked_shards(self, split: str) -> dict[str, int]:
        """Their addresses, once the end of each file has shown it to be whole."""
        shards = self.shard_addresses(split)
        if self.is_remote:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                counts = list(pool.map(_count_rows_at, shards))
        else:
            counts = [count_rows(Path(address)) for address in shards]
        for (address, rows), count in zip(shards.items(), counts, strict=True):
            if count != rows:
                raise SheError(f"{address} is missing or damaged. {self._fix}")
        return shards

    @property
    def _fix(self) -> str:
        return f"Delete {self.path} and preprocess it again."

    def read_shard(self, address: str, columns: Sequence[str] | None = None) -> pa.Table:
        if not self.is_remote:
            return read_table(Path(address), self._fix, columns)
        try:
            with opened(address) as file:
                return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)
        except DAMAGE as error:
            raise SheError(f"{address} is missing or damaged. {self._fix}") from error
