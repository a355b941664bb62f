"""The keys by which functions count as duplicates. Ledgers store them, so a change here needs a migration."""

from itertools import filterfalse

import xxhash

from pipelines.graph import Graph

# From this length on, the same body under another name is a copy, not a coincidence.
RENAMED_COPY_TOKENS = 40

_MEMBER_ACCESS = frozenset({".", "->", "::", "?.", "?->", "&."})
_LAYOUT = frozenset("(){},;")


def key_of(*parts: str) -> int:
    """A stable hash that fits a signed 64-bit column."""
    return xxhash.xxh3_64_intdigest("\0".join(parts).encode()) >> 1


def exact_key(graph: Graph) -> int:
    """Equal for functions that differ only in comments, and in white space that has no meaning."""
    return key_of(*graph.tokens, *map(str, graph.block_ends))


def near_key(graph: Graph, name: str) -> int:
    """Also equal after a formatter has changed quotes, brackets and separators, or variables have been renamed."""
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
            variables[token] = f"\1{len(variables)}"
        shape[index] = variables[token]
    if len(shape) - sum(map(_LAYOUT.__contains__, shape)) > RENAMED_COPY_TOKENS:
        shape = ["\2" if token == name else token for token in shape]
    return key_of(*" ".join(filterfalse(_LAYOUT.__contains__, shape)).replace("'", '"').split())
