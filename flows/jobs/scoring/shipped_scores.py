"""Scores a shipped model, which has no run: beside a run's model, or by itself."""

import functools
import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flows.jobs.scoring.seen import rows_among
from flows.jobs.scoring.summaries import summarise
from flows.jobs.storage.model_folders import model_id
from flows.jobs.storage.seen_file import read_shared_keys
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.code_digest import code_digest
from schemas.io.files import digest
from schemas.io.parquet import read_table, write_table
from schemas.runs import Scores
from schemas.settings import HardwareSettings, Settings, require_free_after_training
from she_model.data.streaming import read_split
from she_model.inference.profile import InferenceProfile
from she_model.metrics import meteor_jar
from she_model.metrics.scoring import METRICS, available_metrics, score_systems
from she_model.model import Model, load_model
from she_model.retrieval.reference_systems import name_summaries

log = logging.getLogger("she")


class ShippedScores(TypedDict):
    """The keys mean what they do in `metrics.json`."""

    model: str
    split: str
    rows: int
    rows_unseen: int
    systems: dict[str, Scores]
    systems_unseen: dict[str, Scores]
    labels: dict[str, str]


@functools.lru_cache(maxsize=1)
def _loaded(folder: Path, _content: str) -> Model:
    """A process that scores many runs loads the base once."""
    return load_model(folder)


def _summaries(folder: Path, dataset: Dataset, split: str, changes: Mapping[str, Any]) -> list[str]:
    """With the model's own search, as `she describe` has it, unless `changes` say otherwise."""
    model = _loaded(folder, model_id(folder))
    profile = InferenceProfile.load(folder)
    rows = pa.concat_batches(list(read_split(dataset, split, list(model.inputs.columns))))
    return summarise(model, profile, rows, Settings(search=profile.search).updated(changes)).texts


def cached_summaries(folder: Path, dataset: Dataset, split: str, hardware: HardwareSettings, cache: Path) -> list[str]:
    """The model's summary of each row. Every run on these rows shares them, through a file in the folder `cache`."""
    rows = dataset.manifest.get("rows_digest", dataset.manifest["digest"])
    code = code_digest("she_model", "flows.jobs.scoring.summaries", without=["she_model.training"])
    key = digest(model_id(folder), asdict(InferenceProfile.load(folder)), rows, split, asdict(hardware), code)
    file = cache / f"{key}.parquet"
    if file.exists():
        stored: list[str] = read_table(file, "Delete it.")["summary"].to_pylist()
        return stored
    log.info("Summarising the same rows with the model %s, once for this dataset.", folder.name)
    summaries = _summaries(folder, dataset, split, {"hardware": asdict(hardware)})
    cache.mkdir(parents=True, exist_ok=True)
    write_table(file, pa.table({"summary": summaries}))
    return summaries


def seen_by(folder: Path, dataset: Dataset, split: str) -> NDArray[np.bool_]:
    """For each row, whether the model in the folder trained on it."""
    return rows_among([read_shared_keys(folder)], dataset, split)


def score_shipped(folder: Path, dataset: Dataset, split: str, changes: Mapping[str, Any]) -> ShippedScores:
    """Beside `name`. It stores nothing. `changes` are to the search and the hardware."""
    require_free_after_training(changes)
    if not dataset.rows(split):
        raise SheError(f"{dataset.path} has no {split} rows. Name another --split, or another dataset.")
    meteor_jar.start_early()
    rows = pa.concat_batches(list(read_split(dataset, split, ["name", "reference"])))
    systems = {
        folder.name: _summaries(folder, dataset, split, changes),
        "name": name_summaries(rows["name"].to_pylist()),
    }
    names = available_metrics()
    scored = score_systems(systems, rows["reference"].to_pylist(), names)
    is_unseen = ~seen_by(folder, dataset, split)
    return {
        "model": folder.name,
        "split": split,
        "rows": len(rows),
        "rows_unseen": int(is_unseen.sum()),
        "systems": {system: each.scores() for system, each in scored.items()},
        "systems_unseen": {system: each.on(is_unseen).scores() for system, each in scored.items()},
        "labels": {name: METRICS[name].label for name in names},
    }
