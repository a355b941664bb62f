"""A run's scores and report, as artifacts on the Prefect server."""

import flows.telemetry  # noqa: F401  # isort: skip

import logging

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from flows.connection import uses_own_server, why_server_is_silent
from flows.jobs.workspace import Run

log = logging.getLogger("she")


def _key_endings(run: Run) -> list[str]:
    """The series. On a shared server, where another workspace may have that name too, a second key is ours alone."""
    # Prefect allows only lower-case letters, digits and dashes.
    series = "".join(character if character.isalnum() else "-" for character in run.series.lower())
    if uses_own_server(run.workspace):
        return [series]
    return [series, f"{series}-{run.workspace.key()}"]


def create_artifacts(run: Run) -> None:
    if why_server_is_silent():
        log.warning("Run %s is finished. Waiting for the Prefect server to record it.", run.id)
    table = [{"run_id": run.id, "system": system, **scores} for system, scores in run.metrics()["systems"].items()]
    markdown = run.results().markdown_path.read_text(encoding="utf-8")
    for ending in _key_endings(run):
        create_table_artifact(table, f"she-scores-{ending}", f"Test scores of run {run.id}")
        create_markdown_artifact(markdown, f"she-report-{ending}", f"Report on run {run.id}")
