"""The model that a run begins from: another run's, or one from a folder or a URL."""

import logging
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from flows.jobs.storage.model_folders import (
    MODEL_ID_PREFIX,
    MissingModel,
    copy_model,
    is_url,
    model_settings,
    public_location,
)
from flows.jobs.storage.series import RUN_ALIASES, Series, find_run
from flows.jobs.workspace import Run, Workspace
from schemas.errors import SheError
from schemas.io.files import digest
from schemas.presets import settings_of
from schemas.runs import ParentModel
from schemas.settings import ModelSettings, Settings, flatten

log = logging.getLogger("she")

NO_PARENT = "none"
# 20270102-184012-842f01 for a run, or model-5d41402abc4b2a76 for a model from elsewhere.
_ID = re.compile(rf"\d{{8}}-\d{{6}}-[0-9a-f]+|{MODEL_ID_PREFIX}[0-9a-f]{{16}}")


class Choices(NamedTuple):
    """What the user asked for. It tells a setting that they chose from one that the preset has."""

    preset: str
    changes: Mapping[str, Any]


class Parent(NamedTuple):
    id: str
    model: ModelSettings
    folder: Path
    # How messages name it.
    title: str
    # Only for a model from outside the workspace.
    record: ParentModel | None = None

    @classmethod
    def of_run(cls, run: Run, role: str = "Run") -> "Parent":
        run.require_trained()
        return cls(run.id, run.settings.model, run.model_path, f"{role} {run.id}")

    @classmethod
    def of_copy(cls, record: ParentModel, folder: Path) -> "Parent":
        return cls(record["id"], model_settings(folder), folder, f"The model {record['name']}", record)


def is_location(reference: str) -> bool:
    """Whether this value of `train.start_from` is a folder or a URL. An alias or an id wins over a folder's name."""
    if reference in ("", NO_PARENT, *RUN_ALIASES) or _ID.fullmatch(reference):
        return False
    return "/" in reference or Path(reference).is_dir()


def _source_key(reference: str) -> str:
    """It stands for the path, since records may be published."""
    return digest(public_location(reference))


def _kept_copies(runs: list[Run]) -> list[Parent]:
    """The models from elsewhere that these runs began from."""
    children = [run for run in runs if "parent_model" in run.record]
    return [Parent.of_copy(run.record["parent_model"], run.parent_copy_path) for run in children]


def _parent_of_unfinished_run(workspace: Workspace, reference: str) -> Parent | None:
    """The model that was at this place when the latest unfinished run began from it."""
    source = _source_key(reference)
    for parent in reversed(_kept_copies([run for run in workspace.runs() if not run.is_trained])):
        if parent.record and parent.record["source"] == source:
            return parent
    return None


def _stored_parent(workspace: Workspace, reference: str) -> Parent:
    """A run or a kept model by its id, or the kept copy of a folder that is gone."""
    if reference.startswith(MODEL_ID_PREFIX) and _ID.fullmatch(reference):
        children = [run for run in workspace.runs() if run.parent_id == reference]
        if not children:
            raise SheError(f"No run in {workspace.path} keeps {reference}. Give --from that model's folder or URL.")
        return _kept_copies(children[-1:])[0]
    return _parent_of_unfinished_run(workspace, reference) or Parent.of_run(find_run(workspace, reference))


def _copied_parent(workspace: Workspace, reference: str, scratch: Path) -> Parent:
    location = public_location(reference)
    earlier = _parent_of_unfinished_run(workspace, reference)
    try:
        model_id = copy_model(location, scratch)
    except MissingModel:
        if earlier is None:
            raise
        log.warning("%s holds no model now, so the copy that an unfinished run keeps is used.", location)
        return earlier
    if earlier and earlier.id != model_id:
        log.warning("%s has changed. To go on with the run that began from it, use --from %s.", location, earlier.id)
    name = location if is_url(location) else Path(location).name
    return Parent.of_copy({"id": model_id, "name": name, "source": _source_key(reference)}, scratch)


@contextmanager
def named_parent(series: Series, settings: Settings) -> Iterator[Parent | None]:
    """The model that the settings name. Its folder may last only as long as the block."""
    workspace = series.workspace
    reference = settings.train.start_from
    if reference == NO_PARENT:
        yield None
    elif not reference:
        champion = series.champion() if settings.train.warm_start else None
        yield Parent.of_run(champion, "The champion") if champion else None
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


def _clashes(own: ModelSettings, parents: ModelSettings) -> dict[str, Any]:
    """The parent's values of the settings in which a model must agree with it, and does not."""
    family = parents.family
    clashes = {}
    for name, parents_value in asdict(parents).items():
        own_value = getattr(own, name)
        if name in family.shape_switches:
            differs = bool(own_value) != bool(parents_value)
        else:
            differs = name in ("name", *family.shape) and own_value != parents_value
        if differs:
            clashes[f"model.{name}"] = parents_value
    return clashes


def with_shape_of(parent: Parent, choices: Choices) -> Settings:
    """The chosen settings, with the parent's family and shape wherever the user has set none."""
    chosen = flatten(choices.changes)
    if "model.name" in chosen:
        settings = settings_of(choices.preset, chosen)
        if settings.model.name != parent.model.name:
            return settings  # Another family has no use for this shape.
    inherited = {f"model.{name}": getattr(parent.model, name) for name in ("name", *parent.model.family.shape)}
    # A switch that is on in both keeps the preset's value, or is still fitted.
    presets = settings_of(choices.preset, {"model.name": parent.model.name})
    return settings_of(choices.preset, _clashes(presets.model, parent.model) | inherited | chosen)


def require_same_shape(settings: Settings, parent: Parent) -> None:
    option = "--from" if settings.train.start_from else "--warm-start"
    for key, parents_value in _clashes(settings.model, parent.model).items():
        raise SheError(f"{parent.title} has {key}={parents_value}. Use that too, or drop {option}.")
