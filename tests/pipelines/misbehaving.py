"""Readers for the guard's child process, which fail as a faulty grammar would: in C, deaf to Python's signals."""

import ctypes
import importlib
import itertools
import os

from pipelines import guard
from pipelines.rejection import Rejected

_FAULTS = {
    "fine": lambda: None,
    "hang": lambda: sum(itertools.repeat(0)),
    "crash": lambda: ctypes.string_at(0),
    "eat": lambda: bytearray(2 * guard.MAX_PARSE_MEMORY),
}


def read_all(watch, inputs):
    guard.MAX_PARSE_SECONDS = 0.3
    results = []
    for each in inputs:
        try:
            with watch:
                _FAULTS[each]()
            results.append(each)
        except Rejected as rejected:
            results.append(rejected.reason)
    guard.MAX_PARSE_SECONDS = 10
    return results


def import_module(_, name):
    importlib.import_module(name)


def divide(_, divisor):
    return 1 / divisor


def process_id(_):
    return os.getpid()
