"""A user's file, read in a way that lets text be added while every byte of it stays."""

import codecs
import io
import tokenize
from collections.abc import Iterable
from typing import NamedTuple

from pipelines.rejection import Reason, Rejected
from pipelines.rows import check_is_text


class Edit(NamedTuple):
    """Replaces some white space within a line, or none. Columns count the bytes of `FileText.source`."""

    row: int
    start: int
    end: int
    text: str


class FileText:
    def __init__(self, content: bytes) -> None:
        check_is_text(content)
        self._mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        self._lines = content.removeprefix(self._mark).splitlines(keepends=True)
        # Bytes that the encoding cannot explain are mostly in comments and strings, and the code around them is fine.
        try:
            declared, _ = tokenize.detect_encoding(io.BytesIO(content.decode(errors="replace").encode()).readline)
            self._encoding = declared.removesuffix("-sig")
            self.lines = [line.rstrip(b"\r\n").decode(self._encoding, "replace").encode() for line in self._lines]
        except (SyntaxError, LookupError, UnicodeError):
            raise Rejected(Reason.UNDECODABLE) from None
        ends_a_line = content.endswith((b"\n", b"\r"))
        # UTF-8 with plain line ends, as preprocessing reads it.
        self.source = b"\n".join(self.lines) + b"\n" * ends_a_line

    def is_exact(self, row: int, column: int) -> bool:
        """Whether the column's place in the file's own bytes is known."""
        before = self.lines[row][:column].decode()
        return self._lines[row].startswith(before.encode(self._encoding, "replace"))

    def edited(self, edits: Iterable[Edit]) -> list[bytes]:
        """What each line becomes."""
        lines = self._lines.copy()
        # In a file of unknown encoding, only ASCII is sure to mean the same to everyone.
        encoding = "ascii" if "\ufffd".encode() in self.source else self._encoding
        for row, start, end, text in sorted(edits, reverse=True):
            first, last = (len(self.lines[row][:at].decode().encode(self._encoding)) for at in (start, end))
            lines[row] = (
                lines[row][:first]
                + text.encode(encoding, "replace").replace(b"\n", self._line_end(row))
                + lines[row][last:]
            )
        return [self._mark + lines[0], *lines[1:]]

    def _line_end(self, row: int) -> bytes:
        """The line's own. The last may have none."""
        ends = (line[len(line.rstrip(b"\r\n")) :] for line in (self._lines[row], self._lines[max(0, row - 1)]))
        return next(filter(None, ends), b"\n")
