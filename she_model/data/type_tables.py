"""Shards and weights know node and edge types by number, so the tables that name those numbers must be ours."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from schemas.errors import SheError
from schemas.graph import EDGE_TYPES, NODE_TYPES

# What a record without tables was made with. These must not follow a change in `schemas/graph.py`.
_FIRST_TABLES = {
    "node_types": [
        "function",
        "parameter",
        "block",
        "statement",
        "call",
        "expression",
        "type",
        "annotation",
        "name",
        "identifier",
        "type_name",
        "string",
        "constant",
        "keyword",
        "operator",
    ],
    "edge_types": ["default", "NextNode", "SameToken"],
}


class OtherTypeTables(SheError):
    """A dataset or a model is whole, but was made with other node or edge types."""


def current_tables() -> dict[str, list[str]]:
    """The names of the types in the order of their numbers, under the keys that records store them by."""
    return {"node_types": NODE_TYPES, "edge_types": EDGE_TYPES}


def require_current_tables(record: Mapping[str, Any], folder: Path, fix: str) -> None:
    """`record` is a dataset's manifest or a model's config, and `fix` tells the user what to do if it differs."""
    for key, current in current_tables().items():
        stored = record.get(key, _FIRST_TABLES[key])
        if stored != current:
            raise OtherTypeTables(f"{folder} has the {key} {stored}, but this version of SHE has {current}. {fix}")
