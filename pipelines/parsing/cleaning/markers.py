"""Takes the quotes or the markers off a comment."""

import codecs
import re

# r"""Adds one.""", or 'Adds one.'
_STRING = re.compile(r"""[rRuUbBfF]{0,2}(\"\"\"|'''|"|')(.*?)(?<!\\)\1""", re.DOTALL)
# The \n, \" or \u00e9 in a docstring, or a backslash that ends its line
_ESCAPE = re.compile(r"""\\([\n'"\\nt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[A-Za-z0-9 -]+\})""")
_UNESCAPED = {"\n": "", "n": "\n", "t": " "}
# The /** and the */ or **/ of a block comment, or Ruby's =begin and =end
_BLOCK_ENDS = re.compile(r"\A(/\*[*!]?<?|=begin.*)|((?<=\s)\*+/|\*/|^=end.*)\Z", re.MULTILINE)
# The star of " * Adds one.", or the stars of "** Adds one." below the first line, but not those of "**bold**"
_BLOCK_MARGIN = re.compile(r"(?<=\n)[ \t]*\*{2,3}(?!\*|\w.*\*\*)|^[ \t]*\*(?!\*\w)", re.MULTILINE)
# The marker of "/// Adds one." or "# Adds one."
_LINE_MARGIN = re.compile(r"^[ \t]*(//[/!]?|##?)", re.MULTILINE)


def comment_text(comment: str) -> str:
    """The comment without its quotes or markers."""
    comment = comment.strip()
    if comment.startswith(("/*", "=begin")):
        return _BLOCK_MARGIN.sub("", _BLOCK_ENDS.sub("", comment))
    if comment.startswith(("//", "#")):
        return _LINE_MARGIN.sub("", comment)
    if comment.endswith(("'", '"')) and _STRING.match(comment):
        return _docstring_text(comment)
    return comment


def _docstring_text(docstring: str) -> str:
    quotes = docstring[-3:]
    if quotes in ('"""', "'''") and docstring.count(quotes) == 2:
        text = docstring[docstring.index(quotes) + 3 : -3]
    else:
        text = "".join(part for _, part in _STRING.findall(docstring))
    is_raw = docstring[0] in "rR"
    if is_raw:
        return text
    return _ESCAPE.sub(_unescaped, text)


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) == 1:
        return _UNESCAPED.get(escape[1], escape[1])
    character = codecs.decode(escape[0].encode(), "unicode_escape", errors="ignore")
    # An author who writes \x00 means those four characters.
    return character if character and character.isprintable() else escape[0]
