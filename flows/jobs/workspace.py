"""The workspace: where series and runs live, and the locks that let several processes share it."""

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from flows.jobs.storage.locks import is_held
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import WORKSPACE_MARKER, read_record
from schemas.io.folders import claim_folder, local_folder
from schemas.io.parquet import read_table
from schemas.runs import Metrics, RunRecord, TrainingRecord
from schemas.settings import Settings
from schemas.settings_file import read_config

log = logging.getLogger("she")

DEFAULT_WORKSPACE = "she-workspace"
SERIES_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}")


@dataclass(frozen=True)
class Run:
    workspace: "Workspace"
    id: str

    @property
    def path(self) -> Path:
        return self.workspace.path / "runs" / self.id

    @property
    def model_path(self) -> Path:
        return self.path / "model"

    @cached_property
    def record(self) -> RunRecord:
        record: RunRecord = read_record(self.path / "run.json")
        return record

    @cached_property
    def settings(self) -> Settings:
        return Settings().updated(read_config(self.path / "config.toml"))

    @property
    def series(self) -> str:
        return self.record["series"]

    @property
    def is_trained(self) -> bool:
        return self.model_path.is_dir()

    @property
    def is_evaluated(self) -> bool:
        return (self.path / "metrics.json").is_file()

    def training(self) -> TrainingRecord:
        if not self.is_trained:
            raise SheError(f"Run {self.id} has no model yet. Repeat the command that began it, and it will go on.")
        record: TrainingRecord = read_record(self.model_path / "training.json")
        return record

    def metrics(self, folder: Path | None = None) -> Metrics:
        if not (folder or self.is_evaluated):
            raise SheError(f"Run {self.id} has no scores yet. Run `she evaluate {self.id}` first.")
        metrics: Metrics = read_record((folder or self.path) / "metrics.json")
        return metrics

    def predictions(self, folder: Path | None = None, columns: list[str] | None = None) -> pa.Table:
        folder = folder or self.path
        fix = f"Delete {folder / 'metrics.json'} and evaluate again."
        return read_table(folder / "predictions.parquet", fix, columns)

    def discard_checkpoints(self) -> None:
        for file in self.path.glob("checkpoint*"):
            file.unlink(missing_ok=True)

    @property
    def dataset_path(self) -> Path:
        return self.workspace.path / self.record["dataset_path"]

    def dataset(self) -> Dataset | None:
        """The dataset that it was trained on, unless that has been removed or replaced."""
        dataset = Dataset.open(self.dataset_path) if self.dataset_path.exists() else None
        return dataset if dataset and dataset.manifest["digest"] == self.record["dataset"]["digest"] else None


class Workspace:
    def __init__(self, path: str | Path = DEFAULT_WORKSPACE) -> None:
        self.path = local_folder(path, "--workspace")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Workspace) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)

    def require_usable(self) -> None:
        if self.path.is_file():
            raise SheError(f"{self.path} is a file, so it cannot be a workspace. Name a new or empty folder.")
        # Listing first: another process that is creating it writes the marker before anything else.
        if self.path.exists() and any(self.path.iterdir()) and not (self.path / WORKSPACE_MARKER).exists():
            raise SheError(f"{self.path} holds other files, so it cannot be a workspace. Name a new or empty folder.")

    def create(self) -> None:
        self.require_usable()
        claim_folder(self.path)
        ignoring = self.path / ".gitignore"
        if not (ignoring.exists() and ignoring.stat().st_size):  # A kill or a full disk can leave it empty.
            (self.path / WORKSPACE_MARKER).touch()
            ignoring.write_text("*\n")

    @contextmanager
    def created_unless_unused(self) -> Iterator[None]:
        """A workspace made for a job that fails before its first dataset is taken away again."""
        existed = self.path.exists()
        self.create()
        try:
            yield
        except SheError:
            in_use = ("series/*", "runs/*", "prefect/address")
            if not existed and not any(any(self.path.glob(pattern)) for pattern in in_use):
                shutil.rmtree(self.path, ignore_errors=True)
            raise

    def _lock_path(self, name: str) -> Path:
        return self.path / "locks" / f"{name}.lock"

    @contextmanager
    def lock(self, name: str, waiting_for: str = "") -> Iterator[None]:
        """The kernel frees a lock when its holder dies, so none is ever stale."""
        if waiting_for and self.is_locked(name):
            log.info("Waiting for %s.", waiting_for)
        with FileLock(self._lock_path(name)):
            yield

    def is_locked(self, name: str) -> bool:
        return is_held(self._lock_path(name))

    def series_path(self, name: str) -> Path:
        if not SERIES_NAME.fullmatch(name):
            raise SheError(f"{name!r} cannot name a series. Use letters, digits, dots, dashes and underscores.")
        return self.path / "series" / name

    def series_names(self) -> list[str]:
        return sorted(folder.name for folder in self.path.glob("series/[!.]*"))

    def runs(self, series: str | None = None) -> list[Run]:
        """Oldest first, unfinished ones too."""
        runs = [Run(self, record.parent.name) for record in self.path.glob("runs/[!.]*/run.json")]
        return sorted((run for run in runs if series in (None, run.series)), key=lambda run: run.record["created"])
