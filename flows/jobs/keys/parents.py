"""The model that a run begins from: another run's, a shipped one, or one from a folder or a URL."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc

from flows.jobs.keys.inheritance import Choices, clashes, own_shape
from flows.jobs.storage.model_folders import (
    MODEL_ID_PREFIX,
    NO_PARENT,
    STORED_ID,
    MissingModel,
    copy_model,
    is_location,
    is_url,
    model_id,
    model_settings,
    public_location,
)
from flows.jobs.storage.series import RUN_ALIASES, Series, find_run
from flows.jobs.storage.shipped import BASE, shipped_folder, shipped_models
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import digest
from schemas.runs import ParentModel
from schemas.settings import ModelSettings, Settings

log = logging.getLogger("she")

# ä, ж or 文
_OTHER_LETTER = r"[^\PL[:ascii:]]"
_OTHER_LANGUAGE_SHARE = 0.25


class Parent(NamedTuple):
    id: str
    model: ModelSettings
    folder: Path
    # How messages name it.
    title: str
    # Whether it came from outside the workspace, or descends from a model that did.
    is_pretrained: bool
    # Only for a model from outside the workspace.
    record: ParentModel | None = None

    @classmethod
    def of_run(cls, run: Run, role: str = "Run") -> "Parent":
        run.require_trained()
        return cls(run.id, run.settings.model, run.model_path, f"{role} {run.id}", run.fine_tunes)

    @classmethod
    def of_copy(cls, record: ParentModel, folder: Path) -> "Parent":
        return cls(record["id"], model_settings(folder), folder, f"The model {record['name']}", True, record)

    @classmethod
    def of_shipped(cls, folder: Path) -> "Parent":
        return cls.of_copy({"id": model_id(folder), "name": folder.name, "source": "shipped"}, folder)


def _source_key(reference: str) -> str:
    """It stands for the path, since records may be published."""
    return digest(public_location(reference))


def _kept_copies(workspace: Workspace, runs: list[Run]) -> list[Parent]:
    """The models from elsewhere that these runs began from."""
    records = [run.record["parent_model"] for run in runs if "parent_model" in run.record]
    return [Parent.of_copy(record, workspace.parents_path / record["id"]) for record in records]


def _parent_of_unfinished_run(workspace: Workspace, reference: str) -> Parent | None:
    """The model that was at this place when the latest unfinished run began from it."""
    source = _source_key(reference)
    for parent in reversed(_kept_copies(workspace, [run for run in workspace.runs() if not run.is_trained])):
        if parent.record and parent.record["source"] == source:
            return parent
    return None


def _stored_parent(workspace: Workspace, reference: str) -> Parent:
    """A shipped model by its name, a run or a model by its id, or the kept copy of a folder that is gone."""
    shipped = shipped_folder(reference)
    if shipped:
        return Parent.of_shipped(shipped)
    if reference.startswith(MODEL_ID_PREFIX) and STORED_ID.fullmatch(reference):
        children = [run for run in workspace.runs() if run.parent_id == reference]
        for parent in [*_kept_copies(workspace, children[-1:]), *map(Parent.of_shipped, shipped_models().values())]:
            if parent.id == reference:
                return parent
        raise SheError(f"No run in {workspace.location} keeps {reference}. Give --from that model's folder or URL.")
    return _parent_of_unfinished_run(workspace, reference) or Parent.of_run(find_run(workspace, reference))


def _copied_parent(workspace: Workspace, reference: str, scratch: Path) -> Parent:
    location = public_location(reference)
    earlier = _parent_of_unfinished_run(workspace, reference)
    try:
        copied_id = copy_model(location, scratch)
    except MissingModel:
        if earlier is None:
            raise
        log.warning("%s holds no model now, so the copy that an unfinished run keeps is used.", location)
        return earlier
    if earlier and earlier.id != copied_id:
        log.warning("%s has changed. To go on with the run that began from it, use --from %s.", location, earlier.id)
    name = location if is_url(location) and not location.startswith("file:") else Path(location).name
    return Parent.of_copy({"id": copied_id, "name": name, "source": _source_key(reference)}, scratch)


def _is_far_from_english(dataset: Dataset) -> bool:
    """Whether many summaries have letters that English lacks."""
    first_shard = next(iter(dataset.shard_addresses("train")))
    references = dataset.read_shard(first_shard, ["reference"])["reference"]
    has_other_letters = pc.match_substring_regex(references, _OTHER_LETTER)
    return bool(pc.mean(has_other_letters).as_py() > _OTHER_LANGUAGE_SHARE)


def _default_parent(dataset: Dataset, settings: Settings, choices: Choices | None) -> Parent | None:
    """The base, for SHE under `quick` and `best`."""
    folder = shipped_models().get(BASE)
    if folder is None or choices is None or choices.preset == "paper" or settings.model.name != "she":
        return None
    key = own_shape(choices, model_settings(folder))
    if key:
        log.info("As %s is set, training starts from random weights and not from the base model.", key)
        return None
    if _is_far_from_english(dataset):
        log.info("As the base model knows only English, training starts from random weights.")
        return None
    return Parent.of_shipped(folder)


@contextmanager
def named_parent(
    series: Series, dataset: Dataset, settings: Settings, choices: Choices | None
) -> Iterator[Parent | None]:
    """The model that the settings name or imply. Its folder may last only as long as the block."""
    workspace = series.workspace
    reference = settings.train.start_from
    if choices and choices.preset == "paper" and shipped_folder(reference):
        raise SheError(f"The preset paper never starts from {reference}. Use quick or best, or drop --from.")
    if reference == NO_PARENT:
        yield None
    elif not reference:
        champion = series.champion() if settings.train.warm_start else None
        yield Parent.of_run(champion, "The champion") if champion else _default_parent(dataset, settings, choices)
    elif reference in RUN_ALIASES:
        yield Parent.of_run(find_run(workspace, reference, series.name))
    elif is_location(reference):
        with tempfile.TemporaryDirectory(prefix="she-model-") as scratch:
            yield _copied_parent(workspace, reference, Path(scratch))
    else:
        yield _stored_parent(workspace, reference)


def require_parent_exists(workspace: Workspace, reference: str) -> None:
    """Fails now, rather than after the preprocessing, for a mistyped id or folder."""
    if reference in ("", NO_PARENT, *RUN_ALIASES) or is_url(reference):
        return
    if not is_location(reference):
        _stored_parent(workspace, reference)
    elif not Path(public_location(reference)).is_dir() and not _parent_of_unfinished_run(workspace, reference):
        raise MissingModel(f"{reference} is not a folder. Give --from a folder from `she export`, a URL or a run.")


def require_same_shape(settings: Settings, parent: Parent) -> None:
    option = "--from" if settings.train.start_from else "--warm-start"
    for key, parents_value in clashes(settings.model, parent.model).items():
        raise SheError(f"{parent.title} has {key}={parents_value}. Use that too, or drop {option}.")
