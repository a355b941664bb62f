"""A series' journal: one small record and one log for each attempt at the whole job."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from typing_extensions import TypedDict

from flows.jobs.workspace import Workspace
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, write_record
from schemas.io.records import read_checked

Outcome = Literal["running", "finished", "unchanged", "failed", "cancelled"]
SUCCESSES = ("finished", "unchanged")
KILLED = "Its process was killed, or its machine went down. The next attempt goes on from the finished work."
_ID_FORMAT = "%Y%m%d-%H%M%S-%f"
# 20270104-020000-123456
_ID = re.compile(r"\d{8}-\d{6}-\d{6}")


class Attempt(TypedDict):
    """`journal/ID.json`"""

    format_version: int
    id: str
    series: str
    started: str
    # Unknown while it runs, and if it was killed.
    ended: str | None
    outcome: Outcome
    reason: str
    warnings: list[str]
    # The run that it ended with, and that run's score, which outlasts pruning here.
    run_id: str | None
    rouge_l: float | None
    flow_run_id: str | None


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Journal:
    workspace: Workspace
    series: str

    @property
    def path(self) -> Path:
        return self.workspace.series_path(self.series) / "journal"

    def record_path(self, attempt_id: str) -> Path:
        return self.path / f"{attempt_id}.json"

    def log_path(self, attempt_id: str) -> Path:
        return self.path / f"{attempt_id}.log"

    def log_address(self, attempt_id: str) -> str:
        return str(self.workspace.address_of(self.log_path(attempt_id)))

    def lock(self) -> AbstractContextManager[None]:
        """Held from an attempt's first record to its last. A record that says `running` is true only under it."""
        return self.workspace.lock(f"attempt-{self.series}", f"the current run of {self.series}")

    @property
    def is_locked(self) -> bool:
        return self.workspace.is_locked(f"attempt-{self.series}")

    def ids(self) -> list[str]:
        """Oldest first."""
        return sorted(file.stem for file in self.path.glob("*.json") if _ID.fullmatch(file.stem))

    def _stored(self, attempt_id: str) -> Attempt:
        attempt = read_checked(self.record_path(attempt_id), Attempt)
        attempt["id"] = attempt_id  # Files are found and removed by it.
        return attempt

    def _as_it_is(self, attempt_id: str, is_newest: bool) -> Attempt:
        attempt = self._stored(attempt_id)
        if attempt["outcome"] != "running" or (is_newest and self.is_locked):
            return attempt
        self.workspace.refresh()  # It may have ended since the first look.
        attempt = self._stored(attempt_id)
        if attempt["outcome"] == "running":
            attempt.update({"outcome": "failed", "reason": KILLED})
        return attempt

    def newest_first(self) -> Iterator[Attempt]:
        """One whose process was killed reads as failed, though nobody has been able to record that yet."""
        for place, attempt_id in enumerate(reversed(self.ids())):
            try:
                yield self._as_it_is(attempt_id, is_newest=place == 0)
            except SheError:
                if self.record_path(attempt_id).exists():  # Otherwise it has just been pruned.
                    raise

    def last(self, *outcomes: str) -> Attempt | None:
        return next((attempt for attempt in self.newest_first() if attempt["outcome"] in outcomes), None)

    def unended(self) -> Attempt | None:
        """The newest attempt, if its record says that it is running."""
        for attempt_id in self.ids()[-1:]:
            try:
                attempt = self._stored(attempt_id)
            except SheError:  # A damaged record must not stop the job. `she runs --all` and `she check` name it.
                return None
            if attempt["outcome"] == "running":
                return attempt
        return None

    def close_killed(self) -> Attempt | None:
        """Records the end of an attempt that could not do so itself. The caller holds the lock."""
        attempt = self.unended()
        if attempt:
            attempt.update({"outcome": "failed", "reason": KILLED})
            self.save(attempt)
        return attempt

    def begin(self, flow_run_id: str | None = None) -> Attempt:
        """The caller holds the lock."""
        started = now()
        attempt: Attempt = {
            "format_version": FORMAT_VERSION,
            "id": started.strftime(_ID_FORMAT),
            "series": self.series,
            "started": started.isoformat(timespec="microseconds"),
            "ended": None,
            "outcome": "running",
            "reason": "",
            "warnings": [],
            "run_id": None,
            "rouge_l": None,
            "flow_run_id": flow_run_id,
        }
        self.save(attempt)
        return attempt

    def end(self, attempt: Attempt, outcome: Outcome, reason: str) -> None:
        attempt.update({"outcome": outcome, "reason": reason, "ended": now().isoformat(timespec="microseconds")})
        # A series without a name of the user's is taken away again if its first job fails at once.
        if self.path.exists():
            self.save(attempt)

    def save(self, attempt: Attempt) -> None:
        write_record(self.record_path(attempt["id"]), attempt, only_writer=True)
        self.workspace.commit(self.path)

    def remove(self, attempt_id: str) -> None:
        self.workspace.remove(self.log_path(attempt_id))
        self.workspace.remove(self.record_path(attempt_id))
