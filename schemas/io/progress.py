"""Progress on standard error: a bar that redraws itself on a terminal, and a few plain lines elsewhere."""

import logging
import os
import sys
import time

log = logging.getLogger("she")

# Goes back to the start of the line, and erases it.
CLEAR_LINE = "\r\x1b[K"
_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LINES = 20.0
_MOST_LINES = 10


def can_redraw() -> bool:
    """Whether standard error takes escape sequences. SHE has no colour, so `NO_COLOR` turns these off."""
    return sys.stderr.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def clock(seconds: float) -> str:
    """A duration as `3:07`, or as `1:03:07` from an hour on."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}:{minutes:02}:{seconds:02}"
    return f"{minutes}:{seconds:02}"


class _Bar:
    """One line on a terminal. It is erased when the work ends, or when it is dropped before that."""

    def __init__(self, activity: str, total: int, done: int) -> None:
        from tqdm import tqdm

        self._bar = tqdm(
            desc=activity,
            total=total,
            initial=done,
            bar_format="{desc} {n:,}/{total:,} |{bar:20}| {remaining} left{postfix}",
            leave=False,
            dynamic_ncols=True,
            mininterval=_SECONDS_BETWEEN_REDRAWS,
            miniters=1,
            smoothing=0,
        )

    def show(self, done: int, note: str) -> None:
        self._bar.set_postfix_str(note.removeprefix(", "), refresh=False)
        self._bar.update(done - self._bar.n)
        if done >= self._bar.total:
            self._bar.close()


class _LogLines:
    """A first line soon after the start, and then one for each tenth of the work, unless they would come too fast."""

    def __init__(self, activity: str, total: int, done: int) -> None:
        self._activity = activity
        self._total = total
        self._done_at_start = done
        self._done_at_last_line = done
        self._started_at = time.monotonic()
        self._last_line_at = self._started_at

    def _is_due(self, done: int, now: float) -> bool:
        if now - self._last_line_at < _SECONDS_BETWEEN_LINES:
            return False
        is_first_line = self._done_at_last_line == self._done_at_start
        return is_first_line or done - self._done_at_last_line >= self._total / _MOST_LINES

    def show(self, done: int, note: str) -> None:
        now = time.monotonic()
        if not self._done_at_start < done < self._total or not self._is_due(done, now):
            return
        self._done_at_last_line = done
        self._last_line_at = now
        seconds_for_each = (now - self._started_at) / (done - self._done_at_start)
        seconds_left = seconds_for_each * (self._total - done)
        log.info(f"{self._activity} {done:,}/{self._total:,}{note}, {clock(seconds_left)} left")


class Progress:
    """Shows how much of `total` is done, unless the log `she` is quieter than INFO."""

    def __init__(self, activity: str, total: int, done: int = 0) -> None:
        self._done = done
        self._display: _Bar | _LogLines
        if done < total and can_redraw() and log.isEnabledFor(logging.INFO):
            self._display = _Bar(activity, total, done)
        else:
            self._display = _LogLines(activity, total, done)

    def advance(self, amount: int = 1, note: str = "") -> None:
        """`note` continues the line, so it begins with a comma, as in `, loss 2.31`."""
        self._done += amount
        self._display.show(self._done, note)
