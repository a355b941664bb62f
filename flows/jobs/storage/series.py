"""A series: which sources it follows, and which run is its champion."""

import itertools
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypedDict

from flows.jobs.workspace import Run, Workspace
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, atomic_folder, read_record, remove_leftovers, write_record
from schemas.runs import Decision

# What can stand for a run's id.
RUN_ALIASES = ("latest", "champion")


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

    def sources(self) -> set[str]:
        record = self.path / "series.json"
        return set(read_record(record)["sources"]) if record.exists() else set()

    def record(self) -> ChampionRecord:
        empty: ChampionRecord = {"format_version": FORMAT_VERSION, "champions": [], "decisions": {}}
        return read_record(self.path / "champion.json") if (self.path / "champion.json").exists() else empty

    def save(self, record: ChampionRecord) -> None:
        remove_leftovers(self.path, "champion.json")
        write_record(self.path / "champion.json", record)

    def champion(self) -> Run | None:
        champions = self.record()["champions"]
        return Run(self.workspace, champions[-1]) if champions else None


def _new_name(workspace: Workspace, source: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9.]+", "-", PurePosixPath(source).name).strip(".-")[:60] or "corpus"
    taken = {name.lower() for name in workspace.series_names()}
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name.lower() not in taken)


def join_series(workspace: Workspace, identities: Sequence[str], name: str | None) -> Series:
    """The named series, else the one that shares a source, else a new one."""
    with workspace.lock("series"):
        if name is None:
            sharing = [each for each in workspace.series_names() if Series(workspace, each).sources() & {*identities}]
            if len(sharing) > 1:
                raise SheError(f"These sources belong to the series {' and '.join(sharing)}. Choose one with --name.")
            name = sharing[0] if sharing else _new_name(workspace, identities[0])
        series = Series(workspace, name)
        sources = sorted(series.sources() | {*identities})
        # A new folder without its record would hold the name, and no source would ever join it.
        with nullcontext(series.path) if series.path.exists() else atomic_folder(series.path) as folder:
            remove_leftovers(folder, "series.json")
            write_record(folder / "series.json", {"format_version": FORMAT_VERSION, "sources": sources})
    return series


def only_series(workspace: Workspace, name: str | None) -> Series:
    """The named series, or the only one that has a champion."""
    names = [each for each in workspace.series_names() if name in (None, each) and Series(workspace, each).champion()]
    if not names:
        fix = (
            "`she evaluate` makes a series' first run its champion." if workspace.runs(name) else "Run `she run` first."
        )
        raise SheError(f"{name or workspace.path} has no champion yet. {fix}")
    if len(names) > 1:
        raise SheError(f"The series {', '.join(names)} each have a champion. Choose one with --name.")
    return Series(workspace, names[0])


def find_run(workspace: Workspace, reference: str, series: str | None = None) -> Run:
    """`reference` is an id, `latest` or `champion`."""
    if reference == "champion":
        champion = only_series(workspace, series).champion()
        assert champion is not None
        return champion
    runs = workspace.runs(series)
    matches = [run for run in runs if (run.is_trained if reference == "latest" else run.id == reference)]
    if not matches:
        hint = "`she runs` lists them." if runs else "Make one with `she run`, or with `she train DATASET`."
        raise SheError(
            f"{workspace.path} has no {'trained run' if reference == 'latest' else f'run {reference}'}. {hint}"
        )
    return matches[-1]
