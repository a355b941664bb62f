from pathlib import Path

from pipelines.dataset.work_items import read_file
from pipelines.guard import Guard, guarded
from pipelines.languages.catalogue import language_named, language_of_file
from pipelines.parsing.functions import lone_function
from pipelines.parsing.recovery import parse_file
from pipelines.parsing.rows import decode_source, function_columns, to_arrow
from pipelines.rejection import Rejected
from schemas.errors import SheError
from schemas.graph import Graph, graph_of_columns


def _graph_in_file(guard: Guard, path: Path, wanted: str | None, language_name: str | None) -> Graph:
    language = language_named(language_name) if language_name else language_of_file(path.name)
    if language is None:
        raise SheError(f"Cannot tell the language of {path.name}. Add --language.")
    try:
        with guard:
            functions = parse_file(decode_source(read_file(str(path))), language).functions
            chosen = next((f for f in functions if wanted in (None, f.name, f"{f.class_name}.{f.name}")), None)
            if chosen is None:
                names = ", ".join(dict.fromkeys(function.name for function in functions[:20]))
                raise SheError(
                    f"{path} has no function {wanted}. It has {names}." if names else f"{path} has no function."
                )
            return graph_of_columns(to_arrow([function_columns(chosen, language)]).to_pylist()[0])
    except Rejected as rejected:
        raise SheError(f"Cannot build a graph from {path}: {rejected.reason.replace('_', ' ')}.") from None


def graph_in_file(path: Path, function: str | None = None, language: str | None = None) -> Graph:
    """The graph of the named function, or of the file's first one."""
    if not path.is_file():
        raise SheError(f"{path} is not a file. Name a source file.")
    return guarded(_graph_in_file, path.resolve(), function, language)


def graph_of_row(code: str, language_name: str) -> Graph | None:
    """The graph of a function that has been through preprocessing once."""
    language = language_named(language_name)
    try:
        return graph_of_columns(to_arrow([function_columns(lone_function(code, language), language)]).to_pylist()[0])
    except Rejected:
        return None
