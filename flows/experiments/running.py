"""Trains and scores an experiment's models. Runs are keyed on content, so any experiment reuses a finished one."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flows.experiments.catalogue import Variants, experiment_named
from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from flows.jobs.storage.model_folders import NO_PARENT
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import MANIFEST, Dataset
from schemas.errors import SheError
from schemas.families import PLAIN_AND_SMALL
from schemas.io.files import digest
from schemas.presets import settings_of
from schemas.settings import Settings, flatten

log = logging.getLogger("she")

# Enough points for a curve, in every experiment, so that they all share their runs.
_CURVE = {"train.validations": 10}
_SET_BY_EXPERIMENT = {"model.name", "train.seed", "train.warm_start", "train.start_from"}


def scored_run(label: str, workspace: Workspace, dataset: Dataset, settings: Settings) -> Run:
    """One model of an experiment, trained and scored."""
    # These load torch, which a mistaken request need not wait for.
    from flows.jobs.evaluate import evaluate
    from flows.jobs.train import train

    log.info("%s.", label)
    run = train(workspace, dataset, settings)
    evaluate(run, beside_base=False)
    return run


def _settings(request: Request, variant: dict[str, Any]) -> Settings:
    """SHE takes part as the paper has it, without our additions."""
    plain = {} if "model.name" in variant else PLAIN_AND_SMALL  # A baseline's preset has it already.
    own = {} if request.preset == "paper" else plain | _CURVE
    return settings_of(request.preset, own | flatten(request.settings) | variant | {"train.start_from": NO_PARENT})


def _variants(name: str, request: Request) -> Variants:
    return experiment_named(name).variants(_settings(request, {}).model)


def count_runs(name: str, request: Request, seeds: Sequence[int]) -> int:
    return len(_variants(name, request)) * len(seeds)


def check_experiment(name: str, request: Request, seeds: Sequence[int]) -> None:
    """Fails before any work if one of the experiment's runs could not start."""
    fixed = _SET_BY_EXPERIMENT & flatten(request.settings).keys()
    if fixed:
        raise SheError(f"An experiment sets {min(fixed)} itself. Name its seeds with --seeds.")
    if request.preset == "best" or not seeds or len(set(seeds)) < len(seeds):
        raise SheError("An experiment needs the preset quick or paper, and seeds that differ.")
    for variant in _variants(name, request).values():
        for seed in seeds:
            _settings(request, variant | {"train.seed": seed})


def _dataset(request: Request) -> Dataset:
    """The request's only source if that is a dataset, and otherwise a dataset made from its sources."""
    first = Path(request.sources[0])
    is_dataset = len(request.sources) == 1 and (first / MANIFEST).is_file() and (first / "rejected").is_dir()
    dataset = Dataset.open(first) if is_dataset else preprocess(request)
    if not dataset.rows("test") or not dataset.rows("valid"):
        raise SheError("An experiment needs validation and test rows, and this corpus publishes none.")
    return dataset


def run_experiment(
    name: str,
    request: Request,
    seeds: Sequence[int],
    run_one: Callable[[str, Workspace, Dataset, Settings], Run] = scored_run,
) -> Path:
    """Returns the folder of the results. A budget in minutes is SHE's, and every other run gets as many steps."""
    from flows.experiments.results import write_results  # It loads torch.

    request = request.checked()
    check_experiment(name, request, seeds)
    workspace = Workspace(request.workspace)
    dataset = _dataset(request)
    runs: dict[str, list[Run]] = {}
    budget: dict[str, Any] = {}
    run_ids = []
    for label, variant in _variants(name, request).items():
        runs[label] = []
        for seed in seeds:
            settings = _settings(request, variant | budget | {"train.seed": seed, "data": dataset.manifest["settings"]})
            run = run_one(f"{label}, seed {seed}", workspace, dataset, settings)
            runs[label].append(run)
            run_ids.append(run.id)
            if settings.train.minutes and not budget:
                budget = {"train.steps": run.training()["planned_steps"], "train.minutes": 0}
    folder = workspace.path / "experiments" / f"{name}-{digest(run_ids)[:8]}"
    with workspace.lock(f"experiment-{folder.name}"):
        write_results(folder, name, runs)
    return folder
