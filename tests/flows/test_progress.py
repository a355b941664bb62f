"""The bar that a terminal gets. `test_environment.py` has the lines that a log gets."""

import io
import logging
import sys

import pytest

from schemas.io import progress
from schemas.io.progress import Progress, clock


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def visible_line(self):
        line = ""
        for text in self.getvalue().split("\r"):
            line = text + line[len(text) :]
        return line.strip()


def use_terminal(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REDRAWS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    return terminal


@pytest.mark.parametrize("finishes", [True, False])
def test_the_bar_stays_on_one_line_and_is_erased(monkeypatch, caplog, finishes):
    terminal = use_terminal(monkeypatch)
    with caplog.at_level(logging.INFO, "she"):
        training = Progress("training, step", 2000, done=500)
    training.advance(500, ", loss 2.31")
    assert terminal.visible_line().startswith("training, step 1,000/2,000 ")
    assert terminal.visible_line().endswith(" left, loss 2.31")
    if finishes:
        training.advance(1000)
    else:
        del training
    assert terminal.visible_line() == "" and "\n" not in terminal.getvalue()


@pytest.mark.parametrize(("level", "no_color"), [(logging.WARNING, ""), (logging.INFO, "1")])
def test_quiet_and_no_color_get_no_bar(monkeypatch, caplog, level, no_color):
    terminal = use_terminal(monkeypatch)
    monkeypatch.setenv("NO_COLOR", no_color)
    with caplog.at_level(level, "she"):
        Progress("parsing", 10).advance()
    assert terminal.getvalue() == ""


def test_the_clock():
    assert [clock(seconds) for seconds in (0, 59.6, 187, 3787)] == ["0:00", "1:00", "3:07", "1:03:07"]
