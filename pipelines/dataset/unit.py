"""What a parser process is given. It stands apart so that such a process imports none of the readers of sources."""

from collections.abc import Iterable
from typing import NamedTuple

import xxhash

from pipelines.parsing.duplicate_keys import key_of


class Unit(NamedTuple):
    """A file, or a range of a table's rows."""

    key: int
    location: str
    repo: str
    path: str
    size: int
    # A range of rows has the number of its first one. A file has 0.
    first_row: int = 0
    excluded: bool = False
    # The locations of the headers that a file includes. Their comments may be its functions', so the key covers them.
    headers: tuple[str, ...] = ()
    # Set only where the user's choice decides between the languages of a suffix.
    language: str = ""


def unit_key(content: bytes, repo: str, path: str, headers: Iterable[bytes] = (), language: str = "") -> int:
    digests = [xxhash.xxh3_128_hexdigest(each) for each in (content, *headers)]
    return key_of("".join(digests) + language, repo, path)
