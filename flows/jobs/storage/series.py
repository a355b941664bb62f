"""A series: which sources it follows, and which run is its champion."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from typing_extensions import TypedDict

from flows.jobs.storage.shipped import shipped_models
from flows.jobs.workspace import Run, Workspace
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, atomic_folder, write_record
from schemas.io.records import read_checked
from schemas.runs import Decision

# What can stand for a run's id.
RUN_ALIASES = ("latest", "champion")
_SERIES_RECORD = "series.json"
_CHAMPION_RECORD = "champion.json"
# The `_` and the space in `my_code v2`, which gives the series `my-code-v2`.
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9.]+")
_LONGEST_STEM = 60


class SeriesRecord(TypedDict):
    """`series.json`"""

    format_version: int
    sources: list[str]


class ChampionRecord(TypedDict):
    """`champion.json`"""

    format_version: int
    # Every champion in turn. Rolling back removes the last.
    champions: list[str]
    decisions: dict[str, Decision]


@dataclass(frozen=True)
class Series:
    workspace: Workspace
    name: str

    @property
    def path(self) -> Path:
        return self.workspace.series_path(self.name)

    @property
    def base_summaries_path(self) -> Path:
        """A cache of what the base model wrote for the rows that the series' runs were scored on."""
        return self.path / "base-summaries"

    def sources(self) -> set[str]:
        """The identity of every source that has joined it."""
        path = self.path / _SERIES_RECORD
        return set(read_checked(path, SeriesRecord)["sources"]) if path.exists() else set()

    def record(self) -> ChampionRecord:
        path = self.path / _CHAMPION_RECORD
        if not path.exists():
            return {"format_version": FORMAT_VERSION, "champions": [], "decisions": {}}
        return read_checked(path, ChampionRecord)

    def save(self, record: ChampionRecord) -> None:
        """The caller holds the lock on the series' champion."""
        write_record(self.path / _CHAMPION_RECORD, record, only_writer=True)

    def champion(self) -> Run | None:
        champions = self.record()["champions"]
        return Run(self.workspace, champions[-1]) if champions else None


def _all_series(workspace: Workspace) -> list[Series]:
    return [Series(workspace, name) for name in workspace.series_names()]


def _new_name(workspace: Workspace, source: str) -> str:
    """The source's own name, with a number if a series has that already."""
    stem = _NOT_IN_NAME.sub("-", PurePosixPath(source).name).strip(".-")[:_LONGEST_STEM] or "corpus"
    taken = {name.lower() for name in workspace.series_names()}
    name = stem
    number = 1
    while name.lower() in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def name_for_sources(workspace: Workspace, identities: Sequence[str], namesake: str = "") -> str:
    """The series that shares a source. Otherwise a new name, after `namesake` or the first source."""
    sharing = [series.name for series in _all_series(workspace) if series.sources().intersection(identities)]
    if len(sharing) > 1:
        raise SheError(f"These sources belong to the series {' and '.join(sharing)}. Choose one with --name.")
    return sharing[0] if sharing else _new_name(workspace, namesake or identities[0])


def join_series(workspace: Workspace, identities: Sequence[str], name: str | None) -> Series:
    """The named series, else the one that shares a source, else a new one."""
    with workspace.lock("series"):
        series = Series(workspace, name_for_sources(workspace, identities) if name is None else name)
        record = SeriesRecord(format_version=FORMAT_VERSION, sources=sorted(series.sources().union(identities)))
        if series.path.exists():
            write_record(series.path / _SERIES_RECORD, record, only_writer=True)
        else:
            # Create the folder and its record together, or a kill leaves an empty series that blocks this name.
            with atomic_folder(series.path) as folder:
                write_record(folder / _SERIES_RECORD, record)
    return series


def only_series(workspace: Workspace, name: str | None) -> Series:
    """The named series, or the only one that has a champion."""
    candidates = [series for series in _all_series(workspace) if name in (None, series.name) and series.champion()]
    if len(candidates) > 1:
        names = ", ".join(series.name for series in candidates)
        raise SheError(f"The series {names} each have a champion. Choose one with --name.")
    if candidates:
        return candidates[0]
    fix = "`she evaluate` makes a series' first run its champion." if workspace.runs(name) else "Run `she run` first."
    raise SheError(f"{name or workspace.location} has no champion yet. {fix}")


def find_run(workspace: Workspace, id_or_alias: str, series: str | None = None) -> Run:
    """The run with that id, or the `latest` trained one, or the `champion`."""
    if id_or_alias == "champion":
        champion = only_series(workspace, series).champion()
        assert champion is not None
        return champion
    runs = workspace.runs(series)
    if id_or_alias in shipped_models():
        raise SheError(f"{id_or_alias} is a shipped model, and this needs a run. `she runs` lists them.")
    if id_or_alias == "latest":
        wanted = "trained run"
        matches = [run for run in runs if run.is_trained]
    else:
        wanted = f"run {id_or_alias}"
        matches = [run for run in runs if run.id == id_or_alias]
    if not matches:
        hint = "`she runs` lists them." if runs else "Make one with `she run`, or with `she train DATASET`."
        raise SheError(f"{workspace.location} has no {wanted}. {hint}")
    return matches[-1]
