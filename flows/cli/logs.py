"""Where the command's logs go."""

import logging
import os
import sys

from schemas.io.progress import CLEAR_LINE, can_redraw


def is_first_process() -> bool:
    """Under `torchrun`, only the first process speaks."""
    return os.environ.get("RANK", "0") == "0"


def line_prefix() -> str:
    """What a line on standard error begins with, so that it replaces a progress bar."""
    return CLEAR_LINE if can_redraw() else ""


def log_to_stderr(quiet: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter(f"{line_prefix()}%(message)s"))
    log = logging.getLogger("she")
    log.handlers = [handler]
    log.propagate = False
    if not is_first_process():
        log.setLevel(logging.ERROR)
    elif quiet:
        log.setLevel(logging.WARNING)
    else:
        log.setLevel(logging.INFO)


def silence_prefect() -> None:
    """Prefect's server keeps its logs, tracebacks and all, and we print the cause alone. Call it before the import."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    logging.raiseExceptions = False
