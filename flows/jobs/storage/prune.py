"""Removes old runs, and the datasets that only they used."""

import shutil
from collections.abc import Collection
from pathlib import Path

from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from pipelines.preprocess import clear_caches
from schemas.errors import SheError


def _ids_to_keep(series: Series, runs: list[Run], keep: int) -> set[str]:
    trained = [run for run in runs if run.is_trained]
    newest = trained[-keep:] if keep > 0 else []
    kept = {run.id for run in newest}
    champion = series.champion()
    if champion:
        kept.add(champion.id)
    # An unfinished run that is newer than all finished ones can still be resumed, and needs its parent for that.
    resumable = runs[runs.index(trained[-1]) + 1 :] if trained else runs
    # A job that fails every night must not fill the disk with them.
    resumable = resumable[-max(keep, 1) :]
    for run in runs:
        if run in resumable or run.is_locked:
            kept.add(run.id)
            if run.parent:
                kept.add(run.parent.id)
    return kept


def _prune_series(series: Series, keep: int, spared: Collection[str]) -> list[Path]:
    runs = series.workspace.runs(series.name)
    kept = _ids_to_keep(series, runs, keep).union(spared)
    needed_datasets = {run.dataset_path for run in runs if run.id in kept}
    unneeded = [run.path for run in runs if run.id not in kept]
    unneeded += sorted(set(series.path.glob("datasets/[!.]*")).difference(needed_datasets))
    for folder in unneeded:
        series.workspace.remove(folder)
    clear_caches(series.path, series.workspace.address_of(series.path / "stage"))
    shutil.rmtree(series.base_summaries_path, ignore_errors=True)
    return unneeded


def _prune_parents(workspace: Workspace) -> list[Path]:
    needed = {run.parent_model_path for run in workspace.runs()}
    unneeded = [folder for folder in sorted(workspace.parents_path.glob("[!.]*")) if folder not in needed]
    for folder in unneeded:
        workspace.remove(folder)
    return unneeded


def prune(workspace: Workspace, keep: int, series: str | None = None, spared: Collection[str] = ()) -> list[Path]:
    """Keeps each series' newest `keep` runs, its champion and those `spared`. The rest go, with their data."""
    if series and series not in workspace.series_names():
        raise SheError(f"{workspace.location} has no series {series}. `she runs` lists them.")
    removed = []
    for name in [series] if series else workspace.series_names():
        with (
            workspace.lock(f"flow-{name}", f"the current run of {name}"),
            workspace.lock(f"data-{name}"),
            workspace.lock(f"champion-{name}"),
            workspace.lock("runs"),
        ):
            removed += _prune_series(Series(workspace, name), keep, spared)
            removed += _prune_parents(workspace)
    return removed
