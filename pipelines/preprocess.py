"""The three steps from sources to a dataset. A runner does the first and the last, item by item."""

import importlib.metadata
import logging
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path

from pipelines.dataset import assembly, staging
from pipelines.dataset.card import dataset_card
from pipelines.dataset.database import Database, load_entries, open_database
from pipelines.dataset.filters import FILTER_REASONS, Filters
from pipelines.dataset.licences import licences_of
from pipelines.dataset.shards import write_shard
from pipelines.dataset.splitting import duplicates, splits
from pipelines.dataset.splitting.ledger import Ledger
from pipelines.dataset.splitting.rekeying import record_under_new_keys
from pipelines.dataset.staging import Runner
from pipelines.dataset.work_items import Corpus, add_units
from pipelines.guard import release_children
from pipelines.parsing.duplicate_keys import KEY_VERSION
from pipelines.sources.contents import contents_of
from pipelines.sources.locations import public_name
from schemas.dataset import MANIFEST, SPLITS, Counts, Dataset, Manifest, SourceRecord
from schemas.errors import SheError
from schemas.graph import EDGE_TYPES, NODE_TYPES
from schemas.io.code_digest import code_digest
from schemas.io.files import FORMAT_VERSION, atomic_folder, digest, write_record, write_text
from schemas.settings import DataSettings

log = logging.getLogger("she")

# The code that turns a file into staged rows. A change elsewhere keeps the parse cache.
PARSING_CODE = (
    "pipelines.dataset.staging",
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


@cache
def _parsing_libraries() -> list[str]:
    installed = importlib.metadata.distributions()
    return sorted(f"{each.name} {each.version}" for each in installed if each.name.startswith(("tree", "rensa")))


def _parser_version() -> str:
    """A digest of all that decides what a file is parsed into."""
    return digest(code_digest(*PARSING_CODE), _parsing_libraries(), sys.version_info[:2])


@contextmanager
def _scratch_folder(path: Path) -> Iterator[Path]:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        release_children()
        shutil.rmtree(path, ignore_errors=True)


def _stage_corpus(
    sources: Sequence[str], settings: DataSettings, stage: Path, scratch: Path, downloads: Path, runner: Runner
) -> tuple[Corpus, list[SourceRecord], list[Path]]:
    """Parses what is new. Returns the corpus, its sources, and the tables of keys that cover it."""
    shards = staging.staged_units(stage)
    staged = set().union(*shards.values())
    corpus = Corpus()
    contents = contents_of(sources, downloads, settings)
    add_units(corpus, contents, scratch, staged)
    excluded = contents_of(settings.exclude_corpus, downloads, DataSettings(language=settings.language))
    add_units(corpus, excluded, scratch, staged, excluded=True)
    units = {unit.key: unit for unit in corpus.units}
    new = [unit for key, unit in units.items() if key not in staged]
    log.info("Parsing %s of %s files or ranges of rows.", f"{len(new):,}", f"{len(units):,}")
    runner.for_each(staging.stage_batch, staging.batches_of(new, stage, runner.workers), "parsing")
    staging.keep_only(stage, shards, set(units))
    return corpus, [each.record for each in contents], sorted(stage.glob("*.keys"))


def rejections_in_words(counts: Counts) -> str:
    return ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in counts["rejected"].items())


def _require_rows(counts: Counts) -> None:
    if not counts["kept"]:
        reasons = rejections_in_words(counts) or "no function found"
        was_filtered = not FILTER_REASONS.isdisjoint(counts["rejected"])
        fix = "Loosen the filters, or name other sources." if was_filtered else "Name other sources."
        raise SheError(f"No documented function is usable ({reasons}). {fix}")


def _finished(folder: Path) -> Dataset | None:
    if not folder.exists():
        return None
    try:
        dataset = Dataset.open(folder)
        for split in SPLITS:
            dataset.checked_shards(split)
    except SheError:
        log.warning("The dataset %s is damaged, so it is written again.", folder)
        return None
    return dataset


def _decide(database: Database, ledger: Ledger, filters: Filters) -> tuple[str, Counts]:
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


def build_dataset(
    sources: Sequence[str],
    settings: DataSettings,
    series: Path,
    runner: Runner,
    destination: Path | None = None,
    earlier_datasets: Iterable[Path] = (),
) -> Dataset:
    """`series` is the folder with the ledger and the caches. Without a `destination`, it keeps the dataset too.

    `earlier_datasets` are those of the series that lie elsewhere. They are read only when the keys have changed.
    """
    filters = Filters(settings)
    ledger = Ledger(series)
    stage = series / "stage" / _parser_version()
    for stale in set((series / "stage").glob("*")) - {stage}:
        shutil.rmtree(stale)

    with _scratch_folder(series / "scratch") as scratch:
        if ledger.has_older_keys():
            folders = {*series.glob("datasets/[!.]*"), *earlier_datasets, destination or series}
            stored = sorted(folder for folder in folders if (folder / MANIFEST).exists())
            record_under_new_keys(ledger, stored, scratch, runner)

        corpus, records, key_files = _stage_corpus(sources, settings, stage, scratch, series / "downloads", runner)
        with open_database(scratch / "keys.duckdb", runner.workers) as database:
            load_entries(database, corpus, key_files)
            split_by, counts = _decide(database, ledger, filters)
            licences = licences_of(database, corpus.units)

            public_settings = asdict(settings) | {"exclude_corpus": list(map(public_name, settings.exclude_corpus))}
            # A commit that changes nothing stored makes no new dataset.
            without_revisions = [{**record, "revision": None} for record in records]
            rows_digest = assembly.rows_digest(database)
            remainder_digest = assembly.remainder_digest(database)
            whole_digest = digest(rows_digest, remainder_digest, public_settings, without_revisions, split_by, licences)
            if destination is None:
                destination = series / "datasets" / whole_digest
                dataset = _finished(destination)
                if dataset:
                    return dataset

            with atomic_folder(destination, private=not destination.is_relative_to(series)) as folder:
                orders = assembly.order_shards(database, scratch, stage)
                orders = [order._replace(target=folder / order.target) for order in orders]
                runner.for_each(write_shard, orders, "writing")
                assembly.write_rejections(database, folder)
                manifest: Manifest = {
                    "format_version": FORMAT_VERSION,
                    "digest": whole_digest,
                    "rows_digest": rows_digest,
                    "key_version": KEY_VERSION,
                    "series": series.name,
                    "settings": public_settings,
                    "sources": records,
                    "licences": licences,
                    "split_by": split_by,
                    "node_types": NODE_TYPES,
                    "edge_types": EDGE_TYPES,
                    "counts": counts,
                    "splits": {split: assembly.describe_split(database, split, orders) for split in SPLITS},
                }
                write_text(folder / "README.md", dataset_card(manifest))
                write_record(folder / MANIFEST, manifest)
    return Dataset.open(destination)


def clear_caches(series: Path) -> None:
    """Removes the downloads, and all that is cached of code that the latest job did not read."""
    for folder in ("downloads", "scratch"):
        shutil.rmtree(series / folder, ignore_errors=True)
    for stage in series.glob("stage/*"):
        staging.compact(stage)
