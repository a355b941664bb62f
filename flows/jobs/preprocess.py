import logging
from pathlib import Path

from flows.jobs.request import Request
from flows.jobs.workspace import Workspace
from pipelines.preprocess import build_dataset, rejections_in_words
from schemas.dataset import MANIFEST, SPLITS, Dataset
from schemas.errors import SheError, TransientError
from schemas.io.files import digest, remove_folder
from schemas.io.folders import local_folder

log = logging.getLogger("she")

_DATASET_ENTRIES = {MANIFEST, "README.md", "rejected", *SPLITS, ".DS_Store"}


def _require_replaceable(out: Path) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        ours = "edge_types" in Dataset.open(out).manifest
    except SheError:
        ours = False
    strays = (file for file in out.glob("*/*") if not file.match("part-*.parquet"))
    if not ours or {entry.name for entry in out.iterdir()} - _DATASET_ENTRIES or any(strays):
        raise SheError(
            f"{out} holds files that are not a SHE dataset, and --out would replace them. Name a new folder."
        )


def preprocess(request: Request, out: Path | None = None) -> Dataset:
    """Sources to a dataset, in `out` or else in the workspace."""
    request = request.checked()
    workspace = Workspace(request.workspace)
    if out is not None:
        out = local_folder(out, "--out")
        _require_replaceable(out)
        if workspace.path.is_relative_to(out):
            raise SheError(f"The workspace {workspace.path} lies in --out {out}. Name a folder beside it.")
    with workspace.created_unless_unused():
        series = request.series()
        with (
            workspace.lock(f"data-{series.name}", f"another job that is preprocessing {series.name}"),
            workspace.lock(f"out-{digest(str(out or series.path))}"),
        ):
            try:
                earlier = (run.dataset_path for run in workspace.runs(series.name))
                settings = request.full_settings().data
                dataset = build_dataset(request.sources, settings, series.path, request.beam_runner(), out, earlier)
            except SheError as error:
                has_history = (series.path / "ledger").exists() or workspace.runs(series.name)
                if not has_history and not (isinstance(error, TransientError) and any(series.path.glob("stage/*/*"))):
                    remove_folder(series.path)
                raise
    counts = dataset.manifest["counts"]
    sizes = ", ".join(f"{dataset.rows(split):,} {split}" for split in SPLITS)
    log.info("Kept %s of %s: %s.", f"{counts['kept']:,}", f"{counts['read']:,}", sizes)
    if counts["rejected"]:
        log.info("Left out: %s.", rejections_in_words(counts))
    for source in dataset.manifest["sources"]:
        if join := source.get("join"):
            log.info(
                "The join matched %d of %d rows, %.1f%%.",
                join["matched"],
                join["rows"],
                100 * join["matched"] / join["rows"],
            )
    return dataset
