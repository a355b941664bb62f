"""Our side of the comparison."""

from pathlib import Path
from typing import NamedTuple

from pipelines.languages.catalogue import language_of_file
from pipelines.parsing.headers import headers_of
from pipelines.parsing.recovery import parse_file
from pipelines.parsing.rows import decode_source
from pipelines.rejection import Rejected


class Found(NamedTuple):
    line: int
    name: str
    # With its decorators or binding.
    lines: range
    comment: str
    # We know some comments for instructions to tools, and so make no pair of them.
    is_directive: bool


def _read_header(location: str) -> bytes | None:
    return Path(location).read_bytes() if Path(location).is_file() else None


def _functions_in(file: Path) -> list[Found]:
    content = file.read_bytes()
    language = language_of_file(file.name, content)
    if language is None:
        return []
    try:
        source = decode_source(content)
    except Rejected:
        return []
    headers = headers_of(str(file), content, _read_header)
    found = []
    for function in parse_file(source, language, list(headers.values())).functions:
        lines = range(function.root.start_point.row + 1, function.root.end_point.row + 2)
        found.append(Found(function.line, function.name, lines, function.comment, function.comment_is_directive))
    return found


def our_functions(folder: Path, paths: list[str]) -> dict[str, list[Found]]:
    """Every named function of each file, before any filter on its code or the quality of its comment."""
    return {path: _functions_in(folder / path) for path in paths}
