"""Cuts a corpus into units, each a file or a range of rows, and known by a digest of its content."""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial

from pipelines.dataset.unit import Unit
from pipelines.parsing.duplicate_keys import key_of
from pipelines.parsing.headers import headers_of
from pipelines.record import Record
from pipelines.rejection import MAX_FILE_BYTES, Reason, Rejected
from pipelines.sources.folders import Found

_CACHED_HEADERS = 1024
_MEAN_RANGE_ROWS = 512
_MAX_RANGE_BYTES = 1_000_000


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


def file_reader(files: Mapping[str, Found]) -> Callable[[Found], Unit]:
    """Reads one of these files with its headers, or raises `Rejected`.

    Only a file of the same repository that is read anyway can lend its comments, and so no link or skipped file.
    """

    @lru_cache(maxsize=_CACHED_HEADERS)
    def read_header(repo: str, location: str) -> bytes | None:
        found = files.get(location)
        if found is None or found.reason or found.repo != repo:
            return None
        try:
            return read_file(location)
        except Rejected:
            return None

    def read(found: Found) -> Unit:
        if found.reason:
            raise Rejected(found.reason)
        content = read_file(found.location)
        headers = headers_of(found.location, content, partial(read_header, found.repo))
        return Unit(found.repo, found.path, content, list(headers.values()), found.language)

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


def table_units(name: str, records: Iterable[Record]) -> Iterator[Unit]:
    for rows in _ranges(records):
        yield Unit("", name, json.dumps(rows).encode(), rows=len(rows))
