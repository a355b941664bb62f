"""What a job would read, do again and reuse.

Only parsing tells whether a change matters, so the job is really begun, in a scratch copy of the workspace.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from flows.jobs.keys.freshness import has_fresh_scores
from flows.jobs.keys.inheritance import Choices
from flows.jobs.keys.run_keys import run_for, trained_twin
from flows.jobs.preprocess import preprocess
from flows.jobs.report import has_fresh_report
from flows.jobs.request import Request
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import SPLITS, Dataset, SourceRecord
from schemas.errors import SheError

_WRITTEN_ONCE = (".parquet", ".safetensors", ".arrow", ".keys")
_NOT_NEEDED = shutil.ignore_patterns(
    ".*", "downloads", "scratch", "journal", "evaluations", "report.*", "predictions.*"
)


class Step(NamedTuple):
    stage: str
    action: Literal["run", "reuse"]
    detail: str


class Rehearsal(TypedDict):
    series: str
    sources: list[SourceRecord]
    steps: list[Step]


def _link_or_copy(source: str, target: str) -> None:
    if source.endswith(_WRITTEN_ONCE):
        with suppress(OSError):
            return os.link(source, target)
    shutil.copy2(source, target)
    return None


def _copy_folder(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, ignore=_NOT_NEEDED, copy_function=_link_or_copy)


@contextmanager
def _scratch_copy(workspace: Workspace) -> Iterator[Workspace]:
    """Inside the workspace if it can be, since hard links do not cross file systems."""
    workspace.require_usable()
    if workspace.is_remote:
        raise SheError("--dry-run needs a workspace in a folder, since it would have to download one in a bucket.")
    is_usable = (workspace.path / "series").is_dir() and os.access(workspace.path, os.W_OK)
    with tempfile.TemporaryDirectory(prefix=".dry-run-", dir=workspace.path if is_usable else None) as folder:
        copy = Workspace(folder)
        copy.create()
        for name in ("series", "runs", "parents"):
            _copy_folder(workspace.path / name, copy.path / name)
        yield copy


def _preprocessing(dataset: Dataset, copy: Workspace, workspace: Workspace) -> Step:
    sizes = ", ".join(f"{dataset.rows(split):,} {split}" for split in SPLITS)
    folder = Path(dataset.path).relative_to(copy.path)
    if (workspace.path / folder).exists():
        return Step("preprocess", "reuse", f"The dataset {folder.name} has these rows: {sizes}.")
    return Step("preprocess", "run", f"A new dataset would have these rows: {sizes}.")


def _training(run: Run, workspace: Workspace) -> Step:
    twin = trained_twin(workspace.runs(run.series), run.record["train_key"])
    if twin:
        return Step("train", "reuse", f"Run {twin.id} has trained on these rows with these settings.")
    if run.checkpoint_path.exists():
        return Step("train", "run", "It would go on from a checkpoint.")
    return Step("train", "run", f"It would begin from {run.parent_id or 'random weights'}.")


def _later_steps(stored: Run) -> list[Step]:
    """`stored` is the run in the real workspace, which need not exist."""
    if not has_fresh_scores(stored, stored.path):
        return [
            Step("evaluate", "run", "The test rows would be scored."),
            Step("report", "run", "It would be written."),
        ]
    scores = Step("evaluate", "reuse", f"Run {stored.id} has its scores.")
    if has_fresh_report(stored):
        return [scores, Step("report", "reuse", str(stored.results().page_path))]
    return [scores, Step("report", "run", "It would be written again.")]


def rehearse(request: Request) -> Rehearsal:
    """Fetches and parses what is new, stops before training, and keeps nothing."""
    request = request.checked()
    workspace = Workspace(request.workspace)
    with _scratch_copy(workspace) as copy:
        dataset = preprocess(replace(request, workspace=str(copy.path)))
        run = run_for(copy, dataset, request.full_settings(), choices=Choices(request.preset, request.settings))
        steps = [_preprocessing(dataset, copy, workspace), _training(run, workspace)]
        steps += _later_steps(Run(workspace, run.id))
    if request.publish:
        steps.append(Step("publish", "run", f"The run would be copied to {request.publish}."))
    return {"series": dataset.manifest["series"], "sources": dataset.manifest["sources"], "steps": steps}
