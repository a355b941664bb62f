"""Carries a ledger over to a new version of the keys, by parsing the series' stored datasets again."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pipelines.dataset.batches import parse_new_units
from pipelines.dataset.database import load_entries, open_database
from pipelines.dataset.job import Job, Runner
from pipelines.dataset.reading.inventory import Inventory
from pipelines.dataset.reading.listings import ListingWriter, announce_staged, required_listings
from pipelines.dataset.splitting.ledger import Ledger
from pipelines.dataset.stage import Stage
from pipelines.dataset.work_items import table_units
from pipelines.record import Record
from schemas.dataset import SPLITS, Dataset
from schemas.errors import SheError
from schemas.io.parquet import read_table

log = logging.getLogger("she")

_COLUMNS = ["id", "code", "summary", "reference", "language", "repo", "path"]


def _records(datasets: Sequence[Path], series_name: str) -> Iterator[Record]:
    """Each function once for each split that it was in."""
    done: set[tuple[str, str]] = set()
    for path in datasets:
        try:
            dataset = Dataset.open(path)
            if dataset.manifest["series"] != series_name:
                continue
            for split in SPLITS:
                for shard in dataset.shards(split):
                    for row in read_table(shard, "", _COLUMNS).to_pylist():
                        identity = (split, row.pop("id"))
                        if identity not in done:
                            done.add(identity)
                            yield Record(comment=row.pop("summary"), split=split, **row)
        except SheError:
            log.warning("The dataset %s is damaged, so the ledger knows its functions by their old keys only.", path)


def record_under_new_keys(ledger: Ledger, datasets: Sequence[Path], job: Job, scratch: Path, runner: Runner) -> None:
    """Appends a page with the functions of these datasets, each in the split that it had."""
    log.info("Bringing the ledger's keys up to date, from %s stored datasets.", len(datasets))
    job = replace(job, stage=job.folder / "earlier", folder=job.folder / "earlier" / "job")
    stage = Stage(job.stage, scratch / "earlier")
    announce_staged(job, stage.units())
    writer = ListingWriter(job)
    for unit in table_units("datasets", _records(datasets, ledger.series.name)):
        writer.add_unit(unit)
    writer.write("datasets", None)
    with open_database(scratch / "earlier.duckdb", runner.workers) as database:
        inventory = Inventory(database)
        inventory.add_rows("datasets", next(required_listings(job, ["datasets"])), table=0, excluded=False)
        inventory.finish()
        parse_new_units(database, stage, job, runner)
        load_entries(database, stage.key_files())
        entries = database.sql("""
            select 'function' as kind, near_key as key, published as split, id, file_key as place, sketch
            from entries where reason is null
        """)
        ledger.append(entries.to_arrow_reader(100_000))
