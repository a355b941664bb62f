"""From a source file or a corpus record to rows, each either a function with its graph or a rejection."""

import importlib.util
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from pipelines.languages.catalogue import find_language
from pipelines.languages.description import Language
from pipelines.languages.styles import MACHINE_MARK
from pipelines.parsing.duplicate_keys import exact_key, key_of, near_key
from pipelines.parsing.functions import Function, lone_function
from pipelines.parsing.graph import build_graph
from pipelines.parsing.recovery import parse_file
from pipelines.parsing.secrets import redact
from pipelines.parsing.summaries import comment_text, first_sentence, summary_of
from pipelines.record import Record
from pipelines.rejection import MAX_FILE_BYTES, Reason, Rejected
from schemas.dataset import ROW
from schemas.edges import edge_columns
from schemas.words import reference_of

_GENERATED = re.compile(
    rb"^\W*(.{0,80}generated.{0,200}do not (edit|modify)|do not (edit|modify).{0,80}generated|@generated\b"
    rb"|auto-?generated( ?/?>| by| file| from)|generated (by|from|automatically|using)\b"
    rb"|(warning\W+|note\W+)?this (source |class )?(file|code) (is|was|has been) (\w+[ -]|auto)?generated)",
    re.IGNORECASE | re.MULTILINE,
)
_LEADING_COMMENTS = re.compile(rb"""(\s+|(//|\#|<\?php|package\ ).*|/\*(?s:.*?)(\*/|\Z)|\"\"\"(?s:.*?)(\"\"\"|\Z))*""")
_MINIFIED_LINE_LENGTH = 1000


@dataclass
class Outcome:
    line: int
    name: str = ""
    reason: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)


def check_is_text(content: bytes) -> None:
    if len(content) > MAX_FILE_BYTES:
        raise Rejected(Reason.TOO_LARGE)
    if b"\0" in content:
        raise Rejected(Reason.UNDECODABLE if content.startswith((b"\xff\xfe", b"\xfe\xff")) else Reason.BINARY)


def decode_source(content: bytes) -> bytes:
    """A file's text as UTF-8, with no BOM and with plain line ends."""
    check_is_text(content)
    try:
        return importlib.util.decode_source(content).encode()
    except (SyntaxError, UnicodeError, LookupError):
        raise Rejected(Reason.UNDECODABLE) from None


def is_generated(source: bytes) -> bool:
    header = b"generated" in source[:3000].lower() and _LEADING_COMMENTS.match(source[:3000])
    minified = len(source) > _MINIFIED_LINE_LENGTH * (source.count(b"\n") + 20)
    return minified or bool(header and _GENERATED.search(header[0]))


def function_columns(function: Function, language: Language) -> dict[str, Any]:
    """The columns that come from the code alone."""
    if function.root.has_error:
        raise Rejected(Reason.SYNTAX_ERROR)
    graph = build_graph(function.root, function.name_node, function.source, language)
    return {
        "language": language.name,
        "name": function.name,
        "class_name": function.class_name,
        "code": graph.code,
        "tokens": graph.tokens,
        "api_calls": graph.calls,
        "node_count": graph.uncut_size,
        "node_values": graph.values,
        "node_types": graph.types,
        "node_kinds": graph.kinds,
        "parents": graph.parents,
        "exact_key": exact_key(graph),
        "near_key": near_key(graph, function.name),
    }


def _documented(columns: dict[str, Any], comment: str, summary: str, reference: str = "") -> dict[str, Any]:
    # Cleaning can join the parts of a key that the raw comment keeps apart, so each column is checked by itself.
    redacted_summary = redact(summary)
    if redacted_summary != summary:  # Split into a corpus's own tokens, the secret would no longer look like one.
        reference = ""
    summary = redacted_summary
    reference = " ".join(redact(reference).lower().split()) or reference_of(summary)
    identity = key_of(columns["language"], str(columns["exact_key"]), reference)
    return columns | {"id": f"{identity:016x}", "comment": redact(comment), "summary": summary, "reference": reference}


def read_source(content: bytes, language: Language) -> Iterator[Outcome]:
    """An outcome for each named function. Raises `Rejected` for the file as a whole."""
    source = decode_source(content)
    if is_generated(source):
        raise Rejected(Reason.GENERATED)
    functions, error_lines = parse_file(source, language)
    for function in functions:
        try:
            if function.root.has_error:
                raise Rejected(Reason.SYNTAX_ERROR)
            if not language.has_body(function.node):
                raise Rejected(Reason.NO_BODY)
            if function.comment_is_directive:
                raise Rejected(Reason.DIRECTIVE)
            summary = summary_of(function.prose, function.name)
            columns = _documented(function_columns(function, language), function.comment, summary)
            yield Outcome(function.line, function.name, columns=columns)
        except Rejected as rejected:
            yield Outcome(function.line, function.name, rejected.reason)
    yield from (Outcome(line, reason=Reason.SYNTAX_ERROR) for line in error_lines)


def read_record(record: Record) -> Iterator[Outcome]:
    """The outcome of a corpus row. Raises `Rejected` for the row as a whole."""
    language = find_language(record.language)
    if record.reason or language is None:
        raise Rejected(Reason(record.reason or Reason.OTHER_LANGUAGE))
    code = record.code.replace("\r\n", "\n")
    if record.comment is None:
        needs_tag = language.name == "php" and "<?" not in code
        outcomes = list(read_source(("<?php " * needs_tag + code).encode(), language))
        yield from outcomes or [Outcome(0, reason=Reason.NO_FUNCTION)]
        return
    if len(code) > MAX_FILE_BYTES:
        raise Rejected(Reason.TOO_LARGE)
    comment = record.comment.replace("\r\n", "\n")
    if record.split and MACHINE_MARK not in comment:
        # A published split loses only what cannot be parsed, however poor its comment.
        summary = first_sentence(comment_text(comment)) or " ".join((record.reference or comment).split())
        if not summary:
            raise Rejected(Reason.NO_COMMENT)
    else:
        prose = language.comments.prose_of(comment)
        if comment and not prose:
            raise Rejected(Reason.DIRECTIVE)
        summary = summary_of(prose)
    columns = function_columns(lone_function(code, language), language)
    owner, _, name = record.name.rpartition(".")
    columns |= {"name": columns["name"] or name, "class_name": record.class_name or columns["class_name"] or owner}
    yield Outcome(0, columns["name"], columns=_documented(columns, comment, summary, record.reference))


def to_arrow(rows: list[dict[str, Any]]) -> pa.RecordBatch:
    """The rows' columns, with their edges added."""
    types = dict(zip(ROW.names, ROW.types, strict=True))
    columns = {name: pa.array([row[name] for row in rows], types.get(name)) for name in rows[0]}
    return pa.RecordBatch.from_pydict(columns | edge_columns(columns["node_values"], columns["parents"]))
