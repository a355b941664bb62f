"""Finds the run that already answers a request, or starts one. A run is keyed on content, never on a path or a time."""

import importlib.metadata
import os
import platform
from dataclasses import asdict, replace
from datetime import UTC, datetime

from flows.jobs.keys.code_keys import family_libraries, training_code
from flows.jobs.keys.inheritance import Choices, inheriting
from flows.jobs.keys.parents import Parent, named_parent, require_same_shape
from flows.jobs.storage.model_folders import MODEL_ID_PREFIX, NO_PARENT
from flows.jobs.storage.series import RUN_ALIASES, Series
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, digest
from schemas.runs import RunRecord
from schemas.settings import FITTED_SHAPE, Settings
from she_model.families.hub.files import with_pinned_revision

_RECORDED_PACKAGES = ("she", "torch", "apache-beam", "prefect", "datasets", "tree-sitter", "nltk")


def _fitted(settings: Settings, dataset: Dataset, parent: Parent | None) -> Settings:
    """The settings with nothing left to choose. A warm start keeps its parent's shape, however the corpus has grown."""
    if not settings.train.fitted:
        return settings
    from she_model.hardware import choose_hardware
    from she_model.training.auto_settings import fitted_values

    if parent:
        shape = Settings(model=parent.model).flat()
        settings = settings.updated({key: shape[key] for key in FITTED_SHAPE if key in settings.train.fitted})
    corpus = dataset.manifest["splits"]["train"]
    return settings.updated(fitted_values(settings, choose_hardware(settings.hardware), corpus))


def _recipe(dataset: Dataset, settings: Settings) -> str:
    """A digest of all that decides the weights, apart from the parent. A budget counts as asked for, not as spent."""
    rows = dataset.manifest.get("rows_digest", dataset.manifest["digest"])
    train = replace(settings.train, minutes=0.0) if settings.train.steps else settings.train
    if train.start_from == NO_PARENT:
        train = replace(train, start_from="", warm_start=False)
    elif train.start_from.startswith(MODEL_ID_PREFIX):  # The base is the same whether or not it was named.
        train = replace(train, start_from="")
    learning = [asdict(section) for section in (settings.model, train, settings.hardware)]
    return digest(rows, learning, os.environ.get("WORLD_SIZE", "1"), training_code(), family_libraries(settings.model))


def _unless_repeated(series: Series, parent: Parent | None, recipe: str) -> Parent | None:
    """For an alias. If this very training has since become the champion or the latest, it must not train on and on."""
    if parent is None or parent.record:
        return parent
    current = Run(series.workspace, parent.id)
    if current.record["train_key"] != digest(recipe, current.parent_id):
        return parent
    if current.parent_id is None or current.parent_model_path is None:
        return None
    # It may have been pruned, but has the same shape, and the finished training needs no more of it than its id.
    record = current.record.get("parent_model")
    return parent._replace(id=current.parent_id, folder=current.parent_model_path, record=record)


def _stored_path(workspace: Workspace, dataset: Dataset) -> str:
    return str(dataset.path).removeprefix(f"{workspace.location}/")


def _follow_dataset(run: Run, dataset: Dataset) -> None:
    """Points the run at the same dataset in another place, if its own is gone or the workspace now has a copy."""
    path = _stored_path(run.workspace, dataset)
    is_inside = path != str(dataset.path)
    if path != run.record["dataset_path"] and (is_inside or run.dataset() is None):
        run.save_dataset_path(path)


def trained_twin(runs: list[Run], train_key: str) -> Run | None:
    """The first of these runs that has finished this training."""
    for run in runs:
        if run.record["train_key"] == train_key and run.is_trained:
            return run
    return None


def _interrupted_twin(runs: list[Run], train_key: str) -> Run | None:
    """The last of these runs that began this training, and that no job is working on."""
    for run in reversed(runs):
        if run.record["train_key"] == train_key and run.is_planned and not run.is_locked:
            return run
    return None


def run_for(
    workspace: Workspace,
    dataset: Dataset,
    settings: Settings,
    preprocess_seconds: float = 0.0,
    choices: Choices | None = None,
) -> Run:
    """Another dataset, search or rule of promotion gives another run, which takes over an equal training.

    `choices` are those that gave `settings`. Without them, what differs from the preset counts as the user's own.
    """
    if not dataset.rows("train"):
        raise SheError(f"{dataset.path} has no training rows, as its corpus publishes none. Add the train split.")
    series = Series(workspace, dataset.manifest["series"])
    reference = settings.train.start_from
    choices = choices or Choices.behind(settings)
    with named_parent(series, dataset, settings, choices) as parent:
        if parent and choices and (reference or (parent.is_pretrained and choices.preset != "paper")):
            settings = inheriting(parent.model, choices, fine_tunes=parent.is_pretrained)
        if parent and parent.record:
            settings = settings.updated({"train.start_from": parent.id})
        # The manifest names no folder of this machine, and config.toml may be published.
        settings = settings.updated({"data": dataset.manifest["settings"]})
        settings = with_pinned_revision(settings)
        if reference in ("", *RUN_ALIASES):
            parent = _unless_repeated(series, parent, _recipe(dataset, settings))
        return _find_or_create(series, dataset, settings, parent, preprocess_seconds)


def _find_or_create(
    series: Series, dataset: Dataset, settings: Settings, parent: Parent | None, preprocess_seconds: float
) -> Run:
    workspace = series.workspace
    parent_id = parent.id if parent else None
    train_key = digest(_recipe(dataset, settings), parent_id)
    key = digest(train_key, dataset.manifest["digest"], asdict(settings.search), asdict(settings.promotion))
    workspace.create()
    with workspace.lock("runs"):
        runs = workspace.runs(series.name)
        for run in runs:
            if run.record["key"] == key:
                _follow_dataset(run, dataset)
                return run
        twin = trained_twin(runs, train_key) or _interrupted_twin(runs, train_key)
        if twin:
            settings = replace(settings, model=twin.settings.model, train=twin.settings.train)
        else:
            settings = _fitted(settings, dataset, parent)
            if parent:
                require_same_shape(settings, parent)
        now = datetime.now(UTC)
        run = Run(workspace, f"{now:%Y%m%d-%H%M%S}-{digest(key, series.name)[:6]}")
        record: RunRecord = {
            "format_version": FORMAT_VERSION,
            "id": run.id,
            "series": series.name,
            "created": now.isoformat(timespec="microseconds"),
            "train_key": train_key,
            "key": key,
            "dataset_path": _stored_path(workspace, dataset),
            "dataset": dataset.manifest,
            "preprocess_seconds": preprocess_seconds,
            "parent": parent_id,
            "versions": {"python": platform.python_version()}
            | {package: importlib.metadata.version(package) for package in _RECORDED_PACKAGES},
        }
        if parent and parent.is_pretrained:
            record["fine_tunes"] = True
        if parent and parent.record:
            record["parent"] = None
            record["parent_model"] = parent.record
            workspace.keep_parent(parent.id, parent.folder)
        series.path.mkdir(parents=True, exist_ok=True)
        # A stored model is never changed, so the training job makes the copy if it must be calibrated for this search.
        needs_calibrating = twin is not None and twin.is_trained and twin.settings.search != settings.search
        run.create(record, settings, None if needs_calibrating else twin)
    return run
