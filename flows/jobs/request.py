"""What a user asks of the whole job. It is plain data without credentials, so that Prefect may record it."""

import sysconfig
from dataclasses import dataclass, field, replace
from typing import Any

from flows.jobs.storage.series import Series, join_series
from flows.jobs.workspace import DEFAULT_WORKSPACE, Workspace
from pipelines.beam.runner import LOCAL_RUNNER, BeamRunner
from pipelines.languages.catalogue import language_named
from pipelines.sources.locations import identity, is_remote, resolved
from schemas.errors import SheError
from schemas.io.credentials import hide
from schemas.io.folders import local_folder
from schemas.presets import DEFAULT_PRESET, settings_of
from schemas.settings import Settings, flatten


@dataclass(frozen=True)
class Request:
    # With none, the running Python's standard library.
    sources: list[str] = field(default_factory=list)
    workspace: str = DEFAULT_WORKSPACE
    name: str | None = None
    preset: str = DEFAULT_PRESET
    # Changes to the preset, under dotted or nested keys.
    settings: dict[str, Any] = field(default_factory=dict)
    # Parser processes. 0 is one for each core.
    workers: int = 0
    runner: str = LOCAL_RUNNER
    runner_options: list[str] = field(default_factory=list)
    # An fsspec URL that each finished run is copied to.
    publish: str | None = None

    def full_settings(self) -> Settings:
        return settings_of(self.preset, self.settings)

    def beam_runner(self) -> BeamRunner:
        return BeamRunner(self.runner, self.workers, self.runner_options)

    def checked(self) -> "Request":
        """The same request, valid, free of credentials, and meaning the same from any folder. It writes nothing."""
        workspace, changes, data = Workspace(self.workspace), flatten(self.settings), self.full_settings().data
        if data.language:
            language_named(data.language)
        if self.name is not None:
            workspace.series_path(self.name)
        if not self.sources:
            changes["data.language"] = "python"
        named = dict.fromkeys(self.sources or [sysconfig.get_path("stdlib")])
        if len({hide(source) for source in named}) < len(named):
            raise SheError("Two sources differ only in their credentials or query. Download one of them first.")
        sources = list(dict.fromkeys(resolved(hide(source)) for source in named))
        if any(f"{source}/".startswith(f"{workspace.path}/") for source in sources):
            raise SheError(f"The workspace {workspace.path} is never read as a source. Name another --workspace.")
        if data.exclude_corpus:
            changes["data.exclude_corpus"] = [resolved(hide(source)) for source in data.exclude_corpus]
        publish = self.publish and (
            hide(self.publish) if is_remote(self.publish) else str(local_folder(self.publish, "--publish"))
        )
        return replace(self, sources=sources, workspace=str(workspace.path), settings=changes, publish=publish)

    def series(self) -> Series:
        """Joins or starts the series of a checked request."""
        return join_series(Workspace(self.workspace), [identity(source) for source in self.sources], self.name)
