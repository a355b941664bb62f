"""Logs a run's settings and scores to an MLflow server. No code, prediction or model is sent."""

import logging
import os
from datetime import datetime
from importlib.util import find_spec

from flows.jobs.workspace import Run
from schemas.errors import SheError
from schemas.io.credentials import hide, scrub

log = logging.getLogger("she")

# MLflow reads these when it is imported or called. By default it would try an absent server for minutes.
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    # It would print the server's URL, credentials and all, among our results.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_RUN_TAG = "she.run_id"


def require_usable(url: str) -> None:
    if not url.startswith(("http://", "https://")):
        raise SheError("mlflow takes the address of a tracking server, such as http://127.0.0.1:5000.")
    if not find_spec("mlflow"):
        raise SheError("Logging to MLflow needs SHE's extra `mlflow`. In SHE's folder, run: pip install '.[mlflow]'")


def _measurements(run: Run) -> list[tuple[str, float, int]]:
    """Each is a name, a value and a step."""
    metrics = run.metrics()
    training = run.training()
    final: dict[str, float] = {f"{split}_rows": each["rows"] for split, each in run.record["dataset"]["splits"].items()}
    for system, scores in metrics["systems"].items():
        prefix = "" if system == metrics["model"] else f"{system}/"
        final |= {prefix + name: score for name, score in scores.items()}
    final |= {f"unseen/{name}": score for name, score in metrics["systems_unseen"][metrics["model"]].items()}
    measurements = [(name, value, training["steps"]) for name, value in final.items()]
    for point in training["curve"]:
        measurements.append(("loss", point["loss"], point["step"]))
        if point["valid_bleu"] is not None:
            measurements.append(("valid_bleu", point["valid_bleu"], point["step"]))
    return measurements


def _send(run: Run, url: str) -> bool:
    """Returns false if the server has the run already."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(url)
    experiment = client.get_experiment_by_name(run.series)
    experiment_id = experiment.experiment_id if experiment else client.create_experiment(run.series)
    if client.search_runs([experiment_id], f"tags.`{_RUN_TAG}` = '{run.id}' and attributes.status = 'FINISHED'"):
        return False
    milliseconds = int(1000 * datetime.fromisoformat(run.record["created"]).timestamp())
    tags = {_RUN_TAG: run.id, "she.dataset": run.record["dataset"]["digest"]}
    logged_id = client.create_run(experiment_id, milliseconds, tags, run.id).info.run_id
    client.log_batch(
        logged_id,
        metrics=[Metric(name, value, milliseconds, step) for name, value, step in _measurements(run)],
        params=[Param(key, str(value)) for key, value in run.settings.flat().items()],
    )
    client.set_terminated(logged_id)
    return True


def log_to_mlflow(run: Run, url: str) -> None:
    """Logs each run once. If the server is away, the next attempt that ends with this run tries again."""
    public = hide(url)
    try:
        if _send(run, url):
            log.info("Logged to the experiment %s at %s.", run.series, public)
    except Exception as error:  # Its own errors, and those of the libraries below it.
        log.warning("Run %s was not logged to MLflow at %s: %s", run.id, public, scrub(error))
