"""Recognises what each source holds: files of code, tables, or a published layout."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipelines.languages.catalogue import language_named, language_of_file
from pipelines.rejection import Reason
from pipelines.rows import Record
from pipelines.sources import hub, published, tables
from pipelines.sources.folders import Found, locate_files, walk
from pipelines.sources.locations import Location, locate
from schemas.dataset import SourceRecord
from schemas.errors import SheError
from schemas.settings import DataSettings

_CODESEARCHNET_FILE = re.compile(r"(\w+_)?(train|valid|test)(_\d+)?\.jsonl(\.gz)?")


@dataclass
class Contents:
    record: SourceRecord
    files: list[Found] = field(default_factory=list)
    # Each table or parallel file, under the name by which rejections cite it.
    tables: dict[str, Iterable[Record]] = field(default_factory=dict)
    # NeuralCodeSum's Python files, which wait for their code.
    unjoined: list[Path] = field(default_factory=list)


def _size(files: Iterable[str | Path]) -> int:
    return sum(os.path.getsize(file) for file in files if os.path.isfile(file))


def _table_records(file: Path, location: Location, settings: DataSettings) -> Iterator[Record]:
    below = file.relative_to(location.root).as_posix()
    rows = tables.table_rows(file, settings)
    return tables.records_of(rows, f"{location.root.name}/{below}", location.repo, tables.split_in(below), settings)


def _holds_code(file: Path, settings: DataSettings, column: str = "") -> bool:
    """Whether a table that was found, not named, is part of the corpus."""
    try:
        row = next(filter(None, itertools.islice(tables.table_rows(file, settings), 10)), {})
        return column in row if column else bool(tables.column_names(row, file.name, settings))
    except SheError:
        # A damaged part of a corpus must fail the job, not vanish from it.
        return not column and (bool(tables.split_in(file.name)) or file.suffix.lower() in (".parquet", ".gz"))


def _recognise(location: Location, settings: DataSettings) -> Iterator[Contents]:
    def record(layout: str) -> SourceRecord:
        return {"source": location.source, "layout": layout, "revision": location.revision}

    if location.files:
        found = list(locate_files(location.root, location.files, location.repo, settings.exclude))
    else:
        found = list(walk(location.root, location.repo, settings.exclude, downloaded=location.downloaded))
    code = [each for each in found if each.reason or language_of_file(each.path)]
    others = sorted(Path(each.location) for each in found if not (each.reason or language_of_file(each.path)))
    layouts = published.recognise([file for file in others if published.PUBLISHED_FILE.search(file.name)])
    table_files = [] if layouts else [file for file in others if tables.TABLE_FILE.search(file.name)]
    readable = [each.location for each in code if not each.reason]
    if readable:
        # A download has a few scripts beside its corpus, and a repository has a few fixtures beside its code.
        named_alike = [file for file in table_files if _CODESEARCHNET_FILE.fullmatch(file.name)]
        table_files = [file for file in named_alike if _holds_code(file, settings, "docstring_tokens")]
        corpus_files = [*table_files, *itertools.chain(*layouts.values())]
        if corpus_files and _size(corpus_files) < _size(readable):
            layouts, table_files = {}, []
    elif not location.is_named_file:
        table_files = [file for file in table_files if _holds_code(file, settings)]

    def name(file: Path) -> str:
        return file.relative_to(location.root).as_posix()

    for layout, files in layouts.items():
        if layout.read:
            yield Contents(record(layout.name), tables={name(file): layout.read(file) for file in files})
        else:
            yield Contents(record(layout.name), unjoined=files)
    if table_files:
        yield Contents(record("table"), tables={name(f): _table_records(f, location, settings) for f in table_files})
    if not (layouts or table_files):
        if settings.language:
            wanted = language_named(settings.language).name
            code = [each for each in code if (of := language_of_file(each.path)) is None or of.name == wanted]
        yield Contents(record("code"), files=code)


def _join(contents: list[Contents]) -> list[Contents]:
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
    tally = waiting[0].record["join"] = {"rows": 0, "matched": 0}

    def counted() -> Iterator[Record]:
        for record in published.join_python_benchmark(files, corpus):
            tally["rows"] += 1
            tally["matched"] += record.reason != Reason.NO_MATCHING_CODE
            yield record

    waiting[0].tables = {"code.original": counted()}
    for each in corpora:
        each.tables = {}
    return contents


def contents_of(sources: Sequence[str], downloads: Path, settings: DataSettings) -> list[Contents]:
    """Fetches every source. One that is missing or empty fails the job, which never goes on with the rest."""
    contents: list[Contents] = []
    for source in sources:
        if dataset := hub.HUB_SOURCE.fullmatch(source):
            commit, records = hub.stream(dataset, settings)
            contents.append(Contents({"source": source, "layout": "hub", "revision": commit}, tables={source: records}))
            continue
        held = [each for location in locate(source, downloads) for each in _recognise(location, settings)]
        if not any(each.files or each.tables or each.unjoined for each in held):
            wanted = f"{settings.language} code" if settings.language else "code in a language that SHE reads"
            raise SheError(f"{source} holds no {wanted}, and no corpus. For a table, name its --code-column.")
        contents += held
    return _join(contents)
