"""The keys by which functions count as duplicates."""

from itertools import filterfalse
from pathlib import Path

import pyarrow as pa
import xxhash

from pipelines.parsing.graph import Graph
from schemas.errors import SheError

# Ledgers and models store near keys and sketches under this version. Raise it when any function's would change, as with
# a new grammar, another classification of its rules, or wider redaction. A series then records its functions again.
KEY_VERSION = 2
# The metadata of a table of keys.
KEY_VERSION_NOTE = {"key_version": str(KEY_VERSION)}

# From this length on, the same body under another name is a copy, not a coincidence.
RENAMED_COPY_TOKENS = 40

_MEMBER_ACCESS = frozenset({".", "->", "::", "?.", "?->", "&."})
_LAYOUT = frozenset("(){},;")
# No token of real code holds these control characters.
_VARIABLE = "\1"
_OWN_NAME = "\2"


def key_version_of(keys: pa.Table, file: Path) -> int:
    """The version under which a stored table of keys was made. One from a later release is refused."""
    version = int((keys.schema.metadata or {}).get(b"key_version", 1))
    if version > KEY_VERSION:
        raise SheError(f"{file} has keys of version {version}, and this release reads {KEY_VERSION}. Upgrade SHE.")
    return version


def key_of(*parts: str) -> int:
    """A stable hash that fits a signed 64-bit column."""
    return xxhash.xxh3_64_intdigest("\0".join(parts).encode()) >> 1


def exact_key(graph: Graph) -> int:
    """Equal for functions that differ only in comments, and in white space that has no meaning."""
    return key_of(*graph.tokens, *map(str, graph.block_ends))


def _with_numbered_variables(graph: Graph) -> list[str]:
    """The tokens, with each local variable replaced by the order of its first use."""
    tokens = [*graph.tokens, ""]
    shape = tokens.copy()
    variables: dict[str, str] = {}
    for index in graph.identifier_tokens:
        token = tokens[index]
        if tokens[index - 1] in _MEMBER_ACCESS:
            continue
        if token not in variables:
            following = tokens[index + 1]
            is_global = len(token) > 2 and token.lstrip("_")[:1].isupper() and following != "="
            if is_global or following == "(" or token.startswith("@"):
                continue
            variables[token] = f"{_VARIABLE}{len(variables)}"
        shape[index] = variables[token]
    return shape


def near_key(graph: Graph, name: str) -> int:
    """Also equal after a formatter has changed quotes, brackets and separators, or variables have been renamed."""
    shape = list(filterfalse(_LAYOUT.__contains__, _with_numbered_variables(graph)))
    if len(shape) > RENAMED_COPY_TOKENS:
        shape = [_OWN_NAME if token == name else token for token in shape]
    return key_of(*" ".join(shape).replace("'", '"').split())
