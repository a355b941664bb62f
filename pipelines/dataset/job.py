"""What a job tells its workers, and what it needs of a runner."""

import importlib.resources
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import xxhash

from pipelines.store import StoredPath
from schemas.errors import SheError
from schemas.settings import DataSettings


@cache
def installed_code() -> str:
    """A digest of all our code that preprocessing may run."""
    code = xxhash.xxh3_64()
    for package in ("pipelines", "schemas"):
        for file in sorted(Path(str(importlib.resources.files(package))).rglob("[!.]*.py")):
            code.update(file.read_bytes())
    return code.hexdigest()


@dataclass(frozen=True)
class Job:
    """All that a worker knows, besides its items."""

    # The parse cache, which outlives the job.
    stage: StoredPath
    # For the files that only this job needs.
    folder: StoredPath
    settings: DataSettings
    code: str

    def require_same_code(self) -> None:
        """Rows from other code would be cached as ours."""
        if installed_code() != self.code:
            raise SheError("A worker has another release of SHE than this machine. Install the same one on all.")

    def reading_settings(self, excluded: bool) -> DataSettings:
        """Only those that decide what is read, so that a change to a filter reads nothing again."""
        if excluded:
            return DataSettings(language=self.settings.language)
        columns = {name: value for name, value in vars(self.settings).items() if name.endswith("_column")}
        return DataSettings(language=self.settings.language, exclude=self.settings.exclude, **columns)


class Step(NamedTuple):
    """A linear chain of functions, each of which takes what the one before gave, and the job.

    The last gives JSON data. Any of them may be run twice on an item, so each writes whole files under its own names.
    """

    activity: str
    # By the names of their transforms.
    functions: Mapping[str, Callable[[Any, Job], Any]]
    # Whether its work is done in parser processes, and not in the worker's own memory.
    is_guarded: bool = False


class Runner(Protocol):
    @property
    def workers(self) -> int: ...

    def run(self, step: Step, items: Sequence[Any], job: Job) -> list[Any]:
        """The result of each item, in order."""

    def on_this_machine(self) -> "Runner":
        """For the items that other machines cannot read."""
