"""Progress on standard error: one line that rewrites itself on a terminal, and a few plain lines elsewhere."""

import logging
import os
import sys
import time

log = logging.getLogger("she")

CLEAR_LINE = "\x1b[K"
_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LINES = 20.0
_MOST_LINES = 10


def can_redraw() -> bool:
    """Whether standard error takes escape sequences. SHE has no colour, so `NO_COLOR` turns these off."""
    return sys.stderr.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class Progress:
    def __init__(self, activity: str, total: int, done: int = 0) -> None:
        self._activity, self._total = activity, total
        self._first = self._done = self._done_when_shown = done
        self._started = self._shown = time.monotonic()
        self._redraws = can_redraw() and log.isEnabledFor(logging.INFO)

    def _is_due(self, now: float) -> bool:
        if self._redraws:
            return now - self._shown >= _SECONDS_BETWEEN_REDRAWS
        has_moved = self._done - self._done_when_shown >= self._total / _MOST_LINES
        return now - self._shown >= _SECONDS_BETWEEN_LINES and (has_moved or self._done_when_shown == self._first)

    def advance(self, amount: int = 1, note: str = "") -> None:
        self._done += amount
        if self._done >= self._total:
            if self._redraws:
                print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
        elif self._is_due(now := time.monotonic()):
            self._shown, self._done_when_shown = now, self._done
            left = (now - self._started) * (self._total - self._done) / (self._done - self._first)
            line = f"{self._activity} {self._done:,}/{self._total:,}{note}, {clock(left)} left"
            if self._redraws:
                print(CLEAR_LINE + line, end="\r", file=sys.stderr, flush=True)
            else:
                log.info(line)
