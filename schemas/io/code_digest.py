"""Digests of our own code, for the keys of stored results."""

import ast
import importlib.util
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from schemas.io.files import digest


def _is_filler(node: object, parent: ast.AST) -> bool:
    """A docstring, or an empty piece of an f-string, which only some versions of Python keep."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    return isinstance(parent, ast.JoinedStr) and isinstance(node, ast.Constant) and node.value == ""


def _outline(node: object) -> object:
    """A syntax tree as plain data. Unlike `ast.dump`, it omits empty fields, which each Python adds more of."""
    if not isinstance(node, ast.AST):
        return ascii(node)
    outline: dict[str, object] = {"node": type(node).__name__}
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            children = [_outline(child) for child in value if not _is_filler(child, node)]
            if children:
                outline[name] = children
        elif value is not None:
            outline[name] = _outline(value)
    return outline


@cache
def _python_digest(source: str) -> str:
    return digest(_outline(ast.parse(source)))


def _source_files(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name.removesuffix(".py").replace("/", "."))
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"No module or package is named {name}.")
    if spec.submodule_search_locations is None:
        return [Path(spec.origin)]
    files = Path(spec.origin).parent.rglob("[!.]*")
    return sorted(file for file in files if file.suffix in (".py", ".jinja"))


def code_digest(*names: str, without: Iterable[str] = ()) -> str:
    """A digest of what our own code does, so that changed code never reuses a stale result.

    Each name is a package or a module, such as `she_model` or `flows.jobs.train`, or the same as a path. Comments,
    docstrings and formatting make no difference. Modules that the named ones import are not followed, and those in
    `without` are left out.
    """
    left_out = {file for name in without for file in _source_files(name)}
    files = [file for name in names for file in _source_files(name) if file not in left_out]
    digests = []
    for file in files:
        text = file.read_text(encoding="utf-8")
        digests.append(_python_digest(text) if file.suffix == ".py" else digest(text))
    return digest(digests)
