"""The functions of a user's files as rows for a model, built by the same code as a dataset's. It runs under a guard."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from pipelines.functions import Function, framed_functions
from pipelines.guard import Guard
from pipelines.languages.catalogue import language_named, language_of_file
from pipelines.languages.description import Language
from pipelines.recovery import parse_file
from pipelines.rejection import Reason, Rejected
from pipelines.rows import function_columns, is_generated, to_arrow
from pipelines.writing.annotation import annotated
from pipelines.writing.places import Places
from pipelines.writing.text import FileText


class Source(NamedTuple):
    # As the user would write it.
    path: str
    content: bytes
    # Where the path does not tell.
    language_name: str = ""
    # An earlier version, whose functions are passed over if they have not changed.
    earlier: bytes | None = None

    @property
    def language(self) -> Language:
        by_suffix = language_of_file(self.path)
        if by_suffix and not self.language_name:
            return by_suffix
        named = language_named(self.language_name)
        return by_suffix if by_suffix and by_suffix.name == named.name else named  # Only the suffix tells TSX.


class Skipped(NamedTuple):
    source: int
    # 0 for the whole file.
    line: int
    reason: Reason


class Functions(NamedTuple):
    # With a dataset's columns for the code, and `source`, `number` and `line` for each function's place.
    rows: pa.RecordBatch | None
    skipped: list[Skipped]


def _keys(content: bytes, language: Language) -> Iterator[int]:
    with suppress(Rejected):
        for function in parse_file(FileText(content).source, language).functions:
            with suppress(Rejected):
                yield function_columns(function, language)["exact_key"]


def _all_whole(functions: list[Function]) -> bool:
    return bool(functions) and not any(function.root.has_error for function in functions)


def _rows(source: Source, to_annotate: bool) -> Iterator[tuple[int, int, dict[str, Any] | Reason]]:
    """Each function's number and line, and its columns or why it has none."""
    file, language = FileText(source.content), source.language
    if to_annotate and is_generated(file.source):
        raise Rejected(Reason.GENERATED)
    (functions, error_lines), frame_lines = parse_file(file.source, language), 0
    if not (to_annotate or language_of_file(source.path)) and (error_lines or not _all_whole(functions)):
        # Text from no file may be methods without their class.
        for framed, added_lines in framed_functions(file.source.decode(), language):
            if named := [function for function in framed if function.name_node]:
                functions, error_lines, frame_lines = named, [], added_lines
                break
    places = Places(file, functions, language)
    unchanged = set(_keys(source.earlier, language) if source.earlier else ())
    for number, function in enumerate(functions):
        try:
            if function.root.has_error:
                raise Rejected(Reason.SYNTAX_ERROR)
            if not language.has_body(function.node) or (to_annotate and not places.lacks_comment(function)):
                continue
            columns = function_columns(function, language)
            if columns["exact_key"] in unchanged:
                continue
            if to_annotate and not places.place(function):
                raise Rejected(Reason.NO_PLACE)
            yield number, function.line - frame_lines, columns
        except Rejected as rejected:
            yield number, function.line - frame_lines, rejected.reason
    yield from ((-1, line, Reason.SYNTAX_ERROR) for line in error_lines)


def read_functions(guard: Guard, sources: Sequence[Source], to_annotate: bool) -> Functions:
    """Every function with a body, or `to_annotate`, those that lack a comment and have a place for one."""
    rows, skipped = [], []
    for index, source in enumerate(sources):
        try:
            with guard:
                outcomes = list(_rows(source, to_annotate))
        except Rejected as rejected:
            outcomes = [(-1, 0, rejected.reason)]
        for number, line, columns in outcomes:
            if isinstance(columns, Reason):
                skipped.append(Skipped(index, line, columns))
            else:
                rows.append(columns | {"line": line, "source": index, "number": number})
    return Functions(to_arrow(rows) if rows else None, skipped)


def annotate_sources(guard: Guard, jobs: Sequence[tuple[Source, Mapping[int, str]]]) -> list[list[bytes] | Reason]:
    """Each source's lines with the summaries for its functions of these numbers, or why it must be left alone."""
    results: list[list[bytes] | Reason] = []
    for source, summaries in jobs:
        try:
            with guard:
                results.append(annotated(source.content, source.language, summaries))
        except Rejected as rejected:
            results.append(rejected.reason)
    return results
