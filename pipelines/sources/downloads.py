"""Copies what an fsspec URL names to this machine, laid out as it would be on a disk."""

import glob
import gzip
import itertools
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from pipelines.languages.catalogue import language_of_file
from pipelines.sources import hub, network
from pipelines.sources.archives import ARCHIVE, history_folder, is_worth_copying, stays_inside
from pipelines.sources.corpora.tables import TABLE_FILE
from schemas.errors import SheError, TransientError
from schemas.io.credentials import reveal, scrub
from schemas.io.files import atomic_folder

_URL_PUNCTUATION = "%/:?#[]@!$&'()*+,;="
_WEB_SCHEMES = ("http://", "https://")
_REFUSALS = (401, 403)
# The first line of a CSV file: code,docstring
_HEADER = re.compile(rb"""[\w "'-]*([,;\t|][\w "'.-]*)+[\r\n]""")


class Download(NamedTuple):
    # The copy of the URL's part before any glob, and that part itself.
    base: Path
    address: str
    # The copies of the files and folders that the URL names.
    matches: list[Path]


def fixed_part(pattern: str) -> PurePosixPath:
    return PurePosixPath(*itertools.takewhile(lambda part: not glob.has_magic(part), PurePosixPath(pattern).parts))


def _web_filesystem() -> Any:
    import aiohttp
    import fsspec

    # By default a download ends after five minutes, however well it is going, and ignores the user's proxy.
    seconds = network.STALLED_SECONDS
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=seconds, sock_read=seconds)
    # A signature holds only for the URL exactly as it was written, also after a redirection.
    client = {"timeout": timeout, "trust_env": True, "requote_redirect_url": False}
    return fsspec.filesystem("http", encoded=True, client_kwargs=client, skip_instance_cache=True)


def _suffix_by_content(file: Path) -> str:
    with file.open("rb") as content:
        start = content.read(4096)
    if start.startswith(b"PK\x03\x04"):
        return ".zip"
    if start.startswith(b"PAR1"):
        return ".parquet"
    packing = ""
    try:
        if start.strip(b"\0") and tarfile.is_tarfile(file):
            return ".tar"
        if start.startswith(b"\x1f\x8b"):
            packing = ".gz"
            with gzip.open(file) as unpacked:
                start = unpacked.read(4096)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return ""
    if language_of_file(file.name):
        return ""
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith((b"{", b"[")):
        return f".json{packing}"
    return f".csv{packing}" if _HEADER.match(start) else ""


def _copy_file(source: str, filesystem: Any, remote: str, path: PurePosixPath, folder: Path) -> Download:
    name = path.name if path.name not in ("", "..") else "download"
    with atomic_folder(folder) as scratch:
        filesystem.get_file(remote, str(scratch / name))
        if not (ARCHIVE.search(name) or TABLE_FILE.search(name)):
            suffix = _suffix_by_content(scratch / name)
            if not (suffix or language_of_file(name)):
                raise SheError(
                    f"{source} is not an archive, a table or a source file. For a git repository, put git+ before it."
                )
            name = (scratch / name).rename(scratch / f"{name}{suffix}").name
    return Download(folder / name, str(path.parent / name), [folder / name])


def _copy_tree(filesystem: Any, pattern: str, folder: Path) -> Download:
    base = fixed_part(pattern)
    name = base.name or "source"

    def below_base(remote: str) -> PurePosixPath:
        return PurePosixPath(remote).relative_to(base)

    found = filesystem.glob(pattern, detail=True) if glob.has_magic(pattern) else {pattern: {"type": "directory"}}
    # As on a disk, a star passes over hidden names.
    wants_hidden = any(part.startswith(".") for part in below_base(pattern).parts)
    matches = {
        below_base(remote): remote
        for remote in found
        if wants_hidden or not any(part.startswith(".") for part in below_base(remote).parts)
    }
    files: list[str] = []
    for match, remote in matches.items():
        if not any(parent in matches for parent in match.parents):
            files += filesystem.find(remote) if found[remote]["type"] == "directory" else [remote]
    with atomic_folder(folder) as scratch:
        # A match belongs to the nearest repository above it, whose history the glob did not match.
        for parent in {parent for match in matches if stays_inside(match) for parent in match.parents}:
            if filesystem.exists(str(base / parent / ".git")):
                (scratch / name / parent / ".git").mkdir(parents=True, exist_ok=True)
        # An object store may keep an empty object for each folder.
        for remote in (file for file in files if not file.endswith("/")):
            path = below_base(remote)
            if history := history_folder(path):
                (scratch / name / history).mkdir(parents=True, exist_ok=True)
            is_named_archive = path in matches and stays_inside(path) and ARCHIVE.search(path.name)
            if is_named_archive or is_worth_copying(path):
                (scratch / name / path).parent.mkdir(parents=True, exist_ok=True)
                filesystem.get_file(remote, str(scratch / name / path))
    copies = (folder / name / match for match in sorted(matches) if stays_inside(match))
    return Download(folder / name, str(base), [copy for copy in copies if copy.exists()])


def _web_url(source: str) -> str:
    return quote(reveal(source), safe=_URL_PUNCTUATION)


def _other_filesystem(source: str) -> tuple[Any, str]:
    import fsspec

    if source.startswith("hf://"):
        hub.configure_client()
    # A file system that is used again would answer from the listings of the last run.
    filesystem, path = fsspec.url_to_fs(reveal(source), skip_instance_cache=True)
    return filesystem, path


def remote_path(folder: str, name: str) -> tuple[Any, str]:
    """The file system of this URL, and the path in it of a file in that folder. The path may hold credentials."""
    if folder.startswith(_WEB_SCHEMES):
        address, mark, query = _web_url(folder).partition("?")
        return _web_filesystem(), f"{address.rstrip('/')}/{name}{mark}{query}"
    filesystem, path = _other_filesystem(folder)
    return filesystem, posixpath.join(path, name)


def _copy(source: str, folder: Path) -> Download:
    if source.startswith(_WEB_SCHEMES):
        path_in_url = PurePosixPath(unquote(urlsplit(source).path))
        return _copy_file(source, _web_filesystem(), _web_url(source), path_in_url, folder)
    filesystem, path = _other_filesystem(source)
    if filesystem.isfile(path):
        return _copy_file(source, filesystem, path, PurePosixPath(path), folder)
    return _copy_tree(filesystem, path, folder)


@contextmanager
def explaining_failures(source: str, missing: SheError) -> Iterator[None]:
    """Turns what a file system raises into one line without credentials."""
    try:
        yield
    except SheError:
        raise
    except FileNotFoundError:
        raise missing from None
    except TimeoutError:
        raise network.stalled(source) from None
    except (ImportError, ValueError) as error:
        raise SheError(f"Cannot read {source}: {scrub(error)}") from None
    except Exception as error:  # Each file system has its own errors, and they may quote credentials.
        if isinstance(error, PermissionError) or getattr(error, "status", None) in _REFUSALS:
            raise SheError(f"Cannot download {source}: {scrub(error)}. Check your access.") from None
        raise TransientError(f"Cannot download {source}: {scrub(error)}") from None


def download(source: str, folder: Path) -> Download:
    """Replaces `folder` with a fresh copy."""
    missing = SheError(f"{source} does not exist, or holds no code. Check the URL and your access.")
    with explaining_failures(source, missing):
        copy = _copy(source, folder)
    if not copy.matches:
        raise missing
    return copy
