"""Finds the headers whose declarations may document a file's functions."""

import os
from collections.abc import Callable, Iterator
from functools import lru_cache

from pipelines.languages.catalogue import language_of_file
from pipelines.languages.description import Language

MAX_HEADERS = 40
# The file's own includes, and theirs.
MAX_INCLUDE_DEPTH = 2
MAX_PARENTS = 4
_CACHED_FILES = 256

# Gives the content at a location, or None if there is no file that may be read.
Reader = Callable[[str], bytes | None]


@lru_cache(maxsize=_CACHED_FILES)
def _included_names(content: bytes, language: Language) -> list[str]:
    return language.included_headers(content) if language.included_headers else []


def _places(name: str, includer: str) -> Iterator[str]:
    """A build's own include paths are unknown, so these are the usual ones, nearest first."""
    folder = os.path.dirname(includer)
    for _ in range(MAX_PARENTS + 1):
        yield os.path.normpath(os.path.join(folder, name))
        yield os.path.normpath(os.path.join(folder, "include", name))
        folder = os.path.dirname(folder)


def _resolve(name: str, includer: str, read: Reader) -> tuple[str, bytes] | None:
    if os.path.isabs(name) or language_of_file(name) is None:
        return None
    for location in _places(name, includer):
        content = read(location)
        if content is not None:
            return location, content
    return None


def headers_of(location: str, content: bytes, read: Reader) -> dict[str, bytes]:
    """The content of each by its location, those that the file includes itself first. `location` is absolute."""
    language = language_of_file(location)
    if language is None or language.included_headers is None:
        return {}
    headers: dict[str, bytes] = {}
    includers = {location: content}
    for _ in range(MAX_INCLUDE_DEPTH):
        included = {}
        for includer, text in includers.items():
            for name in _included_names(text, language):
                header = _resolve(name, includer, read)
                if header is None:
                    continue
                header_location, header_content = header
                if header_location != location and header_location not in headers:
                    headers[header_location] = header_content
                    included[header_location] = header_content
                if len(headers) == MAX_HEADERS:
                    return headers
        includers = included
    return headers
