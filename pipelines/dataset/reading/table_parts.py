"""On a worker: decodes a part of a table, and cuts its rows into units."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from pipelines.dataset.job import Job, Step
from pipelines.dataset.reading.listings import ListingWriter, is_all_staged, read_listing
from pipelines.dataset.reading.surveys import HUB_LAYOUT, scratch_folder
from pipelines.dataset.work_items import table_units
from pipelines.languages.catalogue import find_language
from pipelines.record import Record
from pipelines.rejection import Reason
from pipelines.sources import hub
from pipelines.sources.contents import Table
from pipelines.sources.corpora import published, tables
from pipelines.sources.corpora.cuts import Cut
from pipelines.sources.corpora.data_files import DataFile
from schemas.dataset import SourceRecord
from schemas.errors import SheError
from schemas.io.files import digest
from schemas.settings import DataSettings


class Part(NamedTuple):
    """As much of a table as one worker reads."""

    # Rejections cite the rows by this name.
    name: str
    layout: str
    excluded: bool
    # Several only in a join, which takes its code from `partners`. None for a dataset on the Hub.
    tables: list[Table]
    partners: tuple[Table, ...] = ()
    commit: str = ""
    split: str = ""
    cut: Cut | None = None
    # Those of the whole table, where this part alone cannot tell them.
    columns: list[str] | None = None

    @classmethod
    def of_hub(cls, record: SourceRecord, excluded: bool) -> "Part":
        return cls(record["source"], HUB_LAYOUT, excluded, [], commit=record["revision"] or "")

    @property
    def files(self) -> list[DataFile]:
        return [file for table in (*self.tables, *self.partners) for file in table.files]

    def key(self, job: Job, purpose: str = "rows") -> str:
        files = [(file.path, file.stored.path, file.stored.url, file.stamp) for file in self.files]
        repositories = [table.repo for table in self.tables]
        rest = self._replace(tables=[], partners=())
        return digest(purpose, files, repositories, rest, asdict(job.reading_settings(self.excluded)), job.code)


class Tally:
    """The notes of a part's listing."""

    def __init__(self) -> None:
        self.rows = 0
        # Those that a join found code for.
        self.matched = 0
        # The published splits of the rows that may reach one, and "" if any has none.
        self.splits: list[str] = []
        # Whether any of those rows has no comment beside its code.
        self.has_bare_code = False

    def counting(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self.rows += 1
            self.matched += record.reason != Reason.NO_MATCHING_CODE
            # A footer, or a row in a language that we do not read, reaches no split.
            if not record.reason and record.code.strip() and find_language(record.language):
                self.has_bare_code |= record.comment is None
                if record.split not in self.splits:
                    self.splits.append(record.split)
            yield record


def _on_disk(table: Table, scratch: Path) -> Path:
    """A published layout's file of code, with its companions beside it."""
    if not table.files[0].is_copy:
        return Path(table.files[0].stored.path)
    folder = scratch / digest([file.stamp for file in table.files])
    for file in table.files:
        file.stored.download(folder / file.path)
    return folder / table.files[0].path


def _table_records(part: Part, settings: DataSettings) -> Iterator[Record]:
    (table,) = part.tables
    (file,) = table.files
    columns = tables.columns_of(file, settings, part.cut) if part.columns is None else part.columns
    if not columns and any(row is None for row in tables.table_rows(file, settings, part.cut)):
        raise SheError(f"No row of {file.path} can be read. Give each one a line, with the same columns.")
    rows = tables.table_rows(file, settings, part.cut)
    return tables.records_of(rows, file.path, table.repo, part.split, settings, columns)


def _hub_records(part: Part, settings: DataSettings) -> Iterator[Record]:
    dataset = hub.HUB_SOURCE.fullmatch(part.name)
    assert dataset is not None
    stream = hub.stream(dataset, part.commit, settings)
    if stream.doubt and not part.excluded:
        raise SheError(stream.doubt)
    return stream.records


def _records(part: Part, settings: DataSettings, scratch: Path) -> Iterator[Record]:
    if part.layout == HUB_LAYOUT:
        return _hub_records(part, settings)
    if part.layout == "table":
        return _table_records(part, settings)
    files = [_on_disk(table, scratch) for table in part.tables]
    if part.partners:
        corpora = (published.read_docstring_corpus(_on_disk(table, scratch)) for table in part.partners)
        return published.join_python_benchmark(files, itertools.chain.from_iterable(corpora))
    return published.READERS[part.layout](files[0])


def _can_be_known_by_metadata(part: Part) -> bool:
    return all(file.stamp.is_settled for file in part.files)


def decode_rows(part: Part, job: Job) -> None:
    """Leaves the part's listing in the stage."""
    earlier = read_listing(job, part.key(job)) if _can_be_known_by_metadata(part) else None
    if earlier and is_all_staged(job, earlier):
        return
    listing = ListingWriter(job)
    tally = Tally()
    with scratch_folder(job) as scratch:
        records = _records(part, job.reading_settings(part.excluded), scratch)
        for unit in table_units(part.name, tally.counting(records)):
            listing.add_unit(unit)
    for file in part.files:
        file.require_unchanged()
    listing.write(part.key(job), vars(tally))


def find_columns(part: Part, job: Job) -> list[str]:
    """In JSON, any row may bring a new one."""
    key = part.key(job, "columns")
    earlier = read_listing(job, key) if _can_be_known_by_metadata(part) else None
    if earlier:
        return list(earlier.notes)
    (file,) = part.files
    columns = tables.columns_of(file, job.reading_settings(part.excluded), part.cut)
    file.require_unchanged()
    ListingWriter(job).write(key, columns)
    return columns


FINDING_COLUMNS = Step("finding columns", {"FindColumns": find_columns})
DECODING = Step("reading tables", {"DecodeTables": decode_rows})
