"""How each language's documentation comments are written, and which characters they cannot hold."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from pipelines.languages.openings import with_name, without_name

# Marks a comment that a model wrote. A person who adopts the comment deletes the mark.
MACHINE_MARK = "[she]"
LINE_WIDTH = 100
_NARROWEST_TEXT = 40
# Python and Ruby take this for a declaration of the file's encoding, and so does our reader in any language.
_CODING = re.compile(r"(?i)(?<=coding)\s*[:=]")


def escaped_for_block(text: str) -> str:
    """Kotlin's blocks nest, so an opening counts too. A sign before a word would be a tag, which tools obey."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=[@\\])(?=\w)", " ", text)


def _no_separators(line_above: bytes, line_below: bytes) -> tuple[str, str]:
    return "", ""


@dataclass(frozen=True)
class Style:
    opener: str
    margin: str
    closer: str = ""
    escape: Callable[[str], str] = str
    mark: str = MACHINE_MARK
    # Whether a long comment's text begins below its opener.
    opens_alone: bool = True
    starts_with_name: bool = False
    # What goes before and after the comment, given the lines between which it is put.
    separators: Callable[[bytes, bytes], tuple[str, str]] = _no_separators

    @property
    def fits_within_a_line(self) -> bool:
        return self.closer == " */"

    def worded(self, summary: str, name: str) -> str:
        """The summary as this language's authors would begin it."""
        return with_name(summary, name) if self.starts_with_name else without_name(summary, name)

    def _text(self, summary: str, name: str) -> str:
        printable = "".join(c if c.isprintable() else " " for c in _CODING.sub("", summary))
        text = self.worded(" ".join(printable.split()), name)
        return f"{self.escape(text)} {self.mark}"

    def one_line(self, summary: str, name: str) -> str:
        return f"{self.opener}{self._text(summary, name)}{self.closer}"

    def lines(self, summary: str, name: str, indent: str) -> list[str]:
        """Without their indentation."""
        room = max(_NARROWEST_TEXT, LINE_WIDTH - len(indent.expandtabs(4)))
        line = self.one_line(summary, name)
        if len(line) <= room:
            return [line]
        alone = bool(self.closer) and self.opens_alone
        wrapped = textwrap.wrap(
            self._text(summary, name).replace(f" {self.mark}", f"\0{self.mark}"),  # Never alone on a line.
            room,
            initial_indent=self.margin if alone else self.opener,
            subsequent_indent=self.margin,
            break_long_words=False,
            break_on_hyphens=False,
        )
        wrapped = [line.replace("\0", " ") for line in wrapped]
        if alone:
            wrapped.insert(0, self.opener.rstrip())
        if self.closer:
            wrapped.append(self.closer if self.fits_within_a_line else self.margin + self.closer)
        return wrapped


BLOCK = Style("/** ", " * ", " */", escaped_for_block)
