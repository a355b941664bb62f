"""In the caller: has the workers read the sources, and makes the decisions that need all of them in view."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipelines.dataset.database import Database
from pipelines.dataset.job import Job, Runner
from pipelines.dataset.reading import census
from pipelines.dataset.reading.census import Reading, TableReading
from pipelines.dataset.reading.inventory import Inventory
from pipelines.dataset.reading.listings import required_listings
from pipelines.dataset.reading.sources import named_sources, run_where_readable, survey_sources
from pipelines.dataset.reading.surveys import HUB_LAYOUT
from pipelines.dataset.reading.table_parts import DECODING, FINDING_COLUMNS, Part
from pipelines.sources.corpora import published
from pipelines.sources.corpora.split_names import split_in, splits_at
from pipelines.sources.corpora.tables import is_json
from schemas.dataset import SourceRecord
from schemas.errors import SheError
from schemas.io.files import digest

log = logging.getLogger("she")


@dataclass(frozen=True)
class Corpus:
    """What is known of it besides the relations `units` and `skipped`."""

    readings: list[Reading]
    records: list[SourceRecord]
    licences: list[tuple[str, str]]
    # Equal for two jobs that have read the same.
    digest: str
    # The listings and the copies of tables in the stage that it rests on.
    listings: set[str]
    copies: set[str]


def _plan_tables(readings: list[Reading]) -> None:
    """The names of all the job's tables help to tell the split of each."""
    tables = [(each, table) for each in readings if each.layout == "table" for table in each.holding.tables]
    guessed = {}
    for (reading, table), split in zip(tables, splits_at([table.place for _, table in tables]), strict=True):
        whole = Part(table.name, "table", reading.excluded, [table._replace(cuts=[])], split=split)
        reading.tables.append(TableReading([whole._replace(cut=cut) for cut in table.cuts] or [whole]))
        if split != split_in(table.name):
            guessed[split] = table.files[0].path
    for split, path in guessed.items():
        log.info("Reading tables named like %s as the %s split.", path, split)


def _plan_join(readings: list[Reading]) -> None:
    """Gives NeuralCodeSum's Python rows their code from code-docstring-corpus, which is then read no further."""
    waiting = [each for each in readings if each.layout == published.NEURALCODESUM_PYTHON.name]
    if not waiting:
        return
    corpora = [each for each in readings if each.layout == published.DOCSTRING_CORPUS.name]
    if not corpora:
        raise SheError(
            "NeuralCodeSum's Python code has lost its punctuation and cannot be parsed. "
            "Add code-docstring-corpus, which holds the same code, as a second source."
        )
    tables = [table for each in waiting for table in each.holding.tables]
    partners = tuple(table for each in corpora for table in each.holding.tables)
    first = waiting[0]
    first.tables.append(TableReading([Part("code.original", first.layout, first.excluded, tables, partners)]))
    for each in corpora:
        each.tables.clear()


def _plan_parts(readings: list[Reading]) -> None:
    for reading in readings:
        if reading.layout == HUB_LAYOUT:
            reading.tables.append(TableReading([Part.of_hub(reading.holding.record, reading.excluded)]))
        elif reading.layout in published.READERS:
            parts = (Part(table.name, reading.layout, reading.excluded, [table]) for table in reading.holding.tables)
            reading.tables.extend(TableReading([part]) for part in parts)
    _plan_tables(readings)
    census.warn_of_code_in_splits(readings)
    _plan_join(readings)


def _only_we_can_read(part: Part, job: Job) -> bool:
    return job.stage.is_remote and not all(file.stored.is_remote for file in part.files)


def _settle_columns(tables: list[TableReading], job: Job, runner: Runner) -> Iterator[str]:
    """Tells each part of a JSON table the columns of the whole. Yields the keys of the listings that this leaves."""
    tables = [table for table in tables if len(table.parts) > 1 and is_json(table.parts[0].files[0])]
    parts = [part for table in tables for part in table.parts]
    found = iter(run_where_readable(runner, FINDING_COLUMNS, parts, job, lambda part: _only_we_can_read(part, job)))
    for table in tables:
        columns = list(dict.fromkeys(column for _ in table.parts for column in next(found)))
        table.parts = [part._replace(columns=columns) for part in table.parts]
    return (part.key(job, "columns") for part in parts)


def _decode(tables: list[TableReading], job: Job, runner: Runner, inventory: Inventory) -> None:
    parts = [part for table in tables for part in table.parts]
    run_where_readable(runner, DECODING, parts, job, lambda part: _only_we_can_read(part, job))
    listings = required_listings(job, (part.key(job) for part in parts))
    for number, table in enumerate(tables):
        for part in table.parts:
            listing = next(listings)
            table.tallies[part.key(job)] = listing.notes
            inventory.add_rows(part.key(job), listing, number, part.excluded)


def read_corpus(names: Sequence[str], job: Job, runner: Runner, database: Database) -> Corpus:
    """Defines `units` and `skipped`. The content of each unit that is not staged waits in the job's folder."""
    sources = named_sources(names, excluded=False) + named_sources(job.settings.exclude_corpus, excluded=True)
    inventory = Inventory(database)
    survey_sources(sources, job, runner, inventory)

    readings = [Reading(holding, source.excluded) for source in sources for holding in source.holdings]
    wanted = [reading for reading in readings if not reading.excluded]
    _plan_parts(wanted)
    _plan_parts([reading for reading in readings if reading.excluded])
    tables = [table for reading in readings for table in reading.tables]
    column_listings = set(_settle_columns(tables, job, runner))
    _decode(tables, job, runner, inventory)
    inventory.finish()
    for reading in readings:
        census.require_rows(reading)
        census.name_absent_files(reading)
    census.require_one_kind_of_split(wanted)

    surveys = {key: survey for source in sources for key, survey in source.surveys.items()}.values()
    records = [reading.record() for reading in wanted]
    licences = [pair for survey in surveys for pair in survey.licences]
    failed = [source.name for source in sources if source.failure]
    return Corpus(
        readings,
        records,
        licences,
        digest([source.origins for source in sources], list(inventory.digests.values()), records, licences, failed),
        listings=column_listings.union(inventory.digests),
        copies=set().union(*(survey.copies() for survey in surveys)),
    )
