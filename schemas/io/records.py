"""Stored records that are checked against their `TypedDict` as they are read."""

from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from schemas.errors import SheError
from schemas.io.files import read_record

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

Record = TypeVar("Record")


@cache
def _adapter(shape: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def first_problem(error: "ValidationError") -> str:
    """Such as `splits.train.rows is missing`. It never quotes the value, which may be private."""
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "missing":
        return f"{key} is missing"
    return f"{key} {problem['msg'].removeprefix('Input ')}"


def read_checked(path: Path, shape: type[Record]) -> Record:
    """The record just as it is stored, with any keys that `shape` does not know."""
    # Parser processes import the shapes but read no record, and should start quickly.
    from pydantic import ValidationError

    record = read_record(path)
    try:
        _adapter(cast(Hashable, shape)).validate_python(record, strict=True)
    except ValidationError as error:
        fix = "Restore it from a copy, or remove its folder and make that again."
        raise SheError(f"{path} is damaged: {first_problem(error)}. {fix}") from error
    return cast(Record, record)
