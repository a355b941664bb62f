"""What an attempt does beside the job itself: whom it tells, and what it prunes.

Duties hold secrets, so they are no parameter of the flow. A scheduler hands them to its flow runs in their environment.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from flows.jobs.request import Request
from schemas.errors import SheError

VARIABLE = "SHE_DUTIES"
_FROM_ENVIRONMENT = "env:"
# Enough to look back over a season.
DEFAULT_JOURNAL_DAYS = 90


@dataclass(frozen=True)
class Duties:
    # Apprise URLs.
    notify: list[str] = field(default_factory=list, repr=False)
    notify_on: list[str] = field(default_factory=list)
    # Where readers of a message find the workspace's files.
    workspace_url: str | None = None
    mlflow: str | None = field(default=None, repr=False)
    keep: int | None = None
    journal_days: int | None = None
    # Why the job cannot be done, if its file has been edited into a state that will not do.
    obstacle: str | None = None


class Timing(NamedTuple):
    """One of `cron` and `interval`, which is in seconds."""

    cron: str | None
    interval: float | None
    timezone: str | None


class ScheduledJob(NamedTuple):
    request: Request
    timing: Timing
    duties: Duties


_NO_DUTIES = Duties()
_current = ContextVar("duties", default=_NO_DUTIES)
# What `secret` has taken out of the environment.
_taken: dict[str, str] = {}


def secret(text: str, key: str) -> str:
    """The text, or for `env:NAME` that variable's value, which then leaves the environment so no child inherits it."""
    if not text.startswith(_FROM_ENVIRONMENT):
        return text
    name = text.removeprefix(_FROM_ENVIRONMENT)
    if name in os.environ:
        _taken[name] = os.environ.pop(name).strip()
    if not _taken.get(name):
        shown = name if name.isidentifier() else "that it names"
        raise SheError(f"{key} needs the environment variable {shown}, which is not set.")
    return _taken[name]


@contextmanager
def in_force(duties: Duties) -> Iterator[None]:
    """For the attempts that this process makes in the block."""
    token = _current.set(duties)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def handed_to_children(duties: Duties) -> Iterator[None]:
    """Every process that starts in this block gets the secrets, so only flow runs may start in it."""
    os.environ[VARIABLE] = json.dumps(asdict(duties))
    try:
        yield
    finally:
        os.environ.pop(VARIABLE, None)


def take_duties() -> Duties:
    """Those that a scheduler handed over, which this process's own children must not inherit, or those in force."""
    handed = os.environ.pop(VARIABLE, None)
    return Duties(**json.loads(handed)) if handed else _current.get()
