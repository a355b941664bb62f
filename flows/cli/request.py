"""From the options of a command to the request that its job takes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flows.cli.options import CorpusOptions, RunnerOptions, SettingsOptions, TrainingOptions, WorkspaceOptions
from flows.cli.values import Location

if TYPE_CHECKING:
    from flows.jobs.request import Request


def checked_request(
    sources: Sequence[Location],
    place: WorkspaceOptions,
    settings: SettingsOptions,
    corpus: CorpusOptions,
    runner: RunnerOptions,
    training: TrainingOptions | None = None,
    publish: str | None = None,
) -> "Request":
    """Raises for every mistake that can be seen before any work is done."""
    from flows.jobs.keys.parents import require_parent_exists
    from flows.jobs.request import Request

    chosen = settings.resolve(training, corpus)
    request = Request(
        sources=[str(source) for source in sources],
        workspace=str(place.workspace),
        name=place.name,
        preset=chosen.preset,
        settings=chosen.changes,
        workers=runner.workers,
        runner=runner.runner,
        runner_options=list(runner.runner_options),
        publish=publish,
    ).checked()
    require_parent_exists(place.open(), request.full_settings().train.start_from)
    return request
