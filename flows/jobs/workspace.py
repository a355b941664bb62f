"""The workspace: where series and runs live."""

import logging
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from flows.jobs.storage.place import Place
from flows.jobs.storage.results import Results
from flows.jobs.storage.shipped import copy_contents
from pipelines.store import StoreUnavailable
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import (
    FORMAT_VERSION,
    WORKSPACE_MARKER,
    atomic_folder,
    digest,
    remove_leftovers,
    write_record,
    write_text,
)
from schemas.io.folders import claim_folder
from schemas.io.records import read_checked
from schemas.runs import Decision, Metrics, Plan, RunRecord, TrainingRecord
from schemas.settings import Settings
from schemas.settings_file import read_config, to_toml

log = logging.getLogger("she")

DEFAULT_WORKSPACE = "she-workspace"
# Such as flask-3.1_nightly
SERIES_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}")
_RUN_RECORD = "run.json"
_CONFIG = "config.toml"
_TRAINING_RECORD = "training.json"


def require_series_name(name: str) -> None:
    if not SERIES_NAME.fullmatch(name):
        raise SheError(f"{name!r} cannot name a series. Use letters, digits, dots, dashes and underscores.")


@dataclass(frozen=True)
class Run:
    """A run's folder. Only this class and `Results` know the names of its files."""

    workspace: "Workspace"
    id: str

    @property
    def path(self) -> Path:
        return self.workspace.path / "runs" / self.id

    @property
    def record_path(self) -> Path:
        return self.path / _RUN_RECORD

    @property
    def config_path(self) -> Path:
        return self.path / _CONFIG

    @property
    def plan_path(self) -> Path:
        return self.path / "plan.json"

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def tensorboard_path(self) -> Path:
        return self.path / "tensorboard"

    @property
    def _model_folder(self) -> Path:
        return self.path / "model"

    @property
    def model_path(self) -> Path:
        """The folder, ready to be read."""
        return self.workspace.fetch(self._model_folder)

    @property
    def promotion_path(self) -> Path:
        return self.path / "promotion.json"

    def create(self, record: RunRecord, settings: Settings, twin: "Run | None" = None) -> None:
        """Makes the folder, with a copy of the training of `twin`. The caller holds the workspace's lock `runs`."""
        remove_leftovers(self.path.parent)
        with atomic_folder(self.path) as folder:
            write_record(folder / _RUN_RECORD, record)
            write_text(folder / _CONFIG, to_toml(settings))
            if twin:
                twin._copy_training_to(folder)

    def _copy_training_to(self, folder: Path) -> None:
        self.fetch()
        shutil.copy(self.plan_path, folder)
        if self.is_trained:
            for source in (self.model_path, self.tensorboard_path):
                shutil.copytree(source, folder / source.name)
        else:
            for checkpoint in self._checkpoints():
                shutil.copy(checkpoint, folder)

    def fetch(self) -> None:
        """Makes all of its files readable on this machine."""
        self.workspace.fetch(self.path)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held while the run is trained or scored."""
        with self.workspace.lock(f"run-{self.id}", f"another job that is working on run {self.id}"):
            self.fetch()
            yield

    @property
    def is_locked(self) -> bool:
        return self.workspace.is_locked(f"run-{self.id}")

    @cached_property
    def record(self) -> RunRecord:
        return read_checked(self.record_path, RunRecord)

    @cached_property
    def settings(self) -> Settings:
        return Settings().updated(read_config(self.config_path))

    @property
    def series(self) -> str:
        return self.record["series"]

    @property
    def parent(self) -> "Run | None":
        """The run whose weights this one began from. It may have been pruned since."""
        parent_id = self.record["parent"]
        return Run(self.workspace, parent_id) if parent_id else None

    @property
    def parent_id(self) -> str | None:
        """The id of the run, or of the model from elsewhere, that this one began from."""
        return self.record["parent_model"]["id"] if "parent_model" in self.record else self.record["parent"]

    @property
    def parent_model_path(self) -> Path | None:
        """The folder of the model that it began from. `workspace.fetch` makes it readable."""
        if "parent_model" in self.record:
            return self.workspace.parents_path / self.record["parent_model"]["id"]
        return self.parent._model_folder if self.parent else None

    @property
    def fine_tunes(self) -> bool:
        """Whether it descends from a shipped model, or from one in a folder or at a URL."""
        return self.record.get("fine_tunes", False)

    @property
    def dataset_path(self) -> Path | str:
        """A string for a URL outside the workspace."""
        stored = self.record["dataset_path"]
        return stored if "://" in stored else self.workspace.path / stored

    def dataset(self) -> Dataset | None:
        """The dataset that it was trained on, unless that has been removed or replaced."""
        dataset = Dataset.find(self.workspace.address_of(self.dataset_path))
        return dataset if dataset and dataset.manifest["digest"] == self.record["dataset"]["digest"] else None

    def save_dataset_path(self, dataset_path: str) -> None:
        """Points the run at the same dataset in another place. The caller holds the workspace's lock `runs`."""
        self.record["dataset_path"] = dataset_path
        write_record(self.record_path, self.record, only_writer=True)

    @property
    def is_planned(self) -> bool:
        return self.plan_path.exists()

    def plan(self) -> Plan:
        return read_checked(self.plan_path, Plan)

    def save_plan(self, plan: Plan) -> None:
        write_record(self.plan_path, plan, only_writer=True)
        self.workspace.commit(self.plan_path)

    def _checkpoints(self) -> list[Path]:
        return list(self.path.glob(f"{self.checkpoint_path.stem}*"))

    def commit_checkpoint(self) -> None:
        """Lets another machine go on from the checkpoint that was just written."""
        if not self.workspace.is_remote:
            return
        for earlier in set(self._checkpoints()) - {
            self.checkpoint_path
        }:  # The bucket has it until the new one is whole.
            earlier.unlink()
        try:
            self.workspace.commit(self.checkpoint_path)
        except StoreUnavailable as error:
            log.warning("Training goes on, but this checkpoint is not stored. %s", error)

    def discard_checkpoints(self) -> None:
        """Only for a run that has its model."""
        remove_leftovers(self.path, self.checkpoint_path.name)
        for checkpoint in {self.checkpoint_path, *self._checkpoints()}:
            self.workspace.remove(checkpoint)

    @property
    def is_trained(self) -> bool:
        return self._model_folder.is_dir()

    def require_trained(self) -> None:
        if not self.is_trained:
            raise SheError(f"Run {self.id} has no model yet. Repeat the command that began it, and it will go on.")

    def training(self) -> TrainingRecord:
        self.require_trained()
        return read_checked(self._model_folder / _TRAINING_RECORD, TrainingRecord)

    @contextmanager
    def saving_model(self, training: TrainingRecord) -> Iterator[Path]:
        """Yields a folder to fill. It becomes the run's model when the block ends, and the checkpoints go."""
        with atomic_folder(self._model_folder) as folder:
            yield folder
            write_record(folder / _TRAINING_RECORD, training)
        self.workspace.commit(self.path)
        self.discard_checkpoints()

    def results(self, folder: Path | None = None) -> Results:
        """The results in a folder that `evaluate` returned. By default they are the run's own, on its test rows."""
        return Results(folder or self.path, self.workspace)

    def other_results(self, key: str) -> Results:
        """The place for results on other data or with other settings, of which `key` is a digest."""
        return Results(self.path / "evaluations" / key, self.workspace)

    @property
    def is_evaluated(self) -> bool:
        return self.results().has_scores

    def metrics(self, folder: Path | None = None) -> Metrics:
        results = self.results(folder)
        if results.path == self.path and not results.has_scores:
            raise SheError(f"Run {self.id} has no scores yet. Run `she evaluate {self.id}` first.")
        return results.metrics()

    def predictions(self, folder: Path | None = None, columns: list[str] | None = None) -> pa.Table:
        return self.results(folder).predictions(columns)

    def summaries(self) -> list[str]:
        """What its model wrote for each of its own test rows."""
        model = self.metrics()["model"]
        summaries: list[str] = self.predictions(columns=[model])[model].to_pylist()
        return summaries

    def save_decision(self, decision: Decision) -> None:
        """Keeps a copy of the series' decision on this run, which goes wherever the run is published."""
        if not self.promotion_path.exists():  # It is decided only once.
            write_record(self.promotion_path, {"format_version": FORMAT_VERSION, **decision}, only_writer=True)


class Workspace(Place):
    def __init__(self, path: str | Path = DEFAULT_WORKSPACE) -> None:
        super().__init__(path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Workspace) and self.location == other.location

    def __hash__(self) -> int:
        return hash(self.location)

    @property
    def index_path(self) -> Path:
        """The page that lists every series and run."""
        return self.path / "index.html"

    @property
    def server_path(self) -> Path:
        """The folder of the workspace's own Prefect server."""
        return self._home / "prefect"

    @property
    def parents_path(self) -> Path:
        """Holds one copy of each model from elsewhere that a run began from, under its id."""
        return self.path / "parents"

    def keep_parent(self, model_id: str, folder: Path) -> None:
        """Lets runs resume and repeat whatever becomes of `folder`. The caller holds the lock `runs`."""
        if not (self.parents_path / model_id).exists():
            with atomic_folder(self.parents_path / model_id) as copy:
                copy_contents(folder, copy)

    def key(self) -> str:
        """A short name that no other workspace has.

        Two machines may have a workspace under one path, and a copy has the original's files, so both count.
        """
        identity = self.path / "identity"
        with self.lock("identity"):
            if not identity.exists():
                write_text(identity, uuid.uuid4().hex, only_writer=True)
        return digest(identity.read_text(), self.location)[:8]

    def require_usable(self) -> None:
        if self.is_remote:
            self.refresh()
            return
        if self.path.is_file():
            raise SheError(f"{self.path} is a file, so it cannot be a workspace. Name a new or empty folder.")
        # Listing first: another process that is creating it writes the marker before anything else.
        if self.path.exists() and any(self.path.iterdir()) and not (self.path / WORKSPACE_MARKER).exists():
            raise SheError(f"{self.path} holds other files, so it cannot be a workspace. Name a new or empty folder.")

    def create(self) -> None:
        """Makes the folder a workspace, unless it is one."""
        self.require_usable()
        if self.is_remote:
            self._mirror.claim()
            return
        claim_folder(self.path)
        gitignore = self.path / ".gitignore"
        if not (gitignore.exists() and gitignore.stat().st_size):  # A kill or a full disk can leave it empty.
            (self.path / WORKSPACE_MARKER).touch()
            gitignore.write_text("*\n")

    @contextmanager
    def created_unless_unused(self) -> Iterator[None]:
        """A workspace made for a job that fails before its first dataset is taken away again."""
        existed = self.is_remote or self.path.exists()
        self.create()
        try:
            yield
        except SheError:
            if not existed and not self._is_in_use():
                shutil.rmtree(self.path, ignore_errors=True)
            raise

    def _is_in_use(self) -> bool:
        """Whether it holds a series or a run, or its server is running."""
        return any(any(self.path.glob(pattern)) for pattern in ("series/*", "runs/*", "prefect/address"))

    def series_path(self, name: str) -> Path:
        require_series_name(name)
        return self.path / "series" / name

    def series_names(self) -> list[str]:
        return sorted(folder.name for folder in self.path.glob("series/[!.]*"))

    def runs(self, series: str | None = None) -> list[Run]:
        """Oldest first, unfinished ones too."""
        runs = [Run(self, record.parent.name) for record in self.path.glob(f"runs/[!.]*/{_RUN_RECORD}")]
        if series is not None:
            runs = [run for run in runs if run.series == series]
        return sorted(runs, key=lambda run: run.record["created"])
