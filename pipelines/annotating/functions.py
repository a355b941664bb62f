"""The functions of a user's files as rows for a model, built by the same code as a dataset's. It runs under a guard."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from pipelines.annotating.annotation import annotated
from pipelines.annotating.file_text import FileText
from pipelines.annotating.places import place_for
from pipelines.guard import Guard
from pipelines.languages.catalogue import language_named, language_of_file
from pipelines.languages.description import Language
from pipelines.languages.grammars import grammar_of
from pipelines.languages.rules.base import Exemption, Rules
from pipelines.parsing.functions import Function, framed_functions
from pipelines.parsing.recovery import ParsedFile, parse_file
from pipelines.parsing.rows import function_columns, is_generated, to_arrow
from pipelines.rejection import Reason, Rejected


class Source(NamedTuple):
    # As the user would write it.
    path: str
    content: bytes
    # Where the path does not tell.
    language_name: str = ""
    # An earlier version, whose functions are passed over if they have not changed.
    earlier: bytes | None = None
    # Whether its path shows it to be a file of tests.
    is_test: bool = False
    # Whether the user named it, or a folder of tests that holds it.
    is_named: bool = False
    # The content of the headers that it includes.
    headers: tuple[bytes, ...] = ()

    @property
    def language(self) -> Language:
        by_suffix = language_of_file(self.path, self.content)
        if by_suffix and not self.language_name:
            return by_suffix
        named = language_named(self.language_name)
        if by_suffix and by_suffix.name == named.name:
            return by_suffix  # Only the suffix tells TSX.
        return named


class Wanted(NamedTuple):
    """Which undocumented functions are read besides the usual ones."""

    # Overrides, tests, and functions whose comment a framework reads.
    exempt: bool = False
    # Those where only a person can make room for a comment.
    without_place: bool = False


USUALLY_WANTED = Wanted()


class Skipped(NamedTuple):
    source: int
    # 0 for the whole file.
    line: int
    reason: Reason | Exemption


class Functions(NamedTuple):
    # With a dataset's columns for the code, and `source`, `number` and `line` for each function's place.
    rows: pa.RecordBatch | None
    skipped: list[Skipped]


class _Outcome(NamedTuple):
    """What became of one function, or of a stretch that could not be read."""

    line: int
    # A function's row, or why it has none.
    result: dict[str, Any] | Reason | Exemption


def _exact_keys(content: bytes | None, language: Language) -> set[int]:
    keys: set[int] = set()
    if not content:
        return keys
    with suppress(Rejected):
        for function in parse_file(FileText(content).source, language).functions:
            with suppress(Rejected):
                keys.add(function_columns(function, language)["exact_key"])
    return keys


def _parse_fragment(text: bytes, language: Language) -> tuple[ParsedFile, int]:
    """Text from no file may be methods without their class. Also gives the lines that were put before it."""
    parsed = parse_file(text, language)
    is_broken = parsed.error_lines or any(function.root.has_error for function in parsed.functions)
    if parsed.functions and not is_broken:
        return parsed, 0
    for framed, added_lines in framed_functions(text.decode(), language):
        named = [function for function in framed if function.name_node]
        if named:
            return ParsedFile(named, []), added_lines
    return parsed, 0


class _Reader:
    """Reads every function of one source that has a body."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._language = source.language
        self._file = FileText(source.content)
        self._parsed, self._added_lines = self._parse()
        self._unchanged = _exact_keys(source.earlier, self._language)

    def _parse(self) -> tuple[ParsedFile, int]:
        if language_of_file(self._source.path):
            return parse_file(self._file.source, self._language), 0
        return _parse_fragment(self._file.source, self._language)

    def _read(self, function: Function) -> dict[str, Any] | Exemption | None:
        """The function's columns, or None to pass over it in silence."""
        if not self._language.has_body(function.node):
            return None
        columns = function_columns(function, self._language)
        return None if columns["exact_key"] in self._unchanged else columns

    def outcomes(self) -> Iterator[_Outcome]:
        for number, function in enumerate(self._parsed.functions):
            line = function.line - self._added_lines
            if function.root.has_error:
                yield _Outcome(line, Reason.SYNTAX_ERROR)
                continue
            try:
                result = self._read(function)
            except Rejected as rejected:
                yield _Outcome(line, rejected.reason)
                continue
            if isinstance(result, dict):
                yield _Outcome(line, result | {"number": number})
            elif result is not None:
                yield _Outcome(line, result)
        for line in self._parsed.error_lines:
            yield _Outcome(line, Reason.SYNTAX_ERROR)


class _UndocumentedReader(_Reader):
    """Reads only the functions that lack a comment and should have one."""

    def __init__(self, source: Source, wanted: Wanted) -> None:
        super().__init__(source)
        self._wanted = wanted

    def _parse(self) -> tuple[ParsedFile, int]:
        if is_generated(self._file.source):
            raise Rejected(Reason.GENERATED)
        return parse_file(self._file.source, self._language, self._source.headers), 0

    @cached_property
    def _rules(self) -> Rules:
        root = self._parsed.functions[0].comments.surroundings.parsed.root
        return self._language.rules(root, grammar_of(self._language))

    def _exemption(self, function: Function) -> Exemption | None:
        if self._wanted.exempt:
            return None
        if self._source.is_test and not self._source.is_named:
            return Exemption.TEST
        return self._rules.exemption(function.node, tests_are_wanted=self._source.is_test)

    def _read(self, function: Function) -> dict[str, Any] | Exemption | None:
        if not self._language.has_body(function.node) or not self._rules.takes_comment(function.node):
            return None
        if function.is_documented:
            return None
        exemption = self._exemption(function)
        if exemption and not self._unchanged:  # Nothing needs its graph.
            return exemption
        columns = super()._read(function)
        if columns is None:
            return None
        if exemption:
            return exemption
        if not self._wanted.without_place and place_for(function, self._file, self._language) is None:
            raise Rejected(Reason.NO_PLACE)
        return columns


def read_functions(
    guard: Guard, sources: Sequence[Source], to_annotate: bool, wanted: Wanted = USUALLY_WANTED
) -> Functions:
    """Every function with a body, or `to_annotate`, those that lack a comment and are `wanted`."""
    rows = []
    skipped = []
    for index, source in enumerate(sources):
        try:
            with guard:
                reader = _UndocumentedReader(source, wanted) if to_annotate else _Reader(source)
                outcomes = list(reader.outcomes())
        except Rejected as rejected:
            outcomes = [_Outcome(0, rejected.reason)]
        for line, result in outcomes:
            if isinstance(result, dict):
                rows.append(result | {"line": line, "source": index})
            else:
                skipped.append(Skipped(index, line, result))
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
