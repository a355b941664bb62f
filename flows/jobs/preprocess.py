"""Turns a request's sources into a dataset of its series."""

import logging
from pathlib import Path

from flows.jobs.request import Request
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Workspace
from pipelines.preprocess import build_dataset, rejections_in_words
from schemas.dataset import MANIFEST, SPLITS, Dataset
from schemas.errors import SheError, TransientError
from schemas.io.files import digest, remove_folder
from schemas.io.folders import local_folder

log = logging.getLogger("she")

_DATASET_ENTRIES = {MANIFEST, "README.md", "rejected", *SPLITS, ".DS_Store"}


def _holds_only_a_dataset(folder: Path) -> bool:
    try:
        Dataset.open(folder)
    except SheError:
        return False
    names = {entry.name for entry in folder.iterdir()}
    return names <= _DATASET_ENTRIES and all(file.match("part-*.parquet") for file in folder.glob("*/*"))


def _require_replaceable(out: Path, workspace: Workspace) -> None:
    is_unused = not out.exists() or (out.is_dir() and not any(out.iterdir()))
    if not (is_unused or _holds_only_a_dataset(out)):
        raise SheError(
            f"{out} holds files that are not a SHE dataset, and --out would replace them. Name a new folder."
        )
    if workspace.path.is_relative_to(out):
        raise SheError(f"The workspace {workspace.path} lies in --out {out}. Name a folder beside it.")


def _is_worth_keeping(series: Series, error: SheError) -> bool:
    """Whether a series whose preprocessing failed has a history, or parsed files that a retry can use."""
    if (series.path / "ledger").exists() or series.workspace.runs(series.name):
        return True
    return isinstance(error, TransientError) and any(series.path.glob("stage/*/*"))


def _build(request: Request, series: Series, out: Path | None) -> Dataset:
    workspace = series.workspace
    with (
        workspace.lock(f"data-{series.name}", f"another job that is preprocessing {series.name}"),
        workspace.lock(f"out-{digest(str(out or series.path))}"),
    ):
        try:
            earlier = (run.dataset_path for run in workspace.runs(series.name))
            settings = request.full_settings().data
            return build_dataset(request.sources, settings, series.path, request.beam_runner(), out, earlier)
        except SheError as error:
            if not _is_worth_keeping(series, error):
                remove_folder(series.path)
            raise


def _log_counts(dataset: Dataset) -> None:
    counts = dataset.manifest["counts"]
    sizes = ", ".join(f"{dataset.rows(split):,} {split}" for split in SPLITS)
    log.info("Kept %s of %s: %s.", f"{counts['kept']:,}", f"{counts['read']:,}", sizes)
    if counts["rejected"]:
        log.info("Left out: %s.", rejections_in_words(counts))
    for source in dataset.manifest["sources"]:
        join = source.get("join")
        if join:
            percent = 100 * join["matched"] / join["rows"]
            log.info("The join matched %d of %d rows, %.1f%%.", join["matched"], join["rows"], percent)


def preprocess(request: Request, out: Path | None = None) -> Dataset:
    """Sources to a dataset, in `out` or else in the workspace."""
    request = request.checked()
    workspace = Workspace(request.workspace)
    if out is not None:
        out = local_folder(out, "--out")
        _require_replaceable(out, workspace)
    with workspace.created_unless_unused():
        dataset = _build(request, request.series(), out)
    _log_counts(dataset)
    return dataset
