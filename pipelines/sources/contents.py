"""Recognises what each source holds: files of code, tables, or a published layout."""

import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pipelines.languages.catalogue import language_named, language_of_file, languages_of_file
from pipelines.record import Record
from pipelines.rejection import Reason
from pipelines.sources import hub
from pipelines.sources.corpora import published, tables
from pipelines.sources.corpora.split_names import Place, split_in, splits_at, splits_named
from pipelines.sources.folders import Found, is_lfs_pointer, locate_files, walk
from pipelines.sources.locations import Location, locate
from schemas.dataset import SourceRecord
from schemas.errors import SheError
from schemas.settings import DataSettings

log = logging.getLogger("she")

# python_train_0.jsonl.gz
_CODESEARCHNET_FILE = re.compile(r"(\w+_)?(train|valid|test)(_\d+)?\.jsonl(\.gz)?")


@dataclass
class Contents:
    record: SourceRecord
    files: list[Found] = field(default_factory=list)
    # Each table or parallel file, under the name by which rejections cite it.
    tables: dict[str, Iterable[Record]] = field(default_factory=dict)
    # NeuralCodeSum's Python files, which wait for their code.
    unjoined: list[Path] = field(default_factory=list)
    # Why its splits cannot be trusted, if they cannot.
    doubt: str = ""


class _Table(NamedTuple):
    """A table that waits for its split, which the names of the job's other tables help to tell."""

    contents: Contents
    location: Location
    file: Path

    @property
    def name(self) -> str:
        return self.file.relative_to(self.location.root).as_posix()

    def place(self) -> Place:
        return Place(self.location.address, self.name, is_named_folder=not self.location.files)

    def records(self, split: str, settings: DataSettings) -> Iterator[Record]:
        origin = f"{self.location.root.name}/{self.name}"
        columns = tables.columns_of(self.file, settings)
        rows = tables.table_rows(self.file, settings)
        if not columns and any(row is None for row in tables.table_rows(self.file, settings)):
            raise SheError(f"No row of {origin} can be read. Give each one a line, with the same columns.")
        yield from tables.records_of(rows, origin, self.location.repo, split, settings, columns)


def _size(files: Iterable[str | Path]) -> int:
    return sum(os.path.getsize(file) for file in files if os.path.isfile(file))


def _is_surely_corpus(file: Path) -> bool:
    """If such a file is damaged, that must fail the job. It must not vanish from it."""
    return bool(split_in(file.name)) or file.suffix.lower() in (".parquet", ".gz")


def _is_codesearchnet(file: Path, settings: DataSettings) -> bool:
    if not _CODESEARCHNET_FILE.fullmatch(file.name):
        return False
    try:
        return any(row and "docstring_tokens" in row for row in tables.table_rows(file, settings))
    except SheError:
        return False


def _holds_code(file: Path, settings: DataSettings) -> bool:
    """Whether a table that was found, not named, is part of the corpus."""
    is_empty = True
    try:
        for row in tables.table_rows(file, settings):
            is_empty = False
            if row and tables.has_code(row, settings):
                return True
            # One of our own datasets lists what it left out.
            if row and file.parent.name == "rejected" and "reason" in row:
                return False
            if row and file.suffix.lower() == ".parquet":
                break
    except SheError:
        return _is_surely_corpus(file)
    return _is_surely_corpus(file) or (is_empty and file.suffix.lower() != ".json")


def _is_data(name: str) -> bool:
    return bool(published.PUBLISHED_FILE.search(name) or tables.TABLE_FILE.search(name))


def _found_at(location: Location, settings: DataSettings) -> Iterator[Found]:
    """Files of code and of data, and whatever is skipped."""
    root = location.root
    repo = location.repo
    if location.files:
        found = locate_files(root, location.files, repo, settings.exclude, downloaded=location.downloaded)
    else:
        found = walk(root, repo, settings.exclude, downloaded=location.downloaded)
    for each in found:
        if each.reason:
            yield each
        elif language_of_file(each.path) or _is_data(os.path.basename(each.location)):
            yield each._replace(reason=Reason.LFS_POINTER) if is_lfs_pointer(each.location) else each


def _require_fetched(pointers: list[Found]) -> None:
    for file in (Path(pointer.location) for pointer in pointers):
        if _is_surely_corpus(file) or published.PUBLISHED_FILE.search(file.name):
            raise SheError(f"{file.name} is only a Git LFS pointer. Run `git lfs pull` in a clone, and name that.")


class _Holdings(NamedTuple):
    # With whatever is skipped.
    code: list[Found]
    layouts: dict[published.Layout, list[Path]]
    table_files: list[Path]


def _holdings(location: Location, settings: DataSettings) -> _Holdings:
    """What is to be read at a location. It is a corpus if it has layouts or tables, and otherwise code."""
    code: list[Found] = []
    data: list[Path] = []
    for found in _found_at(location, settings):
        if found.reason or language_of_file(found.path):
            code.append(found)
        else:
            data.append(Path(found.location))
    data.sort()
    layouts = published.recognise([file for file in data if published.PUBLISHED_FILE.search(file.name)])
    table_files = [] if layouts else [file for file in data if tables.TABLE_FILE.search(file.name)]

    readable = [found.location for found in code if not found.reason]
    if readable:
        # A download has a few scripts beside its corpus, and a repository has a few fixtures beside its code.
        table_files = [file for file in table_files if _is_codesearchnet(file, settings)]
        corpus_files = [*table_files, *itertools.chain(*layouts.values())]
        if not corpus_files or _size(corpus_files) < _size(readable):
            return _Holdings(code, {}, [])
    elif not location.is_named_file:
        table_files = [file for file in table_files if _holds_code(file, settings)]
    _require_fetched(_lfs_pointers(code))
    return _Holdings(code, layouts, table_files)


def _lfs_pointers(files: list[Found]) -> list[Found]:
    return [found for found in files if found.reason == Reason.LFS_POINTER]


def _without_other_languages(files: list[Found], wanted: str) -> Iterator[Found]:
    name = language_named(wanted).name
    for found in files:
        candidates = [language.name for language in languages_of_file(found.path)]
        if not candidates or candidates == [name]:
            yield found
        elif name in candidates:
            yield found._replace(language=name)


def _recognise(location: Location, settings: DataSettings, waiting: list[_Table]) -> Iterator[Contents]:
    """Its tables are added to `waiting`."""

    def record(layout: str) -> SourceRecord:
        return {"source": location.source, "layout": layout, "revision": location.revision}

    code, layouts, table_files = _holdings(location, settings)
    for layout, files in layouts.items():
        if layout.read:
            by_name = {file.relative_to(location.root).as_posix(): layout.read(file) for file in files}
            yield Contents(record(layout.name), tables=dict(by_name))
        else:
            yield Contents(record(layout.name), unjoined=files)
    if table_files:
        contents = Contents(record("table"), files=_lfs_pointers(code))
        waiting.extend(_Table(contents, location, file) for file in table_files)
        yield contents
    if not (layouts or table_files):
        if settings.language:
            code = list(_without_other_languages(code, settings.language))
        yield Contents(record("code"), files=code)


def _open_tables(waiting: list[_Table], settings: DataSettings) -> None:
    splits = splits_at([table.place() for table in waiting])
    for table, split in zip(waiting, splits, strict=True):
        table.contents.tables[table.name] = table.records(split, settings)
    pairs = zip(waiting, splits, strict=True)
    guessed = {split: table for table, split in pairs if split != split_in(table.name)}
    for split, table in guessed.items():
        log.info("Reading tables named like %s/%s as the %s split.", table.location.root.name, table.name, split)


def _require_something(source: str, held: list[Contents], settings: DataSettings) -> None:
    files = [found for each in held for found in each.files]
    if any(each.record["layout"] != "code" for each in held) or any(not found.reason for found in files):
        return
    wanted = f"{settings.language} code" if settings.language else "code in a language that SHE reads"
    if not files:
        raise SheError(f"{source} holds no {wanted}, and no corpus. For a table, name its --code-column.")
    reasons = Counter(str(found.reason).replace("_", " ") for found in files)
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
    raise SheError(
        f"{source} holds no {wanted} but what is left out ({counts}), such as {files[0].path}. "
        "Name what you want read, or leave this source out."
    )


def _warn_of_code_in_splits(contents: list[Contents]) -> None:
    names = [each.record["source"] for each in contents if each.record["layout"] == "code"]
    if {"train", "test"} <= set(splits_named(names)):
        log.warning("Source files have no published splits, whatever their folders are called. They are split afresh.")


def _join(contents: list[Contents]) -> list[Contents]:
    """Gives NeuralCodeSum's Python rows their code from code-docstring-corpus, which is then read no further."""
    waiting = [each for each in contents if each.unjoined]
    if not waiting:
        return contents
    corpora = [each for each in contents if each.record["layout"] == published.DOCSTRING_CORPUS.name]
    if not corpora:
        raise SheError(
            "NeuralCodeSum's Python code has lost its punctuation and cannot be parsed. "
            "Add code-docstring-corpus, which holds the same code, as a second source."
        )
    corpus = itertools.chain(*(table for each in corpora for table in each.tables.values()))
    files = [file for each in waiting for file in each.unjoined]
    tally = {"rows": 0, "matched": 0}
    waiting[0].record["join"] = tally

    def counted() -> Iterator[Record]:
        for record in published.join_python_benchmark(files, corpus):
            tally["rows"] += 1
            if record.reason != Reason.NO_MATCHING_CODE:
                tally["matched"] += 1
            yield record

    waiting[0].tables = {"code.original": counted()}
    for each in corpora:
        each.tables = {}
    return contents


def contents_of(sources: Sequence[str], downloads: Path, settings: DataSettings) -> list[Contents]:
    """Fetches every source. One that is missing or empty fails the job, which never goes on with the rest."""
    contents: list[Contents] = []
    waiting: list[_Table] = []
    for source in sources:
        if dataset := hub.HUB_SOURCE.fullmatch(source):
            stream = hub.stream(dataset, settings)
            record: SourceRecord = {"source": source, "layout": "hub", "revision": stream.commit}
            contents.append(Contents(record, tables={source: stream.records}, doubt=stream.doubt))
            continue
        held = [each for location in locate(source, downloads) for each in _recognise(location, settings, waiting)]
        _require_something(source, held, settings)
        contents += held
    _open_tables(waiting, settings)
    _warn_of_code_in_splits(contents)
    return _join(contents)
