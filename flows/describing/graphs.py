"""The graph of a function in a file, for `she graph`."""

from collections.abc import Sequence
from pathlib import Path

from pipelines.dataset.work_items import read_file
from pipelines.guard import Guard, guarded
from pipelines.languages.catalogue import language_named, language_of_file
from pipelines.parsing.functions import Function
from pipelines.parsing.recovery import parse_file
from pipelines.parsing.rows import decode_source, function_columns, to_arrow
from pipelines.rejection import Rejected
from schemas.errors import SheError
from schemas.graph import Graph, graph_of_columns

_LISTED_FUNCTIONS = 20


def _chosen_function(functions: Sequence[Function], wanted: str | None, path: Path) -> Function:
    if not functions:
        raise SheError(f"{path} has no function.")
    for function in functions:
        if wanted in (None, function.name, f"{function.class_name}.{function.name}"):
            return function
    names = dict.fromkeys(function.name for function in functions[:_LISTED_FUNCTIONS])
    raise SheError(f"{path} has no function {wanted}. It has {', '.join(names)}.")


def _graph_in_file(guard: Guard, path: Path, wanted: str | None, language_name: str | None) -> Graph:
    language = language_named(language_name) if language_name else language_of_file(path.name)
    if language is None:
        raise SheError(f"Cannot tell the language of {path.name}. Add --language.")
    try:
        with guard:
            source = decode_source(read_file(str(path)))
            if not language_name:  # Only its content tells the language of a header.
                language = language_of_file(path.name, source) or language
            function = _chosen_function(parse_file(source, language).functions, wanted, path)
            (row,) = to_arrow([function_columns(function, language)]).to_pylist()
            return graph_of_columns(row)
    except Rejected as rejected:
        raise SheError(f"Cannot build a graph from {path}: {rejected.reason.replace('_', ' ')}.") from None


def graph_in_file(path: Path, function: str | None = None, language: str | None = None) -> Graph:
    """The graph of the named function, or of the file's first one."""
    if not path.is_file():
        raise SheError(f"{path} is not a file. Name a source file.")
    return guarded(_graph_in_file, path.resolve(), function, language)
