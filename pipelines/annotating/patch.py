"""A unified diff for `git apply`. What each line became is known, so it needs no search, which takes quadratic time."""

import io
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_CONTEXT_LINES = 3
_KEPT = b" "
_REMOVED = b"-"
_ADDED = b"+"


class _Line(NamedTuple):
    mark: bytes
    text: bytes


def _escaped(byte: int) -> bytes:
    if byte < ord(" ") or byte in b'"\\':
        return b"\\%03o" % byte
    return bytes([byte])


def _header_name(name: bytes) -> bytes:
    """As git writes it: quoted if it has special characters, and closed by a tab, which keeps its spaces."""
    escaped = b"".join(map(_escaped, name))
    if escaped != name:
        return b'"%s"' % escaped
    if b" " in name:
        return name + b"\t"
    return name


def _replacements(before: bytes, after: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each line as git sees it, for which a carriage return alone ends none, and the text that takes its place."""
    lines = before.splitlines(keepends=True)
    start = 0
    for end, line in enumerate(lines, 1):
        if line.endswith(b"\n") or end == len(lines):
            yield b"".join(lines[start:end]), b"".join(after[start:end])
            start = end


def _marked_lines(before: bytes, after: Sequence[bytes]) -> list[_Line]:
    marked = []
    for old_line, replacement in _replacements(before, after):
        new_lines = io.BytesIO(replacement).readlines()
        if new_lines[-1] == old_line:
            marked += [_Line(_ADDED, line) for line in new_lines[:-1]]
            marked.append(_Line(_KEPT, old_line))
        else:
            marked.append(_Line(_REMOVED, old_line))
            marked += [_Line(_ADDED, line) for line in new_lines]
    return marked


def _near_changes(lines: Sequence[_Line]) -> set[int]:
    """The numbers of the changed lines and of their context."""
    numbers: set[int] = set()
    for number, line in enumerate(lines):
        if line.mark != _KEPT:
            numbers.update(range(number - _CONTEXT_LINES, number + _CONTEXT_LINES + 1))
    return numbers


def _printed(line: _Line) -> bytes:
    if line.text.endswith(b"\n"):
        return line.mark + line.text
    return line.mark + line.text + b"\n\\ No newline at end of file\n"


def unified_diff(path: bytes, before: bytes, after: Sequence[bytes]) -> bytes:
    """`after` has, for each line of `before`, the text that takes its place."""
    lines = _marked_lines(before, after)
    shown = _near_changes(lines)
    pieces = [b"--- %s\n" % _header_name(b"a/" + path), b"+++ %s\n" % _header_name(b"b/" + path)]
    old_start = 1
    new_start = 1
    for is_hunk, numbers in itertools.groupby(range(len(lines)), key=lambda number: number in shown):
        stretch = [lines[number] for number in numbers]
        old_size = len([line for line in stretch if line.mark != _ADDED])
        new_size = len([line for line in stretch if line.mark != _REMOVED])
        if is_hunk:
            pieces.append(b"@@ -%d,%d +%d,%d @@\n" % (old_start, old_size, new_start, new_size))
            pieces += map(_printed, stretch)
        old_start += old_size
        new_start += new_size
    return b"".join(pieces)
