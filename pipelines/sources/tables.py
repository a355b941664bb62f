"""Corpora in tables: JSON Lines, CSV and Parquet. CodeSearchNet and CodeXGLUE are such tables."""

import ast
import csv
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.languages.catalogue import find_language, language_of_file
from pipelines.rejection import Reason
from pipelines.rows import Record
from pipelines.sources.expansion import BoundedGzip
from schemas.errors import SheError
from schemas.settings import DataSettings

TABLE_FILE = re.compile(r"\.(((nd)?jsonl?|[ct]sv)(\.gz)?|parquet)$", re.IGNORECASE)

_COLUMNS = {
    "code": ("code", "func_code_string", "original_string", "function", "content", "source_code"),
    "summary": ("docstring", "func_documentation_string", "comment", "summary", "nl", "doc", "description"),
    "reference": ("docstring_tokens", "func_documentation_tokens"),
    "language": ("language", "lang"),
    "repo": ("repo", "repository_name", "repo_name", "repository"),
    "path": ("path", "func_path_in_repository", "file_path", "file"),
    "name": ("func_name",),
    "split": ("partition", "split_name", "split"),
}
_SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(("valid", "validation", "val", "dev"), "valid")
_SPLIT_IN_PATH = re.compile(rf"(?:^|[/._])({'|'.join(_SPLITS)})(?:[_-]\d+(?:-of-\d+[^/.]*)?)?(?=[/.]|$)")
_TITLE_LINES = 10
Row = Mapping[str, Any] | None


def split_in(path: str) -> str:
    """The published split that a file's path names, if any."""
    names = _SPLIT_IN_PATH.findall(path.lower())
    return _SPLITS[names[-1]] if names else ""


def open_text(path: Path, errors: str = "strict", newline: str = "\n") -> IO[str]:
    content = BoundedGzip(path) if path.suffix.lower() == ".gz" else path.open("rb")
    return io.TextIOWrapper(content, "utf-8-sig", errors, newline)


@lru_cache(maxsize=1000)
def _plain(column: object) -> str:
    return re.sub(r"[\s-]+", "_", str(column).strip().lower())


def _json_rows(path: Path) -> Iterator[Row]:
    with open_text(path, newline="") as lines:
        is_list = lines.read(100).lstrip().startswith("[")
        lines.seek(0)
        if is_list:
            yield from (row if isinstance(row, dict) else None for row in json.load(lines))
            return
        for line in filter(str.strip, lines):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            yield row if isinstance(row, dict) else None


def _csv_rows(path: Path, code_columns: Iterable[str]) -> Iterator[Row]:
    """The header is the first line that names the code column under one of the usual separators."""
    csv.field_size_limit(2**31 - 1)
    with open_text(path, newline="") as file:
        for line in itertools.islice(file, _TITLE_LINES):
            headers = {separator: next(csv.reader([line], delimiter=separator), []) for separator in ",;\t|"}
            separator, header = max(headers.items(), key=lambda option: len(option[1]))
            if set(map(_plain, header)) & set(code_columns):
                for cells in csv.reader(file, delimiter=separator):
                    if any(map(str.strip, cells)):
                        fits = not any(cells[len(header) :])
                        yield dict(itertools.zip_longest(header, cells[: len(header)])) if fits else None
                return
    raise SheError(f"{path.name} has no header with a column of code. Name it with --code-column.")


def _parquet_rows(path: Path) -> Iterator[Row]:
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(1000):
            yield from batch.to_pylist()


def table_rows(path: Path, settings: DataSettings) -> Iterator[Row]:
    """Each row, or None for one that is malformed."""
    kind = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    try:
        if kind == "parquet":
            yield from _parquet_rows(path)
        elif kind.endswith("sv"):
            yield from _csv_rows(path, _candidates("code", settings))
        else:
            yield from _json_rows(path)
    except UnicodeError as error:
        raise SheError(f"{path.name} is not UTF-8 ({error}). Save it as UTF-8.") from error
    except (OSError, EOFError, ValueError, RecursionError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise SheError(f"Cannot read the table {path.name}: {error}") from error


def _candidates(role: str, settings: DataSettings) -> tuple[str, ...]:
    named = getattr(settings, f"{role}_column", "")
    if role == "reference" and settings.summary_column:
        return ()
    return (_plain(named),) if named else _COLUMNS[role]


def column_names(row: Mapping[str, Any], origin: str, settings: DataSettings) -> dict[str, str]:
    present = {_plain(column): column for column in row}
    names = {}
    for role in _COLUMNS:
        if column := next((name for name in _candidates(role, settings) if name in present), None):
            names[role] = column
        elif role == "code" or getattr(settings, f"{role}_column", False):
            wanted, columns = _candidates(role, settings)[0], ", ".join(map(str, row))
            raise SheError(f"{origin} has no column {wanted}, only {columns}. Name one with --{role}-column.")
    return names


def _text(cell: object) -> str:
    text = "" if cell is None else " ".join(map(str, cell)) if isinstance(cell, list) else str(cell)
    # JSON can spell half of a surrogate pair, which is no character.
    return text if text.isascii() else text.encode(errors="replace").decode()


def _tokens(cell: str) -> str:
    """Some copies of CodeXGLUE hold the list of tokens as its Python spelling."""
    try:
        return _text(ast.literal_eval(cell)) if cell.startswith(("['", '["')) and cell.endswith("]") else cell
    except (SyntaxError, ValueError):
        return cell


def records_of(rows: Iterable[Row], origin: str, repo: str, split: str, settings: DataSettings) -> Iterator[Record]:
    """`origin` is the table's path within its source, which may name the language."""
    names: dict[str, str] = {}
    named_language = next(filter(None, map(find_language, reversed(origin.split("/")[:-1]))), None)
    default_language = settings.language or (named_language.name if named_language else "")
    for row in rows:
        if row is None:
            yield Record(repo=repo, reason=Reason.BAD_ROW)
            continue
        names = names or column_names(row, origin, settings)
        present = {_plain(column): cell for column, cell in row.items()}
        cells = dict.fromkeys(_COLUMNS, "") | {role: _text(present.get(column)) for role, column in names.items()}
        by_path = language_of_file(cells["path"].strip())
        language = cells["language"].strip() or (by_path.name if by_path else default_language)
        if not language and "language" not in names and "path" not in names:
            raise SheError(f"{origin} doesn't say which language its code is in. Add --language.")
        own_split = cells["split"].strip().lower()
        if own_split and own_split not in _SPLITS:
            raise SheError(f"{origin} names the split {own_split!r}. Splits must be train, valid or test.")
        yield Record(
            code=cells["code"],
            comment=cells["summary"] or cells["reference"] if names.keys() & {"summary", "reference"} else None,
            reference=_tokens(cells["reference"]),
            language=language,
            repo=cells["repo"].strip() or repo,
            path=re.sub(r"^([A-Za-z]:)?[/\\]+", "", cells["path"].strip()),
            name=cells["name"].strip(),
            split=_SPLITS.get(own_split, split),
        )
