"""Looks at what was read of a job's sources, and refuses what would otherwise be a silent guess."""

import logging
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from pipelines.dataset.database import Database
from pipelines.dataset.reading.surveys import Holding
from pipelines.dataset.reading.table_parts import Part
from pipelines.rejection import Reason
from pipelines.sources.corpora.split_names import split_in, splits_named
from schemas.dataset import SourceRecord
from schemas.errors import SheError

log = logging.getLogger("she")

_ABSENT = {
    Reason.SUBMODULE: "Left out submodules that are not checked out: %s. Fetch them, or name their URLs as sources.",
    Reason.LFS_POINTER: "Left out Git LFS pointers: %s. Run `git lfs pull` in a clone, and name that.",
}


@dataclass
class TableReading:
    parts: list[Part]
    # The fields of each part's `Tally`, by the key of its listing.
    tallies: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.parts[0].name

    def total(self, count: str) -> int:
        return sum(tally[count] for tally in self.tallies.values())


@dataclass
class Reading:
    """A holding, and how its tables are read."""

    holding: Holding
    excluded: bool
    tables: list[TableReading] = field(default_factory=list)

    @property
    def source(self) -> str:
        return self.holding.record["source"]

    @property
    def layout(self) -> str:
        return self.holding.record["layout"]

    def record(self) -> SourceRecord:
        record = self.holding.record.copy()
        for table in self.tables:
            if table.parts[0].partners:
                record["join"] = {"rows": table.total("rows"), "matched": table.total("matched")}
        return record


def warn_of_code_in_splits(readings: list[Reading]) -> None:
    names = [reading.source for reading in readings if reading.layout == "code"]
    if {"train", "test"} <= set(splits_named(names)):
        log.warning("Source files have no published splits, whatever their folders are called. They are split afresh.")


def require_rows(reading: Reading) -> None:
    empty = [table.name for table in reading.tables if not table.total("rows")]
    for name in empty:
        place = name if name == reading.source else f"{name} in {reading.source}"
        if len(empty) == len(reading.tables) or split_in(PurePosixPath(name).name):
            raise SheError(f"{place} has no rows. Fill it, or leave it out.")
        log.warning("%s has no rows.", place)


def name_absent_files(reading: Reading) -> None:
    for reason, message in _ABSENT.items():
        if examples := reading.holding.examples.get(reason):
            named = ", ".join(repr(f"{repo}/{path}") for repo, path in examples)
            others = reading.holding.skipped[reason] - len(examples)
            log.warning(message, f"{named} and {others:,} more" if others else named)


def require_one_kind_of_split(readings: list[Reading]) -> None:
    """Our own held-out rows would join the published ones, and scores would no longer be the benchmark's."""
    # For each published split, and for "", the first place that has it.
    places: dict[str, str] = {}
    for reading in readings:
        if reading.holding.has_code:
            places.setdefault("", reading.source)
        for table in reading.tables:
            place = table.name if table.name == reading.source else f"{reading.source}/{table.name}"
            for tally in table.tallies.values():
                places = dict.fromkeys(tally["splits"], place) | places
    published = places.get("test") or places.get("valid")
    if published and "" in places:
        raise SheError(
            f"{published} has a published split, but {places['']} has code without one. "
            "Give all of it a split, preprocess the two apart, or name the published one with --exclude-corpus."
        )


def require_comments(reading: Reading, database: Database) -> None:
    """A table without a summary column must have a usable comment in its code. This needs the parsed `keys`."""
    listings = [key for table in reading.tables for key, tally in table.tallies.items() if tally["has_bare_code"]]
    if not listings:
        return
    query = """select distinct reason from keys
               where ordinal >= 0 and unit in (select unit from listed where list_contains(?, listing))"""
    reasons = {reason for (reason,) in database.execute(query, [listings]).fetchall()}
    # A method outside its class is no valid file in some languages.
    if None not in reasons and not reasons.isdisjoint({Reason.NO_COMMENT, Reason.SYNTAX_ERROR}):
        fix = "Call its summary column docstring." if reading.excluded else "Name one with --summary-column."
        raise SheError(f"{reading.source} has no summary column that SHE knows, and no comments in its code. {fix}")
