"""Keeps a series' disk bounded: equal files are stored once, and old runs and attempts go."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from flows.jobs.report import write_index
from flows.jobs.storage.prune import prune
from flows.jobs.workspace import Run, Workspace
from flows.nightly.journal import SUCCESSES, Attempt, Journal, now
from schemas.io.files import atomic_file

# Files of these kinds are written once and replaced whole, so a change through one name never shows under another.
_WRITTEN_ONCE = (".parquet", ".safetensors")


def _large_files(run: Run) -> Iterator[Path]:
    """Those of its model, and of its dataset unless that is the user's own."""
    folders = [run.model_path]
    if isinstance(run.dataset_path, Path) and run.dataset_path.is_relative_to(run.workspace.path):
        folders.append(run.dataset_path)
    for folder in folders:
        yield from (file for file in folder.rglob("*") if file.suffix in _WRITTEN_ONCE)


def _replace_by_link(file: Path, equal: Path) -> None:
    with atomic_file(file, only_writer=True, flush=False) as scratch:
        os.link(equal, scratch)


def store_once(run: Run) -> None:
    """Makes each of the run's shards and weights a hard link to an equal file of its series, if there is one."""
    if run.workspace.is_remote:
        return
    # Some file systems have no hard links, and then each keeps its copy.
    with run.workspace.lock("runs"), suppress(OSError):
        others = [other for other in run.workspace.runs(run.series) if other != run]
        by_name_and_size = defaultdict(list)
        for file in (file for other in reversed(others) for file in _large_files(other)):
            by_name_and_size[file.name, file.stat().st_size].append(file)
        for file in list(_large_files(run)):
            candidates = by_name_and_size[file.name, file.stat().st_size]
            if any(file.samefile(candidate) for candidate in candidates):
                continue
            equal = next((each for each in candidates if filecmp.cmp(file, each, shallow=False)), None)
            if equal:
                _replace_by_link(file, equal)


def prune_runs(workspace: Workspace, keep: int, series: str | None = None) -> list[Path]:
    """Spares the run of each series' last good attempt, which is an old one if the corpus has gone back."""
    last_good = [Journal(workspace, name).last(*SUCCESSES) for name in workspace.series_names()]
    spared = {attempt["run_id"] for attempt in last_good if attempt and attempt["run_id"]}
    removed = prune(workspace, keep, series, spared)
    if removed:
        write_index(workspace)
    return removed


def prune_journal(journal: Journal, days: int) -> list[Attempt]:
    """Removes and returns the attempts that are older, except the two that `she check` reads."""
    needed = [journal.last(*SUCCESSES), journal.last(*SUCCESSES, "failed")]
    limit = now() - timedelta(days=days)
    old = [attempt for attempt in journal.newest_first() if datetime.fromisoformat(attempt["started"]) < limit]
    removed = [attempt for attempt in old if attempt not in needed]
    for attempt in removed:
        journal.remove(attempt["id"])
    return removed
