"""Carries a ledger over to a new version of the keys, by parsing the series' stored datasets again."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipelines.dataset import staging
from pipelines.dataset.database import load_entries, open_database
from pipelines.dataset.splitting.ledger import Ledger
from pipelines.dataset.staging import Runner
from pipelines.dataset.work_items import Corpus, add_units
from pipelines.record import Record
from pipelines.sources.contents import Contents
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


def record_under_new_keys(ledger: Ledger, datasets: Sequence[Path], scratch: Path, runner: Runner) -> None:
    """Appends a page with the functions of these datasets, each in the split that it had."""
    log.info("Bringing the ledger's keys up to date, from %s stored datasets.", len(datasets))
    stored = Contents(
        {"source": "datasets", "layout": "table", "revision": None},
        tables={"datasets": _records(datasets, ledger.series.name)},
    )
    corpus = Corpus()
    add_units(corpus, [stored], scratch, set())
    stage = scratch / "earlier"
    runner.for_each(staging.stage_batch, staging.batches_of(corpus.units, stage, runner.workers), "parsing")
    with open_database(scratch / "earlier.duckdb", runner.workers) as database:
        load_entries(database, corpus, sorted(stage.glob("*.keys")))
        entries = database.sql("""
            select 'function' as kind, near_key as key, published as split, id, file_key as place, sketch
            from entries where reason is null
        """)
        ledger.append(entries.to_arrow_reader(100_000))
