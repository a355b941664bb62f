"""Writes that appear whole or not at all, and the JSON records that they store."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from schemas.errors import SheError
from schemas.io.folders import keep_private

FORMAT_VERSION = 1
# A folder with this file is a workspace, and is never read as a source.
WORKSPACE_MARKER = ".she-workspace"


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_file(path: Path, *, only_writer: bool = False, flush: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends without an error.

    With `only_writer`, the caller holds a lock that keeps other writers of `path` away, so any other scratch file
    is a killed writer's and is removed. Without `flush`, the file need not survive a loss of power.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if only_writer:
        remove_leftovers(path.parent, path.name)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        if flush:
            _flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a scratch folder that replaces `path` when the block ends without an error. One writer at a time."""
    scratch = path.with_name(f".{path.name}.partial")
    replaced = path.with_name(f".{path.name}.replaced")
    for leftover in (scratch, replaced):
        shutil.rmtree(leftover, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        if private:
            keep_private(scratch, path)
        yield scratch
        for file in scratch.rglob("*"):
            _flush_to_disk(file)
        if path.exists():
            path.rename(replaced)
        scratch.rename(path)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_leftovers(folder: Path, name: str = "*") -> None:
    """Removes what killed writers left. The caller must know that no living one is at work on it."""
    for scratch in folder.glob(f".{name}.*partial"):
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


def remove_folder(path: Path) -> None:
    """Hide the folder first, so that a kill never leaves half of it under its own name."""
    hidden = path.with_name(f".{path.name}.removed")
    shutil.rmtree(hidden, ignore_errors=True)
    shutil.rmtree(path.rename(hidden))


def write_text(path: Path, text: str, *, only_writer: bool = False) -> None:
    with atomic_file(path, only_writer=only_writer) as scratch:
        scratch.write_text(text, encoding="utf-8")


def record_text(record: object) -> str:
    return json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def write_record(path: Path, record: object, *, only_writer: bool = False) -> None:
    write_text(path, record_text(record), only_writer=only_writer)


def read_record(path: Path) -> Any:
    """A JSON record of the format that this release reads. `records.read_checked` checks its keys too."""
    try:
        record = json.loads(path.read_bytes())
        version = record["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SheError(f"{path} is missing, damaged or not written by SHE ({error}).") from error
    if version != FORMAT_VERSION:
        raise SheError(f"{path} has format {version}, and this release reads format {FORMAT_VERSION}. Upgrade SHE.")
    return record


def digest(*parts: object) -> str:
    """Sixteen hexadecimal digits that stand for the parts, which must be JSON data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
