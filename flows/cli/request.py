"""From the options of a command to the request that its job takes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flows.cli.options import (
    ChosenSettings,
    CorpusOptions,
    RunnerOptions,
    SettingsOptions,
    TrainingOptions,
    WorkspaceOptions,
)
from flows.cli.values import Location

if TYPE_CHECKING:
    from flows.jobs.request import Request


def unchecked_request(
    sources: Sequence[Location],
    place: WorkspaceOptions,
    chosen: ChosenSettings,
    runner: RunnerOptions,
    publish: str | None = None,
) -> "Request":
    from flows.jobs.request import Request

    return Request(
        sources=[str(source) for source in sources],
        workspace=str(place.workspace),
        name=place.name,
        preset=chosen.preset,
        settings=chosen.changes,
        workers=runner.workers,
        runner=runner.runner,
        runner_options=list(runner.runner_options),
        publish=publish,
    )


def checked(request: "Request") -> "Request":
    """Raises for every mistake that can be seen before any work is done."""
    from flows.jobs.keys.parents import require_parent_exists
    from flows.jobs.workspace import Workspace

    request = request.checked()
    require_parent_exists(Workspace(request.workspace), request.full_settings().train.start_from)
    return request


def checked_request(
    sources: Sequence[Location],
    place: WorkspaceOptions,
    settings: SettingsOptions,
    corpus: CorpusOptions,
    runner: RunnerOptions,
    training: TrainingOptions | None = None,
) -> "Request":
    return checked(unchecked_request(sources, place, settings.resolve(training, corpus), runner))
