"""Trains and scores an experiment's models. Runs are keyed on content, so any experiment reuses a finished one."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flows.experiments.catalogue import experiment_named
from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import MANIFEST, Dataset
from schemas.errors import SheError
from schemas.families import PLAIN_AND_SMALL
from schemas.io.files import digest
from schemas.presets import settings_of
from schemas.settings import Settings, flatten

log = logging.getLogger("she")

# Each variant's runs, one for each seed.
Runs = dict[str, list[Run]]
# Enough points for a curve, in every experiment, so that they all share their runs.
_CURVE = {"train.validations": 10}


def scored_run(label: str, workspace: Workspace, dataset: Dataset, settings: Settings) -> Run:
    from flows.jobs.evaluate import evaluate
    from flows.jobs.train import train

    log.info("%s.", label)
    evaluate(run := train(workspace, dataset, settings))
    return run


def _settings(request: Request, variant: dict[str, Any]) -> Settings:
    """SHE takes part as the paper has it, without our additions."""
    plain = {} if "model.name" in variant else PLAIN_AND_SMALL  # A baseline's preset has it already.
    own = {} if request.preset == "paper" else plain | _CURVE
    return settings_of(request.preset, own | flatten(request.settings) | variant)


def check_experiment(name: str, request: Request, seeds: Sequence[int]) -> None:
    if fixed := {"model.name", "train.seed", "train.warm_start", "train.start_from"} & flatten(request.settings).keys():
        raise SheError(f"An experiment sets {min(fixed)} itself. Name its seeds with --seeds.")
    if request.preset == "best" or not seeds or len(set(seeds)) < len(seeds):
        raise SheError("An experiment needs the preset quick or paper, and seeds that differ.")
    for variant in experiment_named(name).variants(_settings(request, {}).model).values():
        for seed in seeds:
            _settings(request, variant | {"train.seed": seed})


def _dataset(request: Request) -> Dataset:
    only = Path(request.sources[0])
    is_dataset = len(request.sources) == 1 and (only / MANIFEST).is_file() and (only / "rejected").is_dir()
    dataset = Dataset.open(only) if is_dataset else preprocess(request)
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
    from flows.experiments.results import write_results

    check_experiment(name, request := request.checked(), seeds)
    workspace, dataset, experiment = Workspace(request.workspace), _dataset(request), experiment_named(name)
    runs, budget = Runs(), dict[str, Any]()
    for label, variant in experiment.variants(_settings(request, {}).model).items():
        for seed in seeds:
            settings = _settings(request, variant | budget | {"train.seed": seed, "data": dataset.manifest["settings"]})
            runs.setdefault(label, []).append(run := run_one(f"{label}, seed {seed}", workspace, dataset, settings))
            if settings.train.minutes and not budget:
                budget = {"train.steps": run.training()["planned_steps"], "train.minutes": 0}
    run_ids = [run.id for each in runs.values() for run in each]
    folder = workspace.path / "experiments" / f"{name}-{digest(run_ids)[:8]}"
    with workspace.lock(f"experiment-{folder.name}"):
        write_results(folder, name, runs)
    return folder
