"""What a parser process is given. It stands apart so that such a process imports none of the readers of sources."""

from collections.abc import Sequence
from typing import NamedTuple

import xxhash

from pipelines.parsing.duplicate_keys import key_of


class Unit(NamedTuple):
    """A file, or a range of a table's rows as JSON."""

    repo: str
    path: str
    content: bytes
    # The headers that a file includes. Their comments may be its functions', so the key covers them.
    headers: Sequence[bytes] = ()
    # Set only where the user's choice decides between the languages of a suffix.
    language: str = ""
    # Of a range. A file has 0.
    rows: int = 0

    def key(self) -> int:
        digests = [xxhash.xxh3_128_hexdigest(each) for each in (self.content, *self.headers)]
        return key_of("".join(digests) + self.language, self.repo, self.path)
