"""Loading tree-sitter grammars, each once and only when it is needed."""

import ctypes
import importlib
import importlib.util
from collections.abc import Callable
from functools import cache
from pathlib import Path

import tree_sitter

from pipelines.languages.description import Language
from schemas.errors import SheError

_CAPSULE_NAME = b"tree_sitter.Language"


def from_wheel(name: str, function: str = "language") -> Callable[[], object]:
    return lambda: getattr(importlib.import_module(f"tree_sitter_{name}"), function)()


def from_bundle(name: str) -> Callable[[], object]:
    """A grammar of tree-sitter-languages, whose own loader predates the current tree-sitter."""

    def load() -> object:
        package = importlib.util.find_spec("tree_sitter_languages")
        if package is None or package.origin is None:
            raise SheError(f"Reading {name} needs Python 3.11 or 3.12. Use one, or skip those files with --exclude.")
        pointer = getattr(ctypes.CDLL(str(Path(package.origin).with_name("languages.so"))), f"tree_sitter_{name}")
        pointer.restype = ctypes.c_void_p
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return signature(("PyCapsule_New", ctypes.pythonapi))(pointer(), _CAPSULE_NAME, None)

    return load


@cache
def grammar_of(language: Language) -> tree_sitter.Language:
    return tree_sitter.Language(language.grammar())


def parse(source: bytes, language: Language) -> tree_sitter.Tree:
    return tree_sitter.Parser(grammar_of(language)).parse(source)
