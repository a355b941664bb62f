"""Corpora in tables: JSON Lines, CSV and Parquet. CodeSearchNet and CodeXGLUE are such tables."""

import ast
import csv
import io
import itertools
import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.languages.catalogue import find_language, language_of_file
from pipelines.parsing.duplicate_keys import key_of
from pipelines.record import Record
from pipelines.rejection import Reason
from pipelines.sources.corpora.cuts import Cut, is_json_list, lines_in
from pipelines.sources.corpora.data_files import DataFile
from pipelines.sources.corpora.expansion import BoundedGzip
from pipelines.sources.corpora.split_names import split_of_cell
from schemas.errors import SheError
from schemas.settings import DataSettings

# pairs.jsonl.gz, pairs.tsv, part-0.parquet
TABLE_FILE = re.compile(r"\.(((nd)?jsonl?|[ct]sv)(\.gz)?|parquet)$", re.IGNORECASE)

_COLUMNS = {
    "code": ("code", "func_code_string", "original_string", "function", "content", "source_code"),
    "summary": ("docstring", "func_documentation_string", "comment", "summary", "nl", "doc", "description"),
    "reference": ("docstring_tokens", "func_documentation_tokens"),
    "language": ("language", "lang"),
    "repo": ("repo", "repository_name", "repo_name", "repository", "max_stars_repo_name"),
    "path": ("path", "func_path_in_repository", "file_path", "file", "max_stars_repo_path"),
    "name": ("func_name",),
    "class_name": ("class_name",),
    "split": ("partition", "split_name", "split"),
    "holdout": (),
    "licence": ("license", "licence", "licenses", "max_stars_repo_licenses"),
}
# Elsewhere these names may mean anything, so they count only in a table that has a mark of our own datasets.
_OWN_COLUMNS = {"name": ("name",), "reference": ("reference",), "holdout": ("holdout",)}
_OWN_MARKS = ({"reference", "class_name"}, {"reference", "holdout"}, {"near_key"}, {"node_values"})
_TITLE_LINES = 10
# The start of C:\code\a.py or /code/a.py
_DRIVE_OR_ROOT = re.compile(r"^([A-Za-z]:)?[/\\]+")
Row = Mapping[str, Any] | None


@contextmanager
def open_text(file: DataFile, errors: str = "strict", newline: str = "\n") -> Iterator[IO[str]]:
    with file.stored.open() as stored:
        content = BoundedGzip(file, stored) if file.suffix == ".gz" else stored
        yield io.TextIOWrapper(content, "utf-8-sig", errors, newline)


@lru_cache(maxsize=1000)
def _plain(column: object) -> str:
    """`File Path` gives `file_path`."""
    return re.sub(r"[\s-]+", "_", str(column).strip().lower())


def _json_line(line: str) -> Row:
    try:
        # Lines that were cut from a list keep its commas.
        row = json.loads(line.rstrip().removesuffix(","))
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def _json_rows(file: DataFile, cut: Cut | None) -> Iterator[Row]:
    if cut:
        yield from map(_json_line, filter(str.strip, lines_in(file, cut)))
        return
    with open_text(file, newline="") as lines:
        is_list = is_json_list(lines.read(100))
        lines.seek(0)
        if is_list:
            yield from (row if isinstance(row, dict) else None for row in json.load(lines))
        else:
            yield from map(_json_line, filter(str.strip, lines))


def _csv_row(header: list[str], cells: list[str]) -> Row:
    if any(cells[len(header) :]):
        return None
    return dict(itertools.zip_longest(header, cells[: len(header)]))


def _csv_rows(file: DataFile, code_columns: Iterable[str]) -> Iterator[Row]:
    """The header is the first line that names the code column under one of the usual separators."""
    csv.field_size_limit(2**31 - 1)
    with open_text(file, newline="") as lines:
        for line in itertools.islice(lines, _TITLE_LINES):
            headers = {separator: next(csv.reader([line], delimiter=separator), []) for separator in ",;\t|"}
            separator, header = max(headers.items(), key=lambda option: len(option[1]))
            if set(map(_plain, header)) & set(code_columns):
                break
        else:
            raise SheError(f"{file.name} has no header with a column of code. Name it with --code-column.")
        for cells in csv.reader(lines, delimiter=separator):
            if any(map(str.strip, cells)):
                yield _csv_row(header, cells)


def _parquet_rows(file: DataFile, cut: Cut | None) -> Iterator[Row]:
    # With a buffer, a large row group is read a little at a time.
    with file.stored.open(1 << 16) as content, pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False) as table:
        for batch in table.iter_batches(1000, range(*cut) if cut else None, use_threads=False):
            yield from batch.to_pylist()


def _kind(file: DataFile) -> str:
    return file.name.lower().removesuffix(".gz").rpartition(".")[2]


def is_json(file: DataFile) -> bool:
    return "json" in _kind(file)


def table_rows(file: DataFile, settings: DataSettings, cut: Cut | None = None) -> Iterator[Row]:
    """Each row, or None for one that is malformed."""
    try:
        if is_json(file):
            yield from _json_rows(file, cut)
        elif _kind(file) == "parquet":
            yield from _parquet_rows(file, cut)
        else:
            yield from _csv_rows(file, _candidates("code", settings))
    except UnicodeError as error:
        raise SheError(f"{file.name} is not UTF-8 ({error}). Save it as UTF-8.") from error
    except (OSError, EOFError, ValueError, RecursionError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise SheError(f"Cannot read the table {file.name}: {error}") from error


def columns_of(file: DataFile, settings: DataSettings, cut: Cut | None = None) -> list[str]:
    """Every column that any row has. Only in JSON can rows differ."""
    rows = filter(None, table_rows(file, settings, cut))
    telling = rows if is_json(file) else itertools.islice(rows, 1)
    return list(dict.fromkeys(itertools.chain.from_iterable(telling)))


def has_code(columns: Iterable[str], settings: DataSettings) -> bool:
    return not set(map(_plain, columns)).isdisjoint(_candidates("code", settings))


def _candidates(role: str, settings: DataSettings, *, is_own: bool = False) -> tuple[str, ...]:
    if named := getattr(settings, f"{role}_column", ""):
        return (_plain(named),)
    if role == "reference" and settings.summary_column:
        return ()
    return _COLUMNS[role] + _OWN_COLUMNS.get(role, ()) if is_own else _COLUMNS[role]


def column_names(columns: Collection[str], origin: str, settings: DataSettings) -> dict[str, str]:
    """The column that plays each role, for the roles that have one."""
    present = set(map(_plain, columns))
    is_own = any(mark <= present for mark in _OWN_MARKS)
    names = {}
    for role in _COLUMNS:
        candidates = _candidates(role, settings, is_own=is_own)
        if column := next((name for name in candidates if name in present), None):
            names[role] = column
        elif role == "code" or getattr(settings, f"{role}_column", False):
            others = ", ".join(map(str, columns))
            raise SheError(f"{origin} has no column {candidates[0]}, only {others}. Name one with --{role}-column.")
    return names


def _text(cell: object) -> str:
    if cell is None:
        return ""
    text = " ".join(map(str, cell)) if isinstance(cell, list) else str(cell)
    # JSON can spell half of a surrogate pair, which is no character.
    return text if text.isascii() else text.encode(errors="replace").decode()


def _tokens(cell: str) -> str:
    """Some copies of CodeXGLUE hold the list of tokens as its Python spelling."""
    try:
        return _text(ast.literal_eval(cell)) if cell.startswith(("['", '["')) and cell.endswith("]") else cell
    except (SyntaxError, ValueError):
        return cell


def _language(cells: dict[str, str], default: str) -> str:
    path = cells["path"].strip()
    named = cells["language"].strip()
    by_path = language_of_file(path)
    if by_path is None:
        return named or default
    # TSX is TypeScript with a grammar of its own, and only the suffix tells.
    if path.lower().endswith(".tsx") and (not named or find_language(named) is find_language(by_path.name)):
        return "tsx"
    return named or by_path.name


def _split(cell: str, default: str, origin: str) -> str:
    name = cell.strip().lower()
    split = split_of_cell(name) if name else default
    if name and not split:
        raise SheError(f"{origin} names the split {name!r}. Splits must be train, valid or test.")
    return split


def records_of(
    rows: Iterable[Row], origin: str, repo: str, split: str, settings: DataSettings, columns: Collection[str] = ()
) -> Iterator[Record]:
    """`origin` is the table's path within its source, which may name the language.

    Where `columns` cannot be known beforehand, each counts from the first row that has it.
    """
    known = dict.fromkeys(columns)
    names: dict[str, str] = {}
    named_language = next(filter(None, map(find_language, reversed(origin.split("/")[:-1]))), None)
    default_language = settings.language or (named_language.name if named_language else "")
    for row in rows:
        if row is None:
            yield Record(repo=repo, reason=Reason.BAD_ROW)
            continue
        if not (names and row.keys() <= known.keys()):
            known |= dict.fromkeys(row)
            names = column_names(known, origin, settings)
        present = {_plain(column): cell for column, cell in row.items()}
        cells = dict.fromkeys(_COLUMNS, "") | {role: _text(present.get(column)) for role, column in names.items()}
        language = _language(cells, default_language)
        if not language and "language" not in names and "path" not in names:
            raise SheError(f"{origin} doesn't say which language its code is in. Add --language.")
        is_file = names.keys().isdisjoint({"summary", "reference"})
        path = _DRIVE_OR_ROOT.sub("", cells["path"].strip())
        if is_file and not path:
            # By its content, since its number changes whenever a row is put before it.
            path = f"{origin.rpartition('/')[2]}#{key_of(cells['code']):016x}"
        yield Record(
            code=cells["code"],
            comment=None if is_file else cells["summary"] or cells["reference"],
            reference=_tokens(cells["reference"]),
            language=language,
            repo=cells["repo"].strip() or repo,
            path=path,
            name=cells["name"].strip(),
            split=_split(cells["split"], split, origin),
            class_name=cells["class_name"].strip(),
            licence=cells["licence"].strip(),
            holdout=cells["holdout"].strip().lower() in ("true", "1"),
        )
