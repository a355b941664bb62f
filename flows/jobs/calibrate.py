"""Gives a run's model its `usage.json`. One that lacks it, or has it for another search, gets it on first use."""

import logging

from flows.jobs.workspace import Run
from she_model.hardware import detect_hardware
from she_model.inference.profile import USAGE, Usage, measure_usage
from she_model.model import Model

log = logging.getLogger("she")


def measured_usage(run: Run, model: Model) -> Usage:
    """Calibrates the model on the run's validation rows, or does without if they are gone."""
    dataset = run.dataset()
    if dataset is None:
        log.warning("The confidence cannot be calibrated: the run's data is no longer at %s.", run.dataset_path)
        languages = sorted(run.record["dataset"]["splits"]["train"]["languages"])
        return Usage(run.settings.search, languages)
    predictor = model.predictor(detect_hardware(run.settings.hardware))
    return measure_usage(predictor, run.settings.search, dataset)


def usage_of(run: Run) -> Usage:
    """The usage of the run's model for the run's own search."""
    run.training()  # This raises if the run has no model yet.
    if (run.model_path / USAGE).exists():
        usage = Usage.load(run.model_path)
        if usage.search == run.settings.search:
            return usage
    usage = measured_usage(run, Model.load(run.model_path))
    if run.dataset():
        usage.save(run.model_path)
    return usage
