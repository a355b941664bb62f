"""`she.toml`: a whole job in one file."""

import difflib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from flows.nightly import PROJECT_FILE
from schemas.errors import SheError
from schemas.hub_names import HUB_PREFIX
from schemas.io.records import first_problem
from schemas.settings import flatten
from schemas.settings_file import read_toml

Ending = Literal["finished", "unchanged", "failed", "cancelled"]

# One text may stand for a list of it.
_one_or_more = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Text = Annotated[str, Field(min_length=1)]
_Texts = Annotated[list[_Text], _one_or_more]
_Count = Annotated[int, Field(gt=0, lt=100_000)]


class _Table(BaseModel):
    # A value may be a secret, so no message quotes one.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, hide_input_in_errors=True)


class ScheduleTable(_Table):
    cron: _Text | None = None
    interval: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    timezone: _Text | None = None
    keep: _Count | None = None
    journal_days: _Count | None = None
    notify: _Texts = Field(default=[], repr=False)
    notify_on: Annotated[list[Ending], _one_or_more] = ["finished", "unchanged", "failed", "cancelled"]
    workspace_url: _Text | None = None


class JobTable(_Table):
    """The keys that are neither settings nor `preset`."""

    name: _Text | None = None
    sources: _Texts = []
    workspace: _Text | None = None
    publish: _Text | None = None
    workers: _Count | None = None
    runner: _Text | None = None
    runner_options: _Texts = []
    mlflow: _Text | None = Field(default=None, repr=False)
    schedule: ScheduleTable = ScheduleTable()


def _job_table(path: Path, values: dict[str, Any]) -> JobTable:
    try:
        return JobTable.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "extra_forbidden":
            known = ", ".join(ScheduleTable.model_fields)
            raise SheError(f"{path}: [schedule] has no key {problem['loc'][-1]}. It takes {known}.") from None
        raise SheError(f"{path}: {first_problem(error).replace(' String should', ' should')}.") from None


def _refuse_misplaced_keys(path: Path, settings: dict[str, Any]) -> None:
    """In TOML, a line that is added at the end of the file joins the last section."""
    for key in settings:
        name = key.rpartition(".")[2]
        if name in ScheduleTable.model_fields:
            raise SheError(f"{path}: {name} belongs in the section [schedule].")
        if key != "model.name" and name in JobTable.model_fields:
            raise SheError(f"{path}: {name} belongs at the top, above the first section.")
        close = difflib.get_close_matches(key.partition(".")[0], JobTable.model_fields, n=1, cutoff=0.8)
        if close:
            raise SheError(f"{path}: unknown key {key}. Did you mean {close[0]}?")


@dataclass(frozen=True)
class ProjectFile:
    path: Path
    # Naming a file is how a user trusts it.
    is_named: bool
    job: JobTable
    # Under dotted keys, as they are written, with `preset` among them.
    written_settings: dict[str, Any]

    @classmethod
    def read(cls, path: Path, is_named: bool) -> "ProjectFile":
        values = read_toml(path)
        job = {key: values.pop(key) for key in JobTable.model_fields if key in values}
        settings = flatten(values)
        _refuse_misplaced_keys(path, settings)
        return cls(path.parent.resolve() / path.name, is_named, _job_table(path, job), settings)

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def holds_a_job(self) -> bool:
        """A file of settings alone, such as a run's config.toml, says nothing of where things are."""
        return self.path.name == PROJECT_FILE or bool(self.job.model_fields_set)

    def locate(self, location: str) -> str:
        """A relative path starts at the file's folder, and a URL stays as it is."""
        if ":" in location:  # Without one it is no URL, and commands that only list runs are spared the import.
            from pipelines.sources.locations import is_remote

            if is_remote(location):
                return location
        return str(self.folder / os.path.expanduser(location))

    def _located_model(self, name: str) -> str:
        location = name.removeprefix(HUB_PREFIX)
        is_folder = location.startswith(".") or (self.folder / location / "config.json").is_file()
        could_be_path = location != name or "/" in location or location.startswith(".")
        return HUB_PREFIX + self.locate(location) if is_folder and could_be_path else name

    def settings(self) -> dict[str, Any]:
        """With every path made absolute. A value of the wrong type is left for validation to name."""
        settings = dict(self.written_settings)
        if not self.holds_a_job:
            return settings
        match settings.get("data.exclude_corpus"):
            case str(corpus):
                settings["data.exclude_corpus"] = [self.locate(corpus)]
            case list(corpora) if all(isinstance(corpus, str) for corpus in corpora):
                settings["data.exclude_corpus"] = [self.locate(corpus) for corpus in corpora]
        if isinstance(name := settings.get("model.name"), str):
            settings["model.name"] = self._located_model(name)
        if isinstance(parent := settings.get("train.start_from"), str) and not is_stored_model(parent):
            settings["train.start_from"] = self.locate(parent)
        return settings


def is_stored_model(reference: str) -> bool:
    """Whether this value of `train.start_from` needs nothing but the workspace and SHE itself."""
    from flows.jobs.storage.model_folders import NO_PARENT, STORED_ID
    from flows.jobs.storage.series import RUN_ALIASES
    from flows.jobs.storage.shipped import shipped_folder

    return reference in ("", NO_PARENT, *RUN_ALIASES) or bool(
        STORED_ID.fullmatch(reference) or shipped_folder(reference)
    )
