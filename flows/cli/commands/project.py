"""The commands that set up a nightly job, and look after it."""

import json
import math
import os
import re
import signal
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, Token

from flows.cli import completion
from flows.cli.logs import silence_prefect
from flows.cli.options import LogOptions, OutputOptions, WorkspaceOptions
from flows.cli.output import print_result
from flows.cli.project import away_from_found_files
from flows.cli.values import Count, Flag, Location
from flows.nightly import PROJECT_FILE
from schemas.errors import SheError

# 36h, 90m or 1.5d
_SPAN = re.compile(r"(\d{1,6}(?:\.\d+)?)([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_TEMPLATE = """\
# The job that `she run` and `she schedule` do. Paths start at this file's folder.
# A URL or a path outside this folder counts only if you name the file: --config she.toml
name = {name}
sources = {sources}
workspace = "she-workspace"
preset = {preset}
# mlflow = "http://127.0.0.1:5000"

[data]
exclude = []

[train]
# minutes = 20
# warm_start = true

[schedule]
cron = "0 2 * * *"
timezone = "UTC"
# The newest runs to keep beside the champion, and the days of the journal.
keep = 14
journal_days = 90
# Apprise URLs. They hold secrets, so keep them in the environment.
# notify = ["env:SHE_NOTIFY"]
"""


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False)


def init(
    *sources: Location,
    name: Annotated[str | None, Parameter(metavar="SERIES")] = None,
    preset: Annotated[str, Parameter(completer=completion.presets, metavar="NAME")] = "quick",
    output: OutputOptions = OutputOptions(),
) -> None:
    """Write a she.toml that holds the whole job.

    For example:
        she init src --preset best

    Args:
        sources: Folders, archives, tables, globs or URLs. By default, the current folder.
        name: The series. By default, the current folder's name.
        preset: quick, best or paper.
    """
    from flows.jobs.request import Request
    from flows.jobs.storage.series import name_for_sources
    from flows.jobs.workspace import Workspace
    from flows.nightly.project_file import ProjectFile
    from flows.nightly.trust import require_trusted_job
    from pipelines.sources.locations import identity
    from schemas.io.credentials import hide
    from schemas.io.files import write_text

    path = Path(PROJECT_FILE).absolute()
    if os.path.lexists(path):
        raise SheError(f"{path} exists already. Edit it, or remove it first.")
    written = [str(source) for source in sources] or ["."]
    if any(hide(source) != source for source in written):
        raise SheError(f"A source holds credentials, which do not belong in {PROJECT_FILE}. Use a credential helper.")
    request = Request(written, name=name, preset=preset).checked()
    workspace = Workspace(request.workspace)
    name = name or name_for_sources(workspace, [identity(source) for source in request.sources], Path.cwd().name)
    write_text(path, _TEMPLATE.format(name=_toml(name), sources=_toml(written), preset=_toml(preset)))
    command = "she run"
    try:
        require_trusted_job(ProjectFile.read(path, is_named=False))
    except SheError:
        command += f" --config {PROJECT_FILE}"
    print_result(output, {"path": path, "name": name}, f"Wrote {path}. Try it with `{command} --dry-run`.")


def _read_span(_: type, tokens: Sequence[Token]) -> float:
    span = _SPAN.fullmatch(tokens[-1].value)
    if not span:
        raise ValueError(f"must be a number and one of s, m, h, d and w, as in 36h, not {tokens[-1].value}")
    return timedelta(**{_UNITS[span[2]]: float(span[1])}).total_seconds()


def _minimum(assignment: str) -> tuple[str, float]:
    metric, _, text = assignment.partition("=")
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise ValueError(f"must be a metric and a score, as in rouge_l=30, not {assignment}")
    return metric.strip(), score


def _require_minimums(_: type, assignments: Sequence[str]) -> None:
    for assignment in assignments:
        _minimum(assignment)


def check(
    *,
    minimums: Annotated[
        tuple[str, ...],
        Parameter(name="--min", validator=_require_minimums, metavar="METRIC=SCORE", show_default=False),
    ] = (),
    max_age: Annotated[float | None, Parameter(converter=_read_span, metavar="SPAN")] = None,
    place: WorkspaceOptions = WorkspaceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Fail if the last attempt failed, or its result is old or poor.

    It also fails if the run is significantly worse than the champion.

    For example:
        she check --min rouge_l=30 --max-age 36h

    Args:
        minimums: The lowest score on the test rows that passes.
        max_age: The longest time since the last good attempt, such as 90m, 36h or 7d.
    """
    from flows.nightly.gate import examine, series_to_check

    series = series_to_check(place.open(), place.name or place.name_in_file())
    limit = None if max_age is None else timedelta(seconds=max_age)
    findings = examine(series, dict(map(_minimum, minimums)), limit)
    failed = [finding.check for finding in findings if not finding.passed]
    document = {"series": series.name, "passed": not failed, "checks": [finding._asdict() for finding in findings]}
    width = max(len(finding.check) for finding in findings)
    lines = [f"{'ok' if each.passed else 'FAILED':6}  {each.check:{width}}  {each.detail}" for each in findings]
    print_result(output, document, "\n".join(lines))
    if failed:
        sys.stdout.flush()
        raise SheError(f"{series.name} fails these checks: {', '.join(failed)}.")


def _open_in_browser(addresses: Sequence[str]) -> None:
    """Without a display, Python would start a browser in the terminal."""
    import webbrowser

    if sys.platform == "darwin" or {"BROWSER", "DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        for address in addresses:
            webbrowser.open(address)


def ui(
    *,
    port: Count | None = None,
    no_browser: Flag = False,
    place: WorkspaceOptions = WorkspaceOptions(),
    logs: LogOptions = LogOptions(),
) -> None:
    """Open the workspace's Prefect UI and its reports, until stopped.

    For example:
        she ui --port 4300

    Args:
        port: The port of the local Prefect server. By default, 4200 if it is free.
        no_browser: Only print the addresses.
    """
    from flows.jobs.report import write_index

    workspace = place.open()
    place.require_own_workspace()
    if not workspace.series_names():
        raise SheError(f"{workspace.location} has no runs to show. Run `she run` first, or name a --workspace.")
    reports = write_index(workspace).as_uri()
    for run in workspace.runs():  # Of a workspace in a bucket, the browser reads this machine's copy.
        workspace.fetch(run.results().page_path)
    silence_prefect()
    with away_from_found_files():
        from flows.orchestration import user_interface

        with user_interface(workspace, port) as (address, password_file):
            print(f"Reports: {reports}\nPrefect: {address}", flush=True)
            if password_file:
                print(f"To sign in, paste the whole line in {password_file}. Ctrl-C stops the server.", flush=True)
            if not no_browser:
                _open_in_browser([address, reports])
            if password_file:
                signal.pause()
