"""One attempt at the whole job: it is recorded however it ends, and then does its duties."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from flows.jobs.request import Request
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from flows.nightly.duties import Duties
from flows.nightly.journal import SUCCESSES, Attempt, Journal, now
from flows.nightly.notifications import notify
from flows.nightly.retention import prune_journal, prune_runs, store_once
from flows.nightly.tracking import log_to_mlflow
from pipelines.sources.locations import identity, is_remote
from schemas.errors import SheError
from schemas.io.credentials import hide, masked, scrub
from schemas.io.folders import local_folder

log = logging.getLogger("she")

_MOST_WARNINGS = 10
_LONGEST_REASON = 1000


class Witness:
    """Is told of an attempt's course. The flow's witness passes it on to Prefect."""

    flow_run_id: str | None = None

    def began(self, attempt: Attempt) -> None:
        pass

    def succeeded(self, run: Run) -> None:
        pass

    def forgot(self, workspace: Workspace, attempts: list[Attempt]) -> None:
        pass


class _AttemptLog(logging.FileHandler):
    """Writes the attempt's log without credentials, and keeps its first warnings for its record."""

    def __init__(self, journal: Journal, attempt: Attempt) -> None:
        super().__init__(journal.log_path(attempt["id"]), encoding="utf-8", errors="backslashreplace")
        self._warnings = attempt["warnings"]

    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return masked(f"{moment} {record.levelname} {record.getMessage()}")

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.append(_one_line(record.getMessage()))
        super().emit(record)

    def note(self, level: int, text: str) -> None:
        """For the file alone."""
        self.handle(log.makeRecord(log.name, level, "", 0, text, (), None))


@contextmanager
def _logged(journal: Journal, attempt: Attempt) -> Iterator[_AttemptLog]:
    handler = _AttemptLog(journal, attempt)
    log.addHandler(handler)
    try:
        yield handler
    finally:
        log.removeHandler(handler)
        with suppress(OSError):  # A full disk has been reported already.
            handler.close()


def _one_line(message: object) -> str:
    """A file's name may hold bytes that a record cannot."""
    return scrub(message)[:_LONGEST_REASON].encode(errors="backslashreplace").decode()


def reason_for(error: Exception) -> str:
    if isinstance(error, SheError | OSError):
        return _one_line(error)
    return _one_line(f"Unexpected {type(error).__name__}: {error}")


@contextmanager
def _warning_on_failure(activity: str) -> Iterator[None]:
    """For a duty, which must neither undo a good night nor hide why a bad one failed."""
    try:
        yield
    except Exception as error:
        log.warning("%s failed: %s", activity, reason_for(error))


def existing_journal(request: Request) -> Journal | None:
    """The journal of the series that a request would have joined, had it not been refused."""
    with suppress(SheError, OSError):
        workspace = Workspace(request.workspace)
        names = workspace.series_names()
        if request.name is not None:
            return Journal(workspace, request.name) if request.name in names else None
        sources = [hide(source) if is_remote(source) else str(local_folder(source, "")) for source in request.sources]
        identities = {identity(source) for source in sources}
        sharing = [name for name in names if identities & Series(workspace, name).sources()]
        if len(sharing) == 1:
            return Journal(workspace, sharing[0])
    return None


def _last(journal: Journal, *outcomes: str) -> Attempt | None:
    """A damaged record must not stop the job."""
    with suppress(SheError):
        return journal.last(*outcomes)
    return None


def report_killed(journal: Journal, duties: Duties) -> None:
    """The caller holds the journal's lock."""
    killed = journal.close_killed()
    if killed:
        log.warning("The attempt %s never ended. %s", killed["id"], killed["reason"])
        notify(journal, killed, duties)


def _record_success(journal: Journal, attempt: Attempt, run: Run, is_new: bool) -> None:
    previous = _last(journal, *SUCCESSES)
    metrics = run.metrics()
    attempt.update({"run_id": run.id, "rouge_l": metrics["systems"][metrics["model"]]["rouge_l"]})
    if is_new:
        decision = Series(run.workspace, run.series).record()["decisions"][run.id]
        journal.end(attempt, "finished", f"{decision['outcome'].capitalize()}: {decision['reason']}")
    elif previous and previous["run_id"] != run.id:
        journal.end(attempt, "finished", f"The data and the settings have gone back to those of run {run.id}.")
    else:
        journal.end(attempt, "unchanged", f"The data and the settings are those of run {run.id}.")


def _do_duties(journal: Journal, attempt: Attempt, duties: Duties, witness: Witness, is_recovery: bool) -> None:
    if attempt["run_id"]:
        run = Run(journal.workspace, attempt["run_id"])
        with _warning_on_failure("Naming the flow run"):
            witness.succeeded(run)
        if attempt["outcome"] == "finished":
            with _warning_on_failure("Storing equal files once"):
                store_once(run)
        if duties.mlflow:
            log_to_mlflow(run, duties.mlflow)
    if attempt["outcome"] != "cancelled":  # Its process may have only seconds left.
        with _warning_on_failure("Pruning"):
            # An unchanged night has added nothing, and pruning would throw away the downloads.
            if duties.keep and (attempt["outcome"] != "unchanged" or _has_surplus(journal, duties.keep)):
                for path in prune_runs(journal.workspace, duties.keep, journal.series):
                    log.info("Removed %s", journal.workspace.address_of(path))
            if duties.journal_days:
                witness.forgot(journal.workspace, prune_journal(journal, duties.journal_days))
    notify(journal, attempt, duties, is_recovery)


def _has_surplus(journal: Journal, keep: int) -> bool:
    champions = 1
    return len(journal.workspace.runs(journal.series)) > keep + champions


def _recorded(journal: Journal, work: Callable[[], Run], duties: Duties, witness: Witness) -> Run:
    with journal.lock():
        report_killed(journal, duties)
        previous = _last(journal, *SUCCESSES, "failed")
        follows_failure = previous is not None and previous["outcome"] == "failed"
        attempt = journal.begin(witness.flow_run_id)
        with _logged(journal, attempt) as attempt_log:
            try:
                witness.began(attempt)
                reported = [run for run in journal.workspace.runs(journal.series) if run.results().has_report]
                run = work()
                _record_success(journal, attempt, run, is_new=run not in reported)
                return run
            except Exception as error:
                if not isinstance(error, SheError):
                    attempt_log.note(logging.ERROR, traceback.format_exc())
                with suppress(OSError, SheError):  # If it cannot be stored, it stays open and so reads as failed.
                    journal.end(attempt, "failed", reason_for(error))
                raise
            except BaseException:  # Ctrl-C, or the signal with which Prefect cancels a run.
                journal.end(attempt, "cancelled", "It was stopped before it ended. Finished work is kept.")
                raise
            finally:
                attempt_log.note(logging.INFO, f"Outcome: {attempt['outcome']}. {attempt['reason']}")
                warning_count = len(attempt["warnings"])
                is_recovery = follows_failure and attempt["outcome"] in SUCCESSES
                _do_duties(journal, attempt, duties, witness, is_recovery)
                if len(attempt["warnings"]) > warning_count and journal.path.exists():
                    with suppress(OSError, SheError):
                        journal.save(attempt)


def _record_refusal(journal: Journal, error: Exception, duties: Duties, witness: Witness) -> None:
    def fail() -> Run:
        raise error

    with suppress(Exception):  # The caller raises it.
        _recorded(journal, fail, duties, witness)


@contextmanager
def failures_recorded(request: Request, duties: Duties, witness: Witness | None = None) -> Iterator[None]:
    """Records a failure that came before an attempt could begin, such as a missing source or a server that is down."""
    began = now().isoformat(timespec="microseconds")
    try:
        yield
    except Exception as error:
        journal = existing_journal(request)
        if journal and not _has_failed_since(journal, began):
            _record_refusal(journal, error, duties, witness or Witness())
        raise


def _has_failed_since(journal: Journal, moment: str) -> bool:
    last = _last(journal, "failed")
    return last is not None and last["started"] >= moment


def attempt_job(request: Request, work: Callable[[Request], Run], duties: Duties, witness: Witness) -> Run:
    """Calls `work` with the checked request, once no other attempt of its series is going on."""
    with failures_recorded(request, duties, witness):
        if duties.obstacle:
            raise SheError(duties.obstacle)
        checked = request.checked()
        workspace = Workspace(checked.workspace)
        workspace.create()
        journal = Journal(workspace, checked.series().name)
    return _recorded(journal, lambda: work(checked), duties, witness)
