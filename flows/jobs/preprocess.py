"""Turns a request's sources into a dataset of its series."""

import logging
import posixpath
from functools import partial
from pathlib import Path
from typing import overload

from flows.jobs.request import Request
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Workspace
from pipelines.dataset.output.destination import StoredDataset, is_replaceable
from pipelines.dataset.splitting.ledger import Ledger
from pipelines.preprocess import build_dataset, rejections_in_words
from pipelines.store import StoredPath, StoreError, forget_connections
from schemas.dataset import MANIFEST, SPLITS, Dataset, Manifest
from schemas.errors import SheError, TransientError
from schemas.io.files import digest
from schemas.io.folders import claim_folder, folder_or_url

log = logging.getLogger("she")

_DATASET_ENTRIES = {MANIFEST, "README.md", "rejected", *SPLITS, ".DS_Store"}


def _holds_only_a_dataset(folder: Path) -> bool:
    try:
        Dataset.open(folder)
    except SheError:
        return False
    names = {entry.name for entry in folder.iterdir()}
    return names <= _DATASET_ENTRIES and all(file.match("part-*.parquet") for file in folder.glob("*/*"))


def _require_replaceable(out: str | Path, workspace: Workspace, stage: str | Path | None) -> None:
    if isinstance(out, Path):
        is_unused = not out.exists() or (out.is_dir() and not any(out.iterdir()))
        may_replace = is_unused or _holds_only_a_dataset(out)
    else:
        forget_connections()
        may_replace = is_replaceable(StoredPath.at(out))
    if not may_replace:
        raise SheError(
            f"{out} holds files that are not a SHE dataset, and --out would replace them. Name a new folder."
        )
    if Path(workspace.location).is_relative_to(out):
        raise SheError(f"The workspace {workspace.location} lies in --out {out}. Name a folder beside it.")
    if stage and Path(stage).is_relative_to(out):
        raise SheError(f"--stage {stage} lies in --out {out}. Name a folder beside it.")


def _is_worth_keeping(series: Series, error: SheError) -> bool:
    """Whether a series whose preprocessing failed has a history, or parsed files that a retry can use."""
    if (series.path / "ledger").exists() or series.workspace.runs(series.name):
        return True
    return isinstance(error, TransientError) and any(series.path.glob("stage/*/*.keys"))


def _build(request: Request, series: Series, out: str | Path | None, stages: str | Path | None) -> StoredDataset:
    workspace = series.workspace
    with (
        workspace.lock(f"data-{series.name}", f"another job that is preprocessing {series.name}"),
        workspace.lock(f"out-{digest(str(out or workspace.address_of(series.path)))}"),
    ):
        try:
            workspace.fetch(series.path / "ledger")
            if workspace.is_remote and Ledger(series.path).has_older_keys():
                workspace.fetch(series.path / "datasets")
            earlier = (run.dataset_path for run in workspace.runs(series.name) if isinstance(run.dataset_path, Path))
            settings = request.full_settings().data
            return build_dataset(
                request.sources,
                settings,
                series.path,
                request.beam_runner(),
                out,
                earlier,
                stage=posixpath.join(stages, series.name) if stages else workspace.address_of(series.path / "stage"),
                datasets=workspace.address_of(series.path / "datasets"),
                on_recorded=partial(workspace.commit, series.path),
            )
        except SheError as error:
            # A store that fails may hide the ledger, and a job that has lost a race knows nothing of the winner's.
            is_in_doubt = workspace.is_remote and isinstance(error, TransientError | StoreError)
            has_named_journal = request.name is not None and (series.path / "journal").exists()
            if not (is_in_doubt or has_named_journal or _is_worth_keeping(series, error)):
                workspace.remove(series.path)
            raise


def _log_counts(manifest: Manifest) -> None:
    counts = manifest["counts"]
    sizes = ", ".join(f"{manifest['splits'][split]['rows']:,} {split}" for split in SPLITS)
    log.info("Kept %s of %s: %s.", f"{counts['kept']:,}", f"{counts['read']:,}", sizes)
    if counts["rejected"]:
        log.info("Left out: %s.", rejections_in_words(counts))
    for source in manifest["sources"]:
        join = source.get("join")
        if join:
            percent = 100 * join["matched"] / join["rows"]
            log.info("The join matched %d of %d rows, %.1f%%.", join["matched"], join["rows"], percent)


@overload
def preprocess(request: Request, out: Path | None = None, stage: str | Path | None = None) -> Dataset: ...
@overload
def preprocess(request: Request, out: str, stage: str | Path | None = None) -> Dataset | StoredDataset: ...
def preprocess(
    request: Request, out: str | Path | None = None, stage: str | Path | None = None
) -> Dataset | StoredDataset:
    """Sources to a dataset, in `out` or else in the workspace. For a URL, the result has its `path` and `manifest`.

    `stage` is a folder or a URL for the parse cache, which is otherwise in the workspace too.
    """
    request = request.checked()
    workspace = Workspace(request.workspace)
    if stage is not None:
        stage = folder_or_url(stage, "--stage")
    if out is not None:
        out = folder_or_url(out, "--out")
        _require_replaceable(out, workspace, stage)
    if isinstance(stage, Path):
        claim_folder(stage)
    with workspace.created_unless_unused():
        dataset = _build(request, request.series(), out, stage)
    _log_counts(dataset.manifest)
    return dataset if isinstance(out, str) else Dataset.open(dataset.path)
