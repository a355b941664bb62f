"""What a user asks of the whole job. It is plain data without credentials, so that Prefect may record it."""

import os
import sysconfig
from collections.abc import Callable
from dataclasses import field, fields, replace
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from flows.jobs.storage.model_folders import is_location, public_location
from flows.jobs.storage.series import Series, join_series
from flows.jobs.workspace import DEFAULT_WORKSPACE, Workspace, require_series_name
from pipelines.beam.runner import LOCAL_RUNNER, BeamRunner
from pipelines.languages.catalogue import language_named
from pipelines.sources.locations import identity, is_remote, resolved
from schemas.errors import SheError
from schemas.io.credentials import hide
from schemas.io.folders import local_folder
from schemas.presets import DEFAULT_PRESET, settings_of
from schemas.settings import Settings, flatten

# A folder or a URL, which a caller may also give as a `Path`.
Location = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]


def _mistake_in(error: ValidationError) -> SheError:
    """It never quotes the value, which may hold credentials."""
    names = [each.name for each in fields(Request)]
    problem = error.errors()[0]
    if problem["type"].startswith("unexpected"):
        return SheError(f"A Request has no field {problem['loc'][0]}. Its fields are {', '.join(names)}.")
    name, *within = problem["loc"]
    if isinstance(name, int):  # It was passed by position.
        name = names[name]
    key = name + "".join(f"[{part}]" for part in within)
    return SheError(f"The Request's {key} {problem['msg'].removeprefix('Input ')}.")


def _public_sources(sources: list[str], workspace: Workspace) -> list[str]:
    """Each source once, without its credentials, and meaning the same from any folder."""
    hidden = [hide(source) for source in sources]
    if len(set(hidden)) < len(set(sources)):
        raise SheError("Two sources differ only in their credentials or query. Download one of them first.")
    public = list(dict.fromkeys(resolved(source) for source in hidden))
    if any(f"{source}/".startswith(f"{workspace.location}/") for source in public):
        raise SheError(f"The workspace {workspace.location} is never read as a source. Name another --workspace.")
    return public


def _public_destination(publish: str) -> str:
    if is_remote(publish):
        return hide(publish)
    return str(local_folder(publish, "--publish"))


@dataclass(frozen=True, config=ConfigDict(extra="forbid", hide_input_in_errors=True))
class Request:
    """Types are checked as it is made, and all the rest by `checked`."""

    # With none, the running Python's standard library.
    sources: list[Location] = field(default_factory=list)
    workspace: Location = DEFAULT_WORKSPACE
    name: str | None = None
    preset: str = DEFAULT_PRESET
    # Changes to the preset, under dotted or nested keys.
    settings: dict[str, Any] = field(default_factory=dict)
    # Parser processes. 0 is one for each core.
    workers: int = 0
    runner: str = LOCAL_RUNNER
    runner_options: list[str] = field(default_factory=list)
    # An fsspec URL that each finished run is copied to.
    publish: Location | None = None

    # Not a field, so that no copy or record of a request can claim it.
    _is_checked: ClassVar[bool] = False

    @model_validator(mode="wrap")
    @classmethod
    def _explain_mistake(cls, arguments: Any, validate: Callable[[Any], "Request"]) -> "Request":
        try:
            return validate(arguments)
        except ValidationError as error:
            raise _mistake_in(error) from None

    def full_settings(self) -> Settings:
        """The preset, with the changes."""
        return settings_of(self.preset, self.settings)

    def beam_runner(self) -> BeamRunner:
        return BeamRunner(self.runner, self.workers, self.runner_options)

    def checked(self) -> "Request":
        """The same request, valid, free of credentials, and meaning the same from any folder. It writes nothing."""
        if self._is_checked:
            return self
        workspace = Workspace(self.workspace)
        settings = self.full_settings()
        data = settings.data
        # These two raise on a name that will not do.
        if data.language:
            language_named(data.language)
        if self.name is not None:
            require_series_name(self.name)

        sources = _public_sources(self.sources or [sysconfig.get_path("stdlib")], workspace)
        changes = flatten(self.settings)
        if not self.sources:
            changes["data.language"] = "python"
        if data.exclude_corpus:
            changes["data.exclude_corpus"] = [resolved(hide(source)) for source in data.exclude_corpus]
        if is_location(settings.train.start_from):
            changes["train.start_from"] = public_location(settings.train.start_from)
        publish = _public_destination(self.publish) if self.publish else None
        request = replace(self, sources=sources, workspace=workspace.location, settings=changes, publish=publish)
        object.__setattr__(request, "_is_checked", True)
        return request

    def series(self) -> Series:
        """Joins or starts the series of a checked request."""
        return join_series(Workspace(self.workspace), [identity(source) for source in self.sources], self.name)
