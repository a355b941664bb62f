"""A user's file, read in a way that lets text be added while every byte of it stays."""

import codecs
from collections.abc import Iterable
from typing import NamedTuple

from pipelines.parsing.encodings import declared_encoding
from pipelines.parsing.rows import check_is_text
from pipelines.rejection import Reason, Rejected


class Edit(NamedTuple):
    """Replaces some white space within a line, or none. Columns count the bytes of `FileText.source`."""

    row: int
    start: int
    end: int
    text: str


class FileText:
    """`source` is the file as preprocessing reads it, in UTF-8 with plain line ends. `lines` are its lines."""

    def __init__(self, content: bytes) -> None:
        check_is_text(content)
        self._byte_order_mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        self._raw_lines = content.removeprefix(self._byte_order_mark).splitlines(keepends=True)
        try:
            self._encoding = declared_encoding(content)
            self.lines = [self._as_utf8(line) for line in self._raw_lines]
        except (SyntaxError, LookupError, UnicodeError):
            raise Rejected(Reason.UNDECODABLE) from None
        self.source = b"\n".join(self.lines)
        if content.endswith((b"\n", b"\r")):
            self.source += b"\n"

    def _as_utf8(self, raw_line: bytes) -> bytes:
        # Bytes that the encoding cannot explain are mostly in comments and strings, and the code around them is fine.
        return raw_line.rstrip(b"\r\n").decode(self._encoding, "replace").encode()

    def _raw_prefix(self, row: int, column: int) -> bytes:
        """What stands before the column, in the file's own encoding."""
        return self.lines[row][:column].decode().encode(self._encoding, "replace")

    def is_exact(self, row: int, column: int) -> bool:
        """Whether the column's place in the file's own bytes is known."""
        return self._raw_lines[row].startswith(self._raw_prefix(row, column))

    def edited(self, edits: Iterable[Edit]) -> list[bytes]:
        """What each line becomes."""
        lines = self._raw_lines.copy()
        # In a file of unknown encoding, only ASCII is sure to mean the same to everyone.
        encoding = "ascii" if "\ufffd".encode() in self.source else self._encoding
        # From the end, so that no edit moves the columns of another.
        for edit in sorted(edits, reverse=True):
            start = len(self._raw_prefix(edit.row, edit.start))
            end = len(self._raw_prefix(edit.row, edit.end))
            text = edit.text.encode(encoding, "replace").replace(b"\n", self._line_end(edit.row))
            line = lines[edit.row]
            lines[edit.row] = line[:start] + text + line[end:]
        lines[0] = self._byte_order_mark + lines[0]
        return lines

    def _line_end(self, row: int) -> bytes:
        """The line's own. The last may have none, and takes that of the line before."""
        for line in (self._raw_lines[row], self._raw_lines[max(0, row - 1)]):
            line_end = line.removeprefix(line.rstrip(b"\r\n"))
            if line_end:
                return line_end
        return b"\n"
