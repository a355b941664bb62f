"""Finds the run that already answers a request, or starts one. A run is keyed on content, never on a path or a time."""

import importlib.metadata
import os
import platform
import shutil
from dataclasses import asdict, replace
from datetime import UTC, datetime

from flows.jobs.config import to_toml
from flows.jobs.series import Series
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.files import FORMAT_VERSION, atomic_folder, code_digest, digest, remove_leftovers, write_record, write_text
from schemas.runs import RunRecord
from schemas.settings import FITTED_SHAPE, ModelSettings, Settings

_RECORDED_PACKAGES = ("she", "torch", "apache-beam", "prefect", "datasets", "tree-sitter", "nltk")
# A warm start may change these and still use the champion's weights.
_NOT_SHAPE = {"dropout", "max_nodes", "summary_words", "code_words", "min_count"}
_NOT_SHAPE |= {"word_dropout", "similar_words", "similar_dropout", "pretraining"}
# And these, as long as they stay on or stay off.
_SWITCHES = {"similar", "identifiers"}


def _require_same_shape(model: ModelSettings, champion: Run) -> None:
    for name, value in asdict(champion.settings.model).items():
        own = getattr(model, name)
        if name not in _NOT_SHAPE and (bool(own) != bool(value) if name in _SWITCHES else own != value):
            raise SheError(f"The champion {champion.id} has model.{name}={value}. Use that too, or drop --warm-start.")


def _fitted(settings: Settings, dataset: Dataset, parent: Run | None) -> Settings:
    """The settings with nothing left to choose. A warm start keeps its parent's shape, however the corpus has grown."""
    if not settings.train.fitted:
        return settings
    from she_model.fitting import fitted_values
    from she_model.hardware import choose_hardware

    if parent:
        shape = parent.settings.flat()
        settings = settings.updated({key: shape[key] for key in FITTED_SHAPE if key in settings.train.fitted})
    corpus = dataset.manifest["splits"]["train"]
    return settings.updated(fitted_values(settings, choose_hardware(settings.hardware), corpus))


def run_for(workspace: Workspace, dataset: Dataset, settings: Settings, preprocess_seconds: float = 0.0) -> Run:
    if not dataset.rows("train"):
        raise SheError(f"{dataset.path} has no training rows, as its corpus publishes none. Add the train split.")
    series = Series(workspace, dataset.manifest["series"])
    # The champion is no part of the key, so that a warm start on unchanged data finds its own earlier run.
    learning = [asdict(section) for section in (settings.model, settings.train, settings.hardware)]
    processes = os.environ.get("WORLD_SIZE", "1")
    train_key = digest(
        dataset.manifest["digest"], learning, processes, code_digest("schemas", "she_model", "flows/jobs")
    )
    key = digest(train_key, asdict(settings.search), asdict(settings.promotion), code_digest("flows"))
    workspace.create()
    with workspace.lock("runs"):
        path = dataset.path
        dataset_path = str(path.relative_to(workspace.path) if path.is_relative_to(workspace.path) else path)
        runs = workspace.runs(series.name)
        if run := next((run for run in runs if run.record["key"] == key), None):
            if run.dataset() is None:  # The same rows have come back, in another place.
                write_record(run.path / "run.json", run.record | {"dataset_path": dataset_path})
            return Run(workspace, run.id)
        twin = next((run for run in runs if run.record["train_key"] == train_key and run.is_trained), None)
        parent = series.champion() if settings.train.warm_start and not twin else None
        if twin:
            settings = replace(settings, model=twin.settings.model, train=twin.settings.train)
        settings = _fitted(settings, dataset, parent)
        if parent:
            _require_same_shape(settings.model, parent)
        now = datetime.now(UTC)
        run = Run(workspace, f"{now:%Y%m%d-%H%M%S}-{digest(key, series.name)[:6]}")
        record: RunRecord = {
            "format_version": FORMAT_VERSION,
            "id": run.id,
            "series": series.name,
            "created": now.isoformat(timespec="microseconds"),
            "train_key": train_key,
            "key": key,
            "dataset_path": dataset_path,
            "dataset": dataset.manifest,
            "preprocess_seconds": preprocess_seconds,
            "parent": twin.record["parent"] if twin else parent.id if parent else None,
            "versions": {"python": platform.python_version()}
            | {package: importlib.metadata.version(package) for package in _RECORDED_PACKAGES},
        }
        series.path.mkdir(parents=True, exist_ok=True)
        remove_leftovers(run.path.parent)
        with atomic_folder(run.path) as folder:
            write_record(folder / "run.json", record)
            write_text(folder / "config.toml", to_toml(settings))
            if twin:
                shutil.copy(twin.path / "plan.json", folder)
                for name in ("model", "tensorboard"):
                    shutil.copytree(twin.path / name, folder / name)
    return run
