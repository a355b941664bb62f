"""Watches a job's sources as they are read, and refuses what would otherwise be a silent guess."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from pipelines.guard import Guard, guarded
from pipelines.languages.catalogue import find_language
from pipelines.parsing.rows import read_table_row
from pipelines.record import Record
from pipelines.rejection import Reason, Rejected
from pipelines.sources.contents import Contents
from pipelines.sources.corpora.split_names import split_in
from schemas.errors import SheError

log = logging.getLogger("she")

_SEARCH_ROWS = 64
_MOST_NAMED = 5
_ABSENT = {
    Reason.SUBMODULE: "Left out submodules that are not checked out: %s. Fetch them, or name their URLs as sources.",
    Reason.LFS_POINTER: "Left out Git LFS pointers: %s. Run `git lfs pull` in a clone, and name that.",
}


def _reasons_in(guard: Guard, records: list[Record]) -> set[str | None]:
    reasons: set[str | None] = set()
    for record in records:
        with suppress(Rejected), guard:
            reasons.update(outcome.reason for outcome in read_table_row(record))
    return reasons


class _CommentSearch:
    """Looks for comments in the code of a table without a summary column, until it finds the first usable one."""

    def __init__(self) -> None:
        self._waiting: list[Record] = []
        self._reasons: set[str | None] = set()

    def _search(self) -> None:
        if self._waiting:
            self._reasons |= guarded(_reasons_in, self._waiting)
            self._waiting = []

    def add(self, record: Record) -> None:
        if record.comment is None and None not in self._reasons:
            self._waiting.append(record)
        if len(self._waiting) == _SEARCH_ROWS:
            self._search()

    def found_only_bare_code(self) -> bool:
        self._search()
        # A method outside its class is no valid file in some languages.
        signs = {Reason.NO_COMMENT, Reason.SYNTAX_ERROR, Reason.NO_FUNCTION}
        return None not in self._reasons and not self._reasons.isdisjoint(signs)


class Census:
    """Of a corpus that is only `excluded`, the splits do not matter."""

    def __init__(self, *, excluded: bool) -> None:
        self._excluded = excluded
        # For each published split, and for "", the first place that has it.
        self._places: dict[str, str] = {}

    def tables_of(self, contents: Contents) -> Iterator[tuple[str, Iterator[Record]]]:
        """Each table with its rows, which must be read before the next one is asked for."""
        source = contents.record["source"]
        if contents.doubt and not self._excluded:
            raise SheError(contents.doubt)
        if any(not found.reason for found in contents.files):
            self._places.setdefault("", source)
        filled: set[str] = set()
        search = _CommentSearch()

        def watched(name: str, records: Iterable[Record]) -> Iterator[Record]:
            place = source if name == source else f"{source}/{name}"
            for record in records:
                filled.add(name)
                # A footer, or a row in a language that we do not read, reaches no split.
                if not record.reason and record.code.strip() and find_language(record.language):
                    self._places.setdefault(record.split, place)
                    search.add(record)
                yield record

        for name, records in contents.tables.items():
            yield name, watched(name, records)
        for name in (name for name in contents.tables if name not in filled):
            place = source if name == source else f"{name} in {source}"
            if not filled or split_in(PurePosixPath(name).name):
                raise SheError(f"{place} has no rows. Fill it, or leave it out.")
            log.warning("%s has no rows.", place)
        if search.found_only_bare_code():
            fix = "Call its summary column docstring." if self._excluded else "Name one with --summary-column."
            raise SheError(f"{source} has no summary column that SHE knows, and no comments in its code. {fix}")
        _name_absent_files(contents)

    def require_one_kind_of_split(self) -> None:
        """Our own held-out rows would join the published ones, and scores would no longer be the benchmark's."""
        published = self._places.get("test") or self._places.get("valid")
        if published and "" in self._places and not self._excluded:
            raise SheError(
                f"{published} has a published split, but {self._places['']} has code without one. "
                "Give all of it a split, preprocess the two apart, or name the published one with --exclude-corpus."
            )


def _name_absent_files(contents: Contents) -> None:
    for reason, message in _ABSENT.items():
        paths = [f"{found.repo}/{found.path}" for found in contents.files if found.reason == reason]
        named = ", ".join(map(repr, itertools.islice(paths, _MOST_NAMED)))
        if len(paths) > _MOST_NAMED:
            named += f" and {len(paths) - _MOST_NAMED:,} more"
        if paths:
            log.warning(message, named)
