"""Tells how an attempt ended, through Apprise."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from flows.jobs.workspace import Run
from flows.nightly.duties import Duties
from flows.nightly.journal import Attempt, Journal
from schemas.errors import SheError

log = logging.getLogger("she")

_SECONDS_TO_SEND = 60


class Message(NamedTuple):
    title: str
    body: str
    # One of Apprise's types, which many services show as a colour.
    kind: str


@contextmanager
def _libraries_silenced() -> Iterator[None]:
    """Apprise and the libraries below it quote URLs in their logs."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)


def require_valid(urls: Sequence[str]) -> None:
    """Sends nothing."""
    for number, url in enumerate(urls, 1):
        import apprise

        with _libraries_silenced():
            is_valid = apprise.Apprise().add(url)
        if not is_valid:
            example = "A plain webhook is jsons://HOST/PATH, or json://HOST/PATH without TLS."
            raise SheError(f"Entry {number} of schedule.notify is not a URL that Apprise knows. {example}")


def _link(journal: Journal, file: Path, workspace_url: str | None) -> str:
    if workspace_url is None:
        address = journal.workspace.address_of(file)
        return address.as_uri() if isinstance(address, Path) else address
    return f"{workspace_url.rstrip('/')}/{quote(file.relative_to(journal.workspace.path).as_posix())}"


def _kind(attempt: Attempt) -> str:
    if attempt["outcome"] == "failed":
        return "failure"
    if attempt["outcome"] == "cancelled" or attempt["warnings"]:
        return "warning"
    return "success" if attempt["outcome"] == "finished" else "info"


def message_on(journal: Journal, attempt: Attempt, workspace_url: str | None, is_recovery: bool) -> Message:
    title = f"SHE {attempt['series']}: {attempt['outcome']}"
    if is_recovery:
        title += ", after a failure"
    lines = [attempt["reason"], *(f"Warning: {warning}" for warning in attempt["warnings"])]
    if attempt["run_id"]:
        page = Run(journal.workspace, attempt["run_id"]).results().page_path
        lines.append(f"Run {attempt['run_id']} scores {attempt['rouge_l']:.1f} ROUGE-L.")
        lines.append(f"Report: {_link(journal, page, workspace_url)}")
    else:
        lines.append(f"Log: {_link(journal, journal.log_path(attempt['id']), workspace_url)}")
    return Message(title, "\n".join(lines), _kind(attempt))


def _is_delivered(url: str, message: Message) -> bool:
    import apprise

    with _libraries_silenced():
        try:
            sender = apprise.Apprise(url)
            # As text, so that a file's name in a reason is never read as markup.
            sent = sender.notify(message.body, message.title, message.kind, "text", timeout=_SECONDS_TO_SEND)
        except Exception:  # Its message may quote the URL.
            return False
    return bool(sent)


def notify(journal: Journal, attempt: Attempt, duties: Duties, is_recovery: bool = False) -> None:
    """Whoever is told of failures is also told of the recovery. A message that is lost fails nothing."""
    if attempt["outcome"] not in duties.notify_on and not (is_recovery and "failed" in duties.notify_on):
        return
    message = message_on(journal, attempt, duties.workspace_url, is_recovery)
    for number, url in enumerate(duties.notify, 1):
        if not _is_delivered(url, message):
            log.warning("The message to entry %d of schedule.notify was not delivered. Check that URL.", number)
