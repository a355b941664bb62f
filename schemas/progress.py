"""Progress on standard error: one line that rewrites itself on a terminal, and an occasional line elsewhere."""

import logging
import sys
import time

log = logging.getLogger("she")
_SECONDS_BETWEEN_LINES = {True: 0.2, False: 20.0}


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class Progress:
    def __init__(self, activity: str, total: int, done: int = 0) -> None:
        self._activity, self._total, self._first, self.done = activity, total, done, done
        self._started = self._shown = time.monotonic()
        self._on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)

    def advance(self, amount: int = 1, note: str = "") -> None:
        self.done += amount
        now = time.monotonic()
        if now - self._shown >= _SECONDS_BETWEEN_LINES[self._on_terminal] and self.done < self._total:
            self._shown = now
            left = (now - self._started) * (self._total - self.done) / (self.done - self._first)
            line = f"{self._activity} {self.done:,}/{self._total:,}{note}, {clock(left)} left"
            if self._on_terminal:
                print(f"\x1b[K{line}", end="\r", file=sys.stderr, flush=True)
            else:
                log.info(line)
        elif self._on_terminal and self.done >= self._total:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
