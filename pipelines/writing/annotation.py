"""Adds comments to a file, and checks by parsing it again that nothing else has changed."""

from collections.abc import Mapping

from pipelines.functions import Function
from pipelines.languages.description import Language
from pipelines.languages.grammars import parse
from pipelines.languages.kinds import COMMENT
from pipelines.languages.styles import MACHINE_MARK
from pipelines.recovery import parse_file
from pipelines.rejection import Reason, Rejected
from pipelines.rows import is_generated
from pipelines.writing.places import Places
from pipelines.writing.text import FileText

_MARK = MACHINE_MARK.encode()


def _outline(source: bytes, language: Language) -> tuple[list[tuple[int, str, bytes]], list[bytes]]:
    """Each node's depth and kind, with its text if it is a leaf. Comments and marked docstrings come apart."""
    source = language.without_macros(source)
    cursor, depth, nodes, comments = parse(source, language).walk(), 0, [], []
    while node := cursor.node:
        kind = node.type
        may_be_docstring = kind == "expression_statement" and not language.doc_markers and node.child_count == 1
        if (node.is_extra and COMMENT.fullmatch(kind)) or (
            may_be_docstring and node.children[0].type == "string" and _MARK in (node.text or b"")
        ):
            comments.append(source[node.start_byte : node.end_byte])
        elif cursor.goto_first_child():
            nodes.append((depth, kind, b""))
            depth += 1
            continue
        else:
            nodes.append((depth, kind, source[node.start_byte : node.end_byte].strip()))
        while depth and not cursor.goto_next_sibling():
            cursor.goto_parent()
            depth -= 1
        if not depth:
            break
    return nodes, comments


def _only_gained_comments(before: bytes, after: bytes, language: Language) -> bool:
    (old_nodes, old_comments), (new_nodes, new_comments) = _outline(before, language), _outline(after, language)
    unmatched = iter(new_comments)
    return old_nodes == new_nodes and all(comment in unmatched for comment in old_comments)


def _has_its_comment(before: Function, after: Function, is_new: bool) -> bool:
    """Preprocessing must find the mark on each new comment, and read every other as it did."""
    return before.name == after.name and (MACHINE_MARK in after.comment if is_new else before.comment == after.comment)


def annotated(content: bytes, language: Language, summaries: Mapping[int, str]) -> list[bytes]:
    """What each line becomes. `summaries` are for the functions with these numbers, which must have a place for one."""
    file = FileText(content)
    functions = parse_file(file.source, language).functions
    places = Places(file, functions, language)
    edits = [
        place.edit(summary, functions[number].name, language.style)
        for number, summary in summaries.items()
        if (place := places.place(functions[number]))
    ]
    result = file.edited(edits)
    source = FileText(b"".join(result)).source
    after = parse_file(source, language).functions
    if not (
        len(after) == len(functions)
        and all(_has_its_comment(functions[n], after[n], n in summaries) for n in range(len(after)))
        and is_generated(source) == is_generated(file.source)
        and _only_gained_comments(file.source, source, language)
    ):
        raise Rejected(Reason.WOULD_CHANGE)
    return result
