"""Reads files at fsspec URLs. Other machines may write there, so no listing is remembered."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from schemas.errors import SheError, TransientError
from schemas.io.credentials import scrub


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Gives a store's failure as one line. The errors of a missing or a damaged file pass as they are."""
    try:
        yield
    except (SheError, FileNotFoundError, pa.ArrowException, UnicodeError):
        raise
    except Exception as error:  # Each file system has its own errors.
        if type(error) is OSError and error.errno is None and error.__cause__ is None:  # As pyarrow reports damage.
            raise
        if isinstance(error, PermissionError) or "Credentials" in type(error).__name__:
            raise SheError(f"Cannot read {url}: {scrub(error)}. Check your access.") from None
        if isinstance(error, ImportError | ValueError):
            raise SheError(f"Cannot read {url}: {scrub(error)}") from None
        raise TransientError(f"Cannot reach {url}: {scrub(error)}") from None


@contextmanager
def opened(url: str) -> Iterator[IO[bytes]]:
    """It fetches only the bytes that are read."""
    import fsspec

    with reaching(url):
        filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False)
        with filesystem.open(path, cache_type="none") as file:
            yield file
