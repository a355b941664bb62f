"""The encoding of a source file."""

import io
import re
import tokenize

# The "binary" of "# encoding: binary", which tells what the file's strings are, and nothing of its text
_NO_ENCODING = re.compile(rb"(?<=coding[:=])[ \t]*(binary|ascii-8bit)\b", re.IGNORECASE)


def declared_encoding(content: bytes) -> str:
    """UTF-8, unless a `coding:` line says otherwise. Raises `SyntaxError` if it names none that is known."""
    lines = io.BytesIO(content)
    # Python's detector refuses a first line that is not valid UTF-8.
    head = (lines.readline() + lines.readline()).decode(errors="replace").encode()
    encoding, _ = tokenize.detect_encoding(io.BytesIO(_NO_ENCODING.sub(b" utf-8", head)).readline)
    return encoding.removesuffix("-sig")
