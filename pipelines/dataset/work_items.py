"""Cuts a corpus into units, each a file or a range of rows, and known by a digest of its content."""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from pipelines.dataset.census import Census
from pipelines.dataset.unit import Unit, unit_key
from pipelines.parsing.duplicate_keys import key_of
from pipelines.parsing.headers import headers_of
from pipelines.record import Record
from pipelines.rejection import MAX_FILE_BYTES, Reason, Rejected
from pipelines.sources.contents import Contents
from pipelines.sources.folders import Found
from schemas.io.files import atomic_file

_CACHED_HEADERS = 1024
_MEAN_RANGE_ROWS = 512
_MAX_RANGE_BYTES = 1_000_000


@dataclass
class Corpus:
    units: list[Unit] = field(default_factory=list)
    skipped: list[Found] = field(default_factory=list)


def read_file(location: str) -> bytes:
    try:
        status = os.stat(location)
        if not stat.S_ISREG(status.st_mode):
            raise Rejected(Reason.UNREADABLE)
        if status.st_size > MAX_FILE_BYTES:
            raise Rejected(Reason.TOO_LARGE)
        with open(location, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        raise Rejected(Reason.UNREADABLE) from None


def _header_reader(files: Mapping[str, Found]) -> Callable[[str, str], bytes | None]:
    """Only a file of the same repository that is read anyway can lend its comments, and so no link or skipped file."""

    @lru_cache(maxsize=_CACHED_HEADERS)
    def read(repo: str, location: str) -> bytes | None:
        found = files.get(location)
        if found is None or found.reason or found.repo != repo:
            return None
        try:
            return read_file(location)
        except Rejected:
            return None

    return read


def _ranges(records: Iterable[Record]) -> Iterator[list[Record]]:
    """The content decides where a range ends, so that an inserted row changes one range, not all later ones."""
    rows: list[Record] = []
    size = 0
    for record in records:
        rows.append(record)
        size += len(record.code) + len(record.comment or "") + 100
        if key_of(record.code) % _MEAN_RANGE_ROWS == 1 or size > _MAX_RANGE_BYTES:
            yield rows
            rows = []
            size = 0
    if rows:
        yield rows


def _table_units(name: str, records: Iterable[Record], inbox: Path, staged: set[int]) -> Iterator[Unit]:
    first_row = 1
    for rows in _ranges(records):
        content = json.dumps(rows).encode()
        key = unit_key(content, "", name)
        location = inbox / f"{key:016x}.json"
        if key not in staged:
            with atomic_file(location) as scratch:
                scratch.write_bytes(content)
        yield Unit(key, str(location), "", name, len(content), first_row)
        first_row += len(rows)


def add_units(corpus: Corpus, contents: list[Contents], inbox: Path, staged: set[int], excluded: bool = False) -> None:
    """Rows that are not staged yet are copied to `inbox`, where workers can read them."""
    census = Census(excluded=excluded)
    units = [
        unit
        for each in contents
        for name, records in census.tables_of(each)
        for unit in _table_units(name, records, inbox, staged)
    ]
    census.require_one_kind_of_split()
    skipped = []
    files = {found.location: found for each in contents for found in each.files}
    read_header = _header_reader(files)
    # In the order of a hash, every shard is a random sample of the files.
    for found in sorted(files.values(), key=lambda found: key_of(found.repo, found.path)):
        try:
            if found.reason:
                raise Rejected(found.reason)
            content = read_file(found.location)
        except Rejected as rejected:
            skipped.append(found._replace(reason=rejected.reason))
        else:
            headers = headers_of(found.location, content, partial(read_header, found.repo))
            key = unit_key(content, found.repo, found.path, headers.values(), found.language)
            unit = Unit(key, found.location, found.repo, found.path, len(content))
            units.append(unit._replace(headers=tuple(headers), language=found.language))
    if excluded:
        corpus.units += [unit._replace(excluded=True) for unit in units]
    else:
        corpus.units += units
        corpus.skipped += skipped
