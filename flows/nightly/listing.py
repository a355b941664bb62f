"""The table of a workspace's attempts."""

from datetime import datetime
from typing import Any

import pyarrow as pa

from flows.jobs.history import HISTORY, history
from flows.jobs.workspace import Workspace
from flows.nightly.journal import Attempt, Journal

_MOMENT = pa.timestamp("s", "UTC")
ATTEMPTS = pa.schema(
    [
        ("attempt_id", pa.string()),
        ("started", _MOMENT),
        ("ended", _MOMENT),
        ("outcome", pa.string()),
        ("reason", pa.string()),
        ("warnings", pa.string()),
        ("log", pa.string()),
        ("flow_run_id", pa.string()),
        *HISTORY,
    ]
)


def _moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text).replace(microsecond=0) if text else None


def _row(journal: Journal, attempt: Attempt) -> dict[str, Any]:
    return {
        "attempt_id": attempt["id"],
        "started": _moment(attempt["started"]),
        "ended": _moment(attempt["ended"]),
        "outcome": attempt["outcome"],
        "reason": attempt["reason"],
        "warnings": " ".join(attempt["warnings"]),
        "log": journal.log_address(attempt["id"]),
        "flow_run_id": attempt["flow_run_id"],
        "run_id": attempt["run_id"],
        "series": journal.series,
        "champion": False,
        "rouge_l": attempt["rouge_l"],
    }


def attempts(workspace: Workspace, series: str | None = None) -> pa.Table:
    """A row for each attempt, with the columns of its run, and one for each run that no attempt names. Oldest first."""
    runs = {row["run_id"]: row for row in history(workspace, series).to_pylist()}
    journals = [Journal(workspace, name) for name in workspace.series_names() if series in (None, name)]
    rows = [_row(journal, attempt) for journal in journals for attempt in journal.newest_first()]
    rows = [row | runs.get(row["run_id"], {}) for row in rows]
    named = {row["run_id"] for row in rows}
    rows += [
        run | {"started": run["created"], "attempt_id": None} for run in runs.values() if run["run_id"] not in named
    ]
    rows.sort(key=lambda row: (row["started"], row["attempt_id"] or ""))
    return pa.Table.from_pylist(rows, ATTEMPTS)
