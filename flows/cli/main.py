"""The `she` command: where its logs go, and how it fails."""

import errno
import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from flows.cli.arguments import build_parser
from schemas.errors import FULL_DISK_FIX, ServerFailed, SheError
from schemas.io.credentials import masked, scrub
from schemas.io.progress import CLEAR_LINE, can_redraw

_CAUSES = {
    errno.ENOSPC: FULL_DISK_FIX,
    errno.EDQUOT: FULL_DISK_FIX,
    errno.EROFS: "Name a --workspace or an --out that you can write to.",
    errno.EACCES: "Check its permissions.",
}


def _log_to_stderr(quiet: bool) -> None:
    log = logging.getLogger("she")
    log.propagate = False
    log.setLevel(logging.ERROR if os.environ.get("RANK", "0") != "0" else logging.WARNING if quiet else logging.INFO)
    log.handlers = [logging.StreamHandler()]
    prefix = CLEAR_LINE if can_redraw() else ""
    log.handlers[0].setFormatter(logging.Formatter(f"{prefix}%(message)s"))


def _cause_and_fix(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in _CAUSES:
        return f"{error}. {_CAUSES[error.errno]}"
    if isinstance(error, SheError | OSError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    cause = f"{type(error).__name__}: {scrub(first_line)}".rstrip(":. ")
    return f"Unexpected {cause}. Add --debug to see the traceback."


def _report_failure(error: Exception, debug: bool) -> None:
    if debug:
        print(masked("".join(traceback.format_exception(error))), end="", file=sys.stderr)
    print("she:", " ".join(_cause_and_fix(error).split()), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    _log_to_stderr(options.quiet)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name from the user's code may lie outside the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    if options.command in ("run", "experiment", "doctor"):
        # Prefect's server keeps its logs, tracebacks and all. We print the cause alone.
        for name in ("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "PREFECT_INTERNAL_LOGGING_LEVEL"):
            os.environ.setdefault(name, "CRITICAL")
        logging.raiseExceptions = False
    try:
        from flows.cli.commands import COMMANDS

        COMMANDS[options.command](options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        _report_failure(error, options.debug)
        if isinstance(error, ServerFailed):  # At exit, Prefect would try each unsent record for many seconds.
            os._exit(1)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
