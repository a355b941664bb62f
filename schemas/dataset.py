"""A dataset on disk: its columns, its manifest, and how to open it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired

import pyarrow as pa
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from schemas.errors import SheError
from schemas.io.parquet import count_rows
from schemas.io.records import read_checked

SPLITS = ("train", "valid", "test")
MANIFEST = "manifest.json"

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


@dataclass(frozen=True)
class Dataset:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "Dataset":
        if not (path / MANIFEST).is_file():
            raise SheError(f"{path} is not a dataset. Make one with `she preprocess SOURCE --out DATASET`.")
        return cls(path.resolve(), read_checked(path / MANIFEST, Manifest))

    def rows(self, split: str) -> int:
        return self.manifest["splits"][split]["rows"]

    def shards(self, split: str) -> dict[Path, int]:
        """Each shard of a split, in order, with its number of rows."""
        return {self.path / split / name: rows for name, rows in self.manifest["splits"][split]["shards"].items()}

    def checked_shards(self, split: str) -> dict[Path, int]:
        """The same, once the end of each file has shown it to be whole."""
        shards = self.shards(split)
        for path, rows in shards.items():
            if count_rows(path) != rows:
                raise SheError(f"{path} is missing or damaged. Delete {self.path} and preprocess it again.")
        return shards
