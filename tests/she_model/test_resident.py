import sys

import psutil
import pytest

from schemas.errors import SheError
from she_model.metrics.resident import Resident
from tests.support import wait_for

ECHO = """
import os, sys
for line in sys.stdin:
    if line == "die\\n":
        sys.exit("It was told to.")
    print(os.getpid(), line, end="", flush=True)
"""


def echo(idle_seconds=60):
    return Resident("Echo", lambda: [sys.executable, "-c", ECHO], idle_seconds)


def test_one_process_answers_more_than_a_pipe_holds_and_then_the_next_caller():
    resident, lines = echo(), [f"{number} {'x' * 100}" for number in range(5000)]
    pid = resident.start().pid
    assert resident.answers(lines) + resident.answers(["a"]) == [f"{pid} {line}\n" for line in [*lines, "a"]]


def test_it_leaves_when_idle_and_comes_back():
    resident = echo(idle_seconds=0.05)
    pid = int(resident.answers(["a"])[0].split()[0])
    wait_for(lambda: not psutil.pid_exists(pid))
    assert resident.answers(["b"])[0].endswith(" b\n")


def test_a_failure_is_named_and_spoils_no_later_answer():
    resident = echo()
    with pytest.raises(SheError, match="Echo failed: It was told to."):
        resident.answers(["a", "die", *["b" * 100] * 5000])
    assert resident.answers(["c"])[0].endswith(" c\n")
