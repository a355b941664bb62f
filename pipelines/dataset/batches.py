"""The step that parses: the caller deals the new units into batches, and the workers stage them."""

import itertools
import logging
from collections.abc import Iterator

import pyarrow as pa

from pipelines.dataset.database import Database
from pipelines.dataset.job import Job, Runner, Step
from pipelines.dataset.stage import Stage, store_shard
from pipelines.dataset.staging import StagedShard, parse_guarded
from pipelines.dataset.unit import Unit
from pipelines.store import StoredPath, concurrently
from schemas.errors import TransientError
from schemas.io.parquet import from_parquet, to_parquet

log = logging.getLogger("she")

_FEWEST_BATCH_BYTES = 200_000
_MOST_BATCH_BYTES = 4_000_000
_BATCHES_PER_WORKER = 12
_UNITS_AT_ONCE = 10_000
# Reading through a gap of this size is quicker than another request.
_LARGEST_GAP = 50_000

# A parcel's name, and a start and a stop in it.
Extent = tuple[str, int, int]


def _runs(extents: set[Extent]) -> Iterator[list[Extent]]:
    run: list[Extent] = []
    for parcel, start, stop in sorted(extents):
        if run and (parcel != run[-1][0] or start - run[-1][2] > _LARGEST_GAP):
            yield run
            run = []
        run.append((parcel, start, stop))
    yield run


def _contents_at(extents: set[Extent], folder: StoredPath) -> dict[Extent, bytes]:
    def read(run: list[Extent]) -> dict[Extent, bytes]:
        parcel, first, _ = run[0]
        last = run[-1][2]
        content = (folder / parcel).read(first, last) if first < last else b""
        return {(parcel, start, stop): content[start - first : stop - first] for _, start, stop in run}

    read_each = concurrently if folder.is_remote else map
    return {extent: content for contents in read_each(read, _runs(extents)) for extent, content in contents.items()}


def read_units(batch: str, job: Job) -> list[Unit]:
    """`batch` names a plan in the job's folder."""
    entries = from_parquet((job.folder / batch).read()).to_pylist()
    extents = [[(each["parcel"], each["start"], each["stop"]) for each in entry["extents"]] for entry in entries]
    contents = _contents_at(set(itertools.chain.from_iterable(extents)), job.folder)
    units = []
    for entry, (own, *included) in zip(entries, extents, strict=True):
        headers = [contents[extent] for extent in included]
        unit = Unit(entry["repo"], entry["path"], contents[own], headers, entry["language"], entry["rows"])
        if unit.key() != entry["unit"]:
            raise TransientError(f"{unit.path} was damaged on its way through {job.folder}. Run the command again.")
        units.append(unit)
    return units


def parse_units(units: list[Unit], _: Job) -> StagedShard:
    return parse_guarded(units)


def stage_rows(shard: StagedShard, job: Job) -> int:
    store_shard(job.stage, shard)
    return shard.key


PARSING = Step(
    "parsing", {"ReadUnits": read_units, "ParseUnits": parse_units, "StageRows": stage_rows}, is_guarded=True
)


def _plans(database: Database, target_bytes: int) -> Iterator[pa.Table]:
    """Runs of units in the corpus's order, so that a shard of the dataset draws on few staged ones."""
    query = "select unit, repo, path, language, rows, extents, size from new_units join listed using (arrival, unit)"
    waiting: list[pa.RecordBatch] = []
    room = target_bytes
    for entries in database.sql(f"{query} order by position").to_arrow_reader(_UNITS_AT_ONCE):
        first = 0
        for last, size in enumerate(entries["size"].to_pylist(), 1):
            room -= size
            if room <= 0:
                yield pa.Table.from_batches([*waiting, entries[first:last]])
                waiting = []
                room = target_bytes
                first = last
        waiting.append(entries[first:])
    if any(map(len, waiting)):
        yield pa.Table.from_batches(waiting)


def parse_new_units(database: Database, stage: Stage, job: Job, runner: Runner) -> None:
    """Stages each of `units` that is not staged yet. The workers that read them have handed their content over."""
    database.register("staged_units", pa.table({"unit": stage.units()}))
    database.execute("""
        create table new_units as
            select unit, min(position) as position, arg_min(arrival, position) as arrival,
                any_value(extents[1].stop - extents[1].start) as size
            from units join listed using (arrival, unit) anti join staged_units using (unit)
            where extents is not null group by unit
    """)
    database.unregister("staged_units")
    counts = database.sql("select count(*), sum(size), (select count(distinct unit) from units) from new_units")
    ((new, new_bytes, units),) = counts.fetchall()
    log.info("Parsing %s of %s files or ranges of rows.", f"{new:,}", f"{units:,}")
    even_share = (new_bytes or 0) // (_BATCHES_PER_WORKER * runner.workers)
    target_bytes = min(_MOST_BATCH_BYTES, max(_FEWEST_BATCH_BYTES, even_share))

    def place(numbered: tuple[int, pa.Table]) -> str:
        number, plan = numbered
        (job.folder / f"batch-{number}").write(to_parquet(plan), durable=False)
        return f"batch-{number}"

    batches = list(concurrently(place, enumerate(_plans(database, target_bytes))))
    stage.add(runner.run(PARSING, batches, job))
