"""Writes that appear whole or not at all, and the JSON records that they store."""

import ast
import hashlib
import importlib.util
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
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
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        _flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a scratch folder that replaces `path` when the block ends without an error. One writer at a time."""
    scratch, replaced = path.with_name(f".{path.name}.partial"), path.with_name(f".{path.name}.replaced")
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
    """What killed writers left. The caller must know that no living one is at work on it."""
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


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_record(path: Path, record: object) -> None:
    write_text(path, json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_record(path: Path) -> Any:
    try:
        record = json.loads(path.read_bytes())
        version = record["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SheError(f"{path} is missing, damaged or not written by SHE ({error}).") from error
    if version != FORMAT_VERSION:
        raise SheError(f"{path} has format {version}, and this release reads format {FORMAT_VERSION}. Upgrade SHE.")
    return record


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def _is_filler(node: object, parent: ast.AST) -> bool:
    """A docstring, or an empty piece of an f-string, which only some versions of Python keep."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    return isinstance(parent, ast.JoinedStr) and isinstance(node, ast.Constant) and node.value == ""


def _outline(node: object) -> object:
    """A syntax tree as plain data. Unlike `ast.dump`, it omits empty fields, which each Python adds more of."""
    if not isinstance(node, ast.AST):
        return ascii(node)
    outline: dict[str, object] = {"node": type(node).__name__}
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            if children := [_outline(child) for child in value if not _is_filler(child, node)]:
                outline[name] = children
        elif value is not None:
            outline[name] = _outline(value)
    return outline


@cache
def _python_digest(source: str) -> str:
    return digest(_outline(ast.parse(source)))


def _source_files(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name.removesuffix(".py").replace("/", "."))
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module or package is named {name}.")
    if spec.submodule_search_locations is None:
        return [Path(spec.origin)]
    files = Path(spec.origin).parent.rglob("[!.]*")
    return sorted(file for file in files if file.suffix in (".py", ".jinja"))


def code_digest(*names: str, without: Iterable[str] = ()) -> str:
    """A digest of what our own code does, so that changed code never reuses a stale result.

    Each name is a package or a module, such as `she_model` or `flows.jobs.train`, or the same as a path. Comments,
    docstrings and formatting make no difference. Modules that the named ones import are not followed, and those in
    `without` are left out.
    """
    left_out = {file for name in without for file in _source_files(name)}
    files = [file for name in names for file in _source_files(name) if file not in left_out]
    digests = []
    for file in files:
        text = file.read_text(encoding="utf-8")
        digests.append(_python_digest(text) if file.suffix == ".py" else digest(text))
    return digest(digests)
