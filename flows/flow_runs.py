"""Ties a flow run to its series, its attempt and its run."""

import flows.telemetry  # noqa: F401  # isort: skip

from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from prefect import get_client
from prefect.client.schemas import filters
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from flows.connection import uses_own_server
from flows.jobs.request import Request
from flows.jobs.workspace import Run, Workspace
from flows.nightly.attempts import Witness, attempt_job
from flows.nightly.duties import take_duties
from flows.nightly.journal import Attempt


class _FlowRunWitness(Witness):
    def __init__(self) -> None:
        self.flow_run_id = flow_run.get_id()

    def _label(self, name: str, tag: str) -> None:
        if self.flow_run_id:
            with get_client(sync_client=True) as client:
                own_id = UUID(self.flow_run_id)
                tags = {*client.read_flow_run(own_id).tags, tag}
                client.update_flow_run(own_id, name=name, tags=sorted(tags))

    def began(self, attempt: Attempt) -> None:
        self._label(f"{attempt['series']} attempt {attempt['id']}", f"series:{attempt['series']}")

    def succeeded(self, run: Run) -> None:
        self._label(f"{run.series} {run.id}", f"run:{run.id}")

    def forgot(self, workspace: Workspace, attempts: list[Attempt]) -> None:
        """The history on a user's own server is theirs to prune."""
        ids = [UUID(attempt["flow_run_id"]) for attempt in attempts if attempt["flow_run_id"]]
        if not ids or not uses_own_server(workspace):
            return
        with get_client(sync_client=True) as client:
            for old_id in ids:
                of_flow_run = filters.ArtifactFilter(flow_run_id=filters.ArtifactFilterFlowRunId(any_=[old_id]))
                with suppress(ObjectNotFound):
                    for artifact in client.read_artifacts(artifact_filter=of_flow_run):
                        client.delete_artifact(artifact.id)
                    client.delete_flow_run(old_id)


def journalled(request: Request, work: Callable[[Request], Run]) -> Run:
    """Calls `work` with the checked request, as an attempt that the series' journal records."""
    return attempt_job(request, work, take_duties(), _FlowRunWitness())
