"""The `she` command: it runs what was asked, and turns any failure into one line and an exit status."""

import errno
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from flows.cli.app import parse
from flows.cli.logs import line_prefix, log_to_stderr
from flows.cli.options import UsageError
from schemas.errors import FULL_DISK_FIX, ServerFailed, SheError
from schemas.io.collector import collect_less_often
from schemas.io.credentials import masked, scrub

_FAILED = 1
_MISUSED = 2
# As a shell reports a process that the signal ended.
_INTERRUPTED = 128 + signal.SIGINT
_PIPE_CLOSED = 128 + signal.SIGPIPE

_FIX_BY_ERRNO = {
    errno.ENOSPC: FULL_DISK_FIX,
    errno.EDQUOT: FULL_DISK_FIX,
    errno.EROFS: "Name a --workspace or an --out that you can write to.",
    errno.EACCES: "Check its permissions.",
}


def _cause_and_fix(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in _FIX_BY_ERRNO:
        return f"{error}. {_FIX_BY_ERRNO[error.errno]}"
    if isinstance(error, SheError | OSError):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    cause = f"{type(error).__name__}: {scrub(first_line)}".rstrip(":. ")
    return f"Unexpected {cause}. Add --debug to see the traceback."


def _report_failure(error: Exception, debug: bool) -> None:
    print(line_prefix(), end="", file=sys.stderr)
    if debug:
        trace = "".join(traceback.format_exception(error))
        print(masked(trace), end="", file=sys.stderr)
    one_line = " ".join(_cause_and_fix(error).split())
    print(f"she: {one_line}", file=sys.stderr, flush=True)


def _discard_further_output() -> None:
    """Python flushes standard output at exit, and would complain again of a pipe that is closed."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, by default the process's own, and returns its exit status."""
    if arguments is None:
        collect_less_often()
        arguments = sys.argv[1:]
    try:
        invocation = parse(arguments)
    except UsageError as error:
        print(error, file=sys.stderr)
        return _MISUSED
    log_to_stderr(invocation.logs.quiet)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name from the user's code may lie outside the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        invocation.command()
        sys.stdout.flush()
    except UsageError as error:
        print(error, file=sys.stderr)
        return _MISUSED
    except BrokenPipeError:
        _discard_further_output()
        return _PIPE_CLOSED
    except Exception as error:
        _report_failure(error, invocation.logs.debug)
        if isinstance(error, ServerFailed):  # At exit, Prefect would try each unsent record for many seconds.
            os._exit(_FAILED)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0
