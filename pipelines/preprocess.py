"""From sources to a dataset. Workers read, parse and write, and the caller decides copies and splits from keys."""

import json
import logging
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

from pipelines.dataset.batches import parse_new_units
from pipelines.dataset.database import Database, load_entries, open_database
from pipelines.dataset.filters import FILTER_REASONS, Filters
from pipelines.dataset.job import Job, Runner, installed_code
from pipelines.dataset.licences import licences_of
from pipelines.dataset.output import assembly
from pipelines.dataset.output.card import dataset_card
from pipelines.dataset.output.destination import (
    CARD,
    REJECTIONS,
    StoredDataset,
    finished_at,
    replacing,
    require_writable,
)
from pipelines.dataset.output.latest import Latest
from pipelines.dataset.output.shards import WRITING_SHARDS
from pipelines.dataset.reading.census import require_comments
from pipelines.dataset.reading.corpus import Corpus, read_corpus
from pipelines.dataset.reading.listings import LISTINGS, announce_staged
from pipelines.dataset.reading.surveys import COPIES
from pipelines.dataset.splitting import duplicates, splits
from pipelines.dataset.splitting.ledger import Ledger
from pipelines.dataset.splitting.rekeying import record_under_new_keys
from pipelines.dataset.stage import Stage
from pipelines.guard import release_children
from pipelines.parsing.duplicate_keys import KEY_VERSION
from pipelines.sources.locations import public_name
from pipelines.store import StoredPath, forget_connections
from schemas.dataset import MANIFEST, SPLITS, Counts, Manifest
from schemas.errors import SheError
from schemas.graph import EDGE_TYPES, NODE_TYPES
from schemas.io.code_digest import code_digest
from schemas.io.files import FORMAT_VERSION, WORKSPACE_MARKER, digest, record_text
from schemas.settings import DataSettings

log = logging.getLogger("she")

# The code that turns a file into staged rows. A change elsewhere keeps the parse cache.
PARSING_CODE = (
    "pipelines.dataset.staging",
    "pipelines.dataset.unit",
    "pipelines.guard",
    "pipelines.languages",
    "pipelines.parsing",
    "pipelines.record",
    "pipelines.rejection",
    "schemas.dataset",
    "schemas.edges",
    "schemas.graph",
    "schemas.words",
)
_JOBS = "jobs"
# 0123456789abcdef/, the folder of one version of the parser
_VERSION_FOLDER = re.compile(r"[0-9a-f]{16}(?=/)")


@cache
def _parsing_libraries() -> list[str]:
    # Asking each installed package for its name would read all their descriptions.
    folders = (info for folder in sys.path for info in Path(folder).glob("*.dist-info"))
    return sorted(info.name for info in folders if info.name.startswith(("tree", "rensa")))


def _parser_version() -> str:
    """A digest of all that decides what a file is parsed into."""
    return digest(code_digest(*PARSING_CODE), _parsing_libraries(), sys.version_info[:2])


def _versions_in(stages: StoredPath) -> set[str]:
    return {match[0] for match in map(_VERSION_FOLDER.match, stages.files()) if match}


@contextmanager
def _started(stages: StoredPath, settings: DataSettings, scratch: Path) -> Iterator[Job]:
    """A job, with a folder in the stage and one for the caller's own scratch files."""
    version = _parser_version()
    for stale in _versions_in(stages) - {version}:
        (stages / stale).remove_folder()
    stage = stages / version
    job = Job(stage, stage / _JOBS / uuid.uuid4().hex, settings, installed_code())
    # On a disk, a lock keeps other jobs away, and a killed one's files take up room.
    if not stage.is_remote:
        (stage / _JOBS).remove_folder()
        # What the workers unpack is never taken for a part of a source that the stage lies in.
        (job.folder / WORKSPACE_MARKER).write(b"", durable=False)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield job
    finally:
        release_children()
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(SheError):  # The store's failure may be what has ended the job.
            job.folder.remove_folder()


def _tidy(stage: Stage, corpus: Corpus, database: Database) -> None:
    """Removes what only other corpora, or killed jobs, have a use for."""
    stage.keep_only(database.sql("select distinct unit from units order by unit").to_arrow_table()["unit"].to_numpy())
    wanted = {f"{LISTINGS}/{key}" for key in corpus.listings} | {f"{COPIES}/{name}" for name in corpus.copies}
    stage.remove_others(wanted, (LISTINGS, COPIES, _JOBS))


def rejections_in_words(counts: Counts) -> str:
    return ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in counts["rejected"].items())


def _require_rows(counts: Counts) -> None:
    if not counts["kept"]:
        reasons = rejections_in_words(counts) or "no function found"
        was_filtered = not FILTER_REASONS.isdisjoint(counts["rejected"])
        fix = "Loosen the filters, or name other sources." if was_filtered else "Name other sources."
        raise SheError(f"No documented function is usable ({reasons}). {fix}")


def _choose_rows(database: Database, ledger: Ledger, filters: Filters) -> tuple[str, Counts]:
    """Defines `kept` and `rejections`. Returns the unit of splitting, and the counts."""
    ledger.load(database)
    filters.apply(database)
    duplicates.find_copies(database)
    split_by = splits.assign_splits(database)
    duplicates.drop_copies(database)
    counts = assembly.count_rows(database)
    _require_rows(counts)
    splits.record_splits(database, ledger, split_by)
    return split_by, counts


def decide(database: Database, corpus: Corpus, job: Job, ledger: Ledger, filters: Filters) -> Manifest:
    """Chooses the rows and their splits. The manifest's splits stay empty until the shards are written."""
    split_by, counts = _choose_rows(database, ledger, filters)
    licences = licences_of(database, corpus.licences)
    settings = asdict(job.settings) | {"exclude_corpus": list(map(public_name, job.settings.exclude_corpus))}
    # A commit that changes nothing stored makes no new dataset.
    without_revisions = [{**record, "revision": None} for record in corpus.records]
    rows_digest = assembly.rows_digest(database)
    remainder_digest = assembly.remainder_digest(database)
    return {
        "format_version": FORMAT_VERSION,
        "digest": digest(rows_digest, remainder_digest, settings, without_revisions, split_by, licences),
        "rows_digest": rows_digest,
        "key_version": KEY_VERSION,
        "series": ledger.series.name,
        "settings": settings,
        "sources": corpus.records,
        "licences": licences,
        "split_by": split_by,
        "node_types": NODE_TYPES,
        "edge_types": EDGE_TYPES,
        "counts": counts,
        "splits": {},
    }


def _write(database: Database, manifest: Manifest, folder: StoredPath, job: Job, scratch: Path, runner: Runner) -> None:
    orders = assembly.order_shards(database, job, folder)
    tallies = runner.run(WRITING_SHARDS, orders, job)
    manifest["splits"] = {split: assembly.describe_split(database, split, orders, tallies) for split in SPLITS}
    assembly.write_rejections(database, scratch / "rejections.parquet")
    (folder / REJECTIONS).upload(scratch / "rejections.parquet")
    (folder / CARD).write(dataset_card(manifest).encode())
    (folder / MANIFEST).write(record_text(manifest).encode())


def build_dataset(
    sources: Sequence[str],
    settings: DataSettings,
    series: Path,
    runner: Runner,
    destination: str | Path | None = None,
    earlier_datasets: Iterable[Path] = (),
    *,
    stage: str | Path | None = None,
    datasets: str | Path | None = None,
    on_recorded: Callable[[], None] | None = None,
) -> StoredDataset:
    """`series` is the folder with the ledger. By default it also has the `stage`, and keeps the `datasets`.

    Without a `destination`, the dataset is kept among those under its digest. All three may be paths or URLs.
    `earlier_datasets` are those of the series that lie elsewhere. They are read only when the keys have changed.
    `on_recorded` is called when the ledger has its new page, before the dataset is written.
    """
    filters = Filters(settings)
    ledger = Ledger(series)
    scratch = series / "scratch"
    forget_connections()
    place = StoredPath.at(destination or datasets or series / "datasets")
    if destination:
        require_writable(place)
    with (
        _started(StoredPath.at(stage or series / "stage"), settings, scratch) as job,
        open_database(scratch / "keys.duckdb", runner.workers) as database,
    ):
        if ledger.has_older_keys():
            folders = {*series.glob("datasets/[!.]*"), *earlier_datasets, Path(destination or series)}
            stored = sorted(folder for folder in folders if (folder / MANIFEST).exists())
            record_under_new_keys(ledger, stored, job, scratch, runner)

        staged = Stage(job.stage, scratch / "keys")
        announce_staged(job, staged.units())
        corpus = read_corpus(sources, job, runner, database)
        parse_new_units(database, staged, job, runner)
        latest = Latest(job, corpus.digest, ledger, place)
        dataset = latest.dataset()
        if dataset is None:
            load_entries(database, staged.key_files())
            for reading in corpus.readings:
                require_comments(reading, database)
            manifest = decide(database, corpus, job, ledger, filters)
            if on_recorded:
                on_recorded()
            folder = place if destination else place / manifest["digest"]
            dataset = None if destination else finished_at(folder)
            if dataset is None:
                with replacing(folder, job, private=not Path(folder.path).is_relative_to(series)) as written:
                    _write(database, manifest, written, job, scratch, runner)
                dataset = StoredDataset(str(folder), json.loads(record_text(manifest)))
            latest.note(folder)
        _tidy(staged, corpus, database)
    return dataset


def clear_caches(series: Path, stage: str | Path | None = None) -> None:
    """Removes the copies of downloaded tables, and all that is cached of code that the latest job did not read."""
    # Earlier releases kept their downloads.
    for folder in ("downloads", "scratch"):
        shutil.rmtree(series / folder, ignore_errors=True)
    stages = StoredPath.at(stage or series / "stage")
    for version in _versions_in(stages):
        with tempfile.TemporaryDirectory() as mirror:
            staged = Stage(stages / version, Path(mirror))
            staged.compact()
            staged.remove_others(set(), (COPIES, _JOBS))
