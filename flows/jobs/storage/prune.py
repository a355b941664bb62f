from pathlib import Path

from flows.jobs.storage.series import Series
from flows.jobs.workspace import Workspace
from pipelines.preprocess import clear_caches
from schemas.errors import SheError
from schemas.io.files import remove_folder


def _prune_series(series: Series, keep: int) -> list[Path]:
    workspace, champion = series.workspace, series.champion()
    runs = workspace.runs(series.name)
    trained = [run for run in runs if run.is_trained]
    kept = {run.id for run in trained[max(0, len(trained) - keep) :]} | ({champion.id} if champion else set())
    # An unfinished run that is newer than all finished ones can still be resumed, and needs its parent for that.
    resumable = runs[runs.index(trained[-1]) + 1 :] if trained else runs
    for run in runs:
        if run in resumable or workspace.is_locked(f"run-{run.id}"):
            kept |= {run.id, run.record["parent"] or run.id}
    needed = {run.dataset_path for run in runs if run.id in kept}
    doomed = [run.path for run in runs if run.id not in kept]
    doomed += sorted(set(series.path.glob("datasets/[!.]*")) - needed)
    for folder in doomed:
        remove_folder(folder)
    clear_caches(series.path)
    return doomed


def prune(workspace: Workspace, keep: int, series: str | None = None) -> list[Path]:
    """Removes all runs but each series' newest `keep` and its champion, and the data that only they used."""
    if series and series not in workspace.series_names():
        raise SheError(f"{workspace.path} has no series {series}. `she runs` lists them.")
    removed = []
    for name in [series] if series else workspace.series_names():
        with (
            workspace.lock(f"flow-{name}", f"the current run of {name}"),
            workspace.lock(f"data-{name}"),
            workspace.lock(f"champion-{name}"),
            workspace.lock("runs"),
        ):
            removed += _prune_series(Series(workspace, name), keep)
    return removed
