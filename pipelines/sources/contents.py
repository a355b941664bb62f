"""Recognises what each source holds: files of code, tables, or a published layout."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pipelines.languages.catalogue import language_named, language_of_file, languages_of_file
from pipelines.rejection import Reason
from pipelines.sources.corpora import published, tables
from pipelines.sources.corpora.cuts import Cut, cuts_of
from pipelines.sources.corpora.data_files import DataFile
from pipelines.sources.corpora.split_names import Place, split_in
from pipelines.sources.folders import Found, is_lfs_pointer, locate_files, walk
from pipelines.sources.locations import Location
from pipelines.store import StoredPath, StoreError
from schemas.dataset import SourceRecord
from schemas.errors import SheError
from schemas.settings import DataSettings

# python_train_0.jsonl.gz
_CODESEARCHNET_FILE = re.compile(r"(\w+_)?(train|valid|test)(_\d+)?\.jsonl(\.gz)?")


class Table(NamedTuple):
    """A table, or the parallel files of a published layout. It tells any worker how to read the rows."""

    # Rejections cite it by this name.
    name: str
    # The file of code comes first. Their paths begin with the name of the source's folder.
    files: list[DataFile]
    repo: str
    place: Place
    cuts: list[Cut]


class Contents(NamedTuple):
    record: SourceRecord
    # Files of code, and whatever is skipped.
    files: list[Found]
    tables: list[Table]


def _size(files: Iterable[str | Path]) -> int:
    return sum(os.path.getsize(file) for file in files if os.path.isfile(file))


def _is_surely_corpus(file: Path) -> bool:
    """If such a file is damaged, that must fail the job. It must not vanish from it."""
    return bool(split_in(file.name)) or file.suffix.lower() in (".parquet", ".gz")


def _is_codesearchnet(file: DataFile, settings: DataSettings) -> bool:
    if not _CODESEARCHNET_FILE.fullmatch(file.name):
        return False
    try:
        return any(row and "docstring_tokens" in row for row in tables.table_rows(file, settings))
    except StoreError:
        raise
    except SheError:
        return False


def _holds_code(file: DataFile, settings: DataSettings) -> bool:
    """Whether a table that was found, not named, is part of the corpus."""
    path = Path(file.path)
    is_empty = True
    try:
        for row in tables.table_rows(file, settings):
            is_empty = False
            if row and tables.has_code(row, settings):
                return True
            # One of our own datasets lists what it left out.
            if row and path.parent.name == "rejected" and "reason" in row:
                return False
            if row and file.suffix == ".parquet":
                break
    except StoreError:
        raise
    except SheError:
        return _is_surely_corpus(path)
    return _is_surely_corpus(path) or (is_empty and file.suffix != ".json")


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
    table_files: list[DataFile]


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
    table_files = [] if layouts else [location.data_file(file) for file in data if tables.TABLE_FILE.search(file.name)]

    readable = [found.location for found in code if not found.reason]
    if readable:
        # A download has a few scripts beside its corpus, and a repository has a few fixtures beside its code.
        table_files = [file for file in table_files if _is_codesearchnet(file, settings)]
        corpus_size = sum(file.stamp.size for file in table_files) + _size(itertools.chain(*layouts.values()))
        if not (table_files or layouts) or corpus_size < _size(readable):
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


def _with_companions(file: Path) -> list[DataFile]:
    others = sorted(each for each in file.parent.iterdir() if each != file and each.is_file())
    return [DataFile.on_disk(each) for each in (file, *others) if published.PUBLISHED_FILE.search(each.name)]


def contents_of(location: Location, settings: DataSettings, copies: StoredPath) -> list[Contents]:
    """One for each layout. Tables that only this worker has fetched are put in `copies`, for the others."""
    shared: dict[DataFile, DataFile] = {}

    def share(file: DataFile) -> DataFile:
        if file not in shared:
            is_ours_alone = location.downloaded and not file.stored.is_remote
            path = f"{location.root.name}/{os.path.relpath(file.path, location.root)}"
            shared[file] = (file.copied_to(copies) if is_ours_alone else file)._replace(path=path)
        return shared[file]

    def table(*files: DataFile) -> Table:
        name = Path(files[0].path).relative_to(location.root).as_posix()
        place = Place(location.address, name, is_named_folder=not location.files)
        return Table(name, list(map(share, files)), location.repo, place, cuts_of(files[0]))

    def record(layout: str) -> SourceRecord:
        return {"source": location.source, "layout": layout, "revision": location.revision}

    code, layouts, table_files = _holdings(location, settings)
    if layouts:
        return [
            Contents(record(layout.name), [], [table(*_with_companions(file)) for file in files])
            for layout, files in layouts.items()
        ]
    if table_files:
        return [Contents(record("table"), _lfs_pointers(code), [table(file) for file in table_files])]
    if settings.language:
        code = list(_without_other_languages(code, settings.language))
    return [Contents(record("code"), code, [])]
