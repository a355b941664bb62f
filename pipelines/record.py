"""What the readers of corpora hand to the parser."""

from typing import NamedTuple


class Record(NamedTuple):
    """One row of a corpus. With no `comment`, its code is read like a file."""

    code: str = ""
    comment: str | None = None
    # The corpus's own tokens for the summary, if it has any.
    reference: str = ""
    language: str = ""
    repo: str = ""
    path: str = ""
    name: str = ""
    split: str = ""
    # Set when the reader already knows that the row is unusable.
    reason: str = ""
    # Our own datasets know these two.
    class_name: str = ""
    holdout: bool = False
    # Of its repository, as the table spells it.
    licence: str = ""
