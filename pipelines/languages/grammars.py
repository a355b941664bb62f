"""Loading tree-sitter grammars, each once and only when it is needed."""

import ctypes
import importlib
import importlib.util
from collections.abc import Callable
from functools import cache
from pathlib import Path

import tree_sitter

from pipelines.languages.description import Language
from pipelines.languages.rules.comments import ParsedSource
from pipelines.rejection import Reason, Rejected
from schemas.errors import SheError

_CAPSULE_NAME = b"tree_sitter.Language"


class MissingGrammar(SheError):
    """The package that holds a grammar is not installed."""


def from_wheel(name: str, function: str = "language") -> Callable[[], object]:
    """A loader of the grammar that the package `tree_sitter_<name>` holds."""

    def load() -> object:
        package = importlib.import_module(f"tree_sitter_{name}")
        return getattr(package, function)()

    return load


def _capsule_of(address: int) -> object:
    """Wraps a grammar's address as tree-sitter expects it."""
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    new_capsule = signature(("PyCapsule_New", ctypes.pythonapi))
    return new_capsule(address, _CAPSULE_NAME, None)


def from_bundle(name: str) -> Callable[[], object]:
    """A grammar of tree-sitter-languages, whose own loader predates the current tree-sitter."""

    def load() -> object:
        package = importlib.util.find_spec("tree_sitter_languages")
        if package is None or package.origin is None:
            raise MissingGrammar(f"Reading {name} needs tree-sitter-languages. Use Python 3.11 or 3.12, which have it.")
        library = ctypes.CDLL(str(Path(package.origin).with_name("languages.so")))
        grammar_address = getattr(library, f"tree_sitter_{name}")
        grammar_address.restype = ctypes.c_void_p
        return _capsule_of(grammar_address())

    return load


@cache
def grammar_of(language: Language) -> tree_sitter.Language:
    return tree_sitter.Language(language.grammar())


def parse(source: bytes, language: Language) -> tree_sitter.Tree:
    return tree_sitter.Parser(grammar_of(language)).parse(source)


def parse_leniently(written: bytes, language: Language) -> ParsedSource:
    """Parses a source with all the help that its language can give the grammar."""
    try:
        parser = tree_sitter.Parser(grammar_of(language))
    except MissingGrammar:
        raise Rejected(Reason.NO_GRAMMAR) from None

    roots: dict[bytes, tree_sitter.Node] = {}

    def root_of(source: bytes) -> tree_sitter.Node:
        if source not in roots:
            roots[source] = parser.parse(source).root_node
        return roots[source]

    source = language.without_unreadable(written, root_of)
    root = root_of(source)
    if root.has_error:
        root = root_of(language.respelled(source, root_of))
    return ParsedSource(root, source, written)
