"""The three steps from sources to a dataset. A runner does the first and the last, item by item."""

import importlib.metadata
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from pipelines import assembly, splits, staging
from pipelines.card import dataset_card
from pipelines.guard import release_children
from pipelines.shards import write_shard
from pipelines.sources.contents import contents_of
from pipelines.sources.locations import public_name
from pipelines.units import Corpus, add_units
from schemas.dataset import MANIFEST, SPLITS, Counts, Dataset, Manifest, SourceRecord
from schemas.errors import SheError
from schemas.files import FORMAT_VERSION, atomic_folder, code_digest, digest, write_record, write_text
from schemas.graph import EDGE_TYPES, NODE_TYPES
from schemas.settings import DataSettings

log = logging.getLogger("she")


class Runner(Protocol):
    @property
    def workers(self) -> int: ...

    def for_each(self, function: Callable[[Any], None], items: Sequence[Any], activity: str) -> None: ...


def _parser_version() -> str:
    grammars = [f"{each.name} {each.version}" for each in importlib.metadata.distributions()]
    return digest(code_digest("schemas", "pipelines"), sorted(g for g in grammars if g.lower().startswith("tree")))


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
    corpus, contents = Corpus(), contents_of(sources, downloads, settings)
    add_units(corpus, contents, scratch, staged)
    excluded = contents_of(settings.exclude_corpus, downloads, DataSettings(language=settings.language))
    add_units(corpus, excluded, scratch, staged, excluded=True)
    units = {unit.key: unit for unit in corpus.units}
    new = [unit for key, unit in units.items() if key not in staged]
    log.info("Parsing %s of %s files or ranges of rows.", f"{len(new):,}", f"{len(units):,}")
    runner.for_each(staging.stage_batch, staging.batches_of(new, stage, runner.workers), "parsing")
    for keys, held in shards.items():
        if held.isdisjoint(units):
            staging.discard(keys)
    return corpus, [each.record for each in contents], sorted(stage.glob("*.keys"))


def rejections_in_words(counts: Counts) -> str:
    return ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in counts["rejected"].items())


def _require_rows(counts: Counts) -> None:
    if not counts["kept"]:
        reasons = rejections_in_words(counts) or "no function found"
        raise SheError(f"No documented function is usable ({reasons}). Name other sources.")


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


def build_dataset(
    sources: Sequence[str],
    settings: DataSettings,
    series: Path,
    runner: Runner,
    destination: Path | None = None,
) -> Dataset:
    """`series` is the folder with the ledger and the caches. Without a `destination`, it keeps the dataset too."""
    version = _parser_version()
    stage = series / "stage" / version
    for stale in set((series / "stage").glob("*")) - {stage}:
        shutil.rmtree(stale)
    with _scratch_folder(series / "scratch") as scratch:
        corpus, records, key_files = _stage_corpus(sources, settings, stage, scratch, series / "downloads", runner)
        with splits.open_database(scratch, runner.workers) as database:
            split_by = splits.decide(database, corpus, key_files, series / "ledger")
            counts = assembly.count_rows(database)
            _require_rows(counts)
            orders, content = assembly.order_shards(database, scratch, stage)
            content = digest(content, version)
            if destination is None:
                destination = series / "datasets" / content
                if dataset := _finished(destination):
                    return dataset
            with atomic_folder(destination) as folder:
                orders = [order._replace(target=folder / order.target) for order in orders]
                runner.for_each(write_shard, orders, "writing")
                assembly.write_rejections(database, folder)
                manifest: Manifest = {
                    "format_version": FORMAT_VERSION,
                    "digest": content,
                    "series": series.name,
                    "settings": asdict(settings) | {"exclude_corpus": list(map(public_name, settings.exclude_corpus))},
                    "sources": records,
                    "split_by": split_by,
                    "node_types": NODE_TYPES,
                    "edge_types": EDGE_TYPES,
                    "counts": counts,
                    "splits": {split: assembly.describe_split(database, split, orders) for split in SPLITS},
                }
                write_text(folder / "README.md", dataset_card(manifest))
                write_record(folder / MANIFEST, manifest)
    return Dataset.open(destination)
