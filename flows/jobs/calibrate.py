"""Gives a run's model its `usage.json`. One that lacks it, or has it for another search, gets it on first use."""

import logging

from flows.jobs.workspace import Run
from she_model.hardware import choose_hardware
from she_model.stored import Model
from she_model.usage import USAGE, Usage, measure_usage

log = logging.getLogger("she")


def measured_usage(run: Run, model: Model) -> Usage:
    if dataset := run.dataset():
        return measure_usage(model.predictor(choose_hardware(run.settings.hardware)), run.settings.search, dataset)
    log.warning("The confidence cannot be calibrated: the run's data is no longer at %s.", run.dataset_path)
    return Usage(run.settings.search, sorted(run.record["dataset"]["splits"]["train"]["languages"]))


def usage_of(run: Run) -> Usage:
    run.training()
    if (run.model_path / USAGE).exists() and (usage := Usage.load(run.model_path)).search == run.settings.search:
        return usage
    usage = measured_usage(run, Model.load(run.model_path))
    if run.dataset():
        usage.save(run.model_path)
    return usage
