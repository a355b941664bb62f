"""A unified diff for `git apply`. What each line became is known, so it needs no search, which takes quadratic time."""

import io
import itertools
from collections.abc import Iterator, Sequence

_CONTEXT = 3
_KEPT, _REMOVED, _ADDED = b" ", b"-", b"+"


def _name(side: bytes, path: bytes) -> bytes:
    """As git writes it: quoted if it has special characters, and closed by a tab, which keeps its spaces."""
    name = side + path
    escaped = b"".join(b"\\%03o" % byte if byte < 32 or byte in b'"\\' else bytes([byte]) for byte in name)
    return b'"%s"' % escaped if escaped != name else name + b"\t" * (b" " in name)


def _marked_lines(before: bytes, after: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    lines, start = before.splitlines(keepends=True), 0
    for end, last in enumerate(lines, 1):
        if last.endswith(b"\n") or end == len(lines):  # For git, a carriage return alone ends no line.
            old, new = b"".join(lines[start:end]), io.BytesIO(b"".join(after[start:end])).readlines()
            start, survives = end, new[-1] == old
            yield from [] if survives else [(_REMOVED, old)]
            yield from ((_ADDED, line) for line in new[: len(new) - survives])
            yield from [(_KEPT, old)] if survives else []


def unified_diff(path: bytes, before: bytes, after: Sequence[bytes]) -> bytes:
    """`after` has, for each line of `before`, the text that takes its place."""
    lines = list(_marked_lines(before, after))
    changed = (number for number, (mark, _) in enumerate(lines) if mark != _KEPT)
    shown = {near for number in changed for near in range(number - _CONTEXT, number + _CONTEXT + 1)}
    pieces, old_start, new_start = [b"--- %s\n+++ %s\n" % (_name(b"a/", path), _name(b"b/", path))], 1, 1
    for is_shown, numbers in itertools.groupby(range(len(lines)), shown.__contains__):
        hunk = [lines[number] for number in numbers]
        old_size, new_size = (sum(mark != other for mark, _ in hunk) for other in (_ADDED, _REMOVED))
        if is_shown:
            pieces.append(b"@@ -%d,%d +%d,%d @@\n" % (old_start, old_size, new_start, new_size))
            for mark, line in hunk:
                pieces.append(mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n"))
        old_start, new_start = old_start + old_size, new_start + new_size
    return b"".join(pieces)
