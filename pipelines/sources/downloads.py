"""Copies what an fsspec URL names to this machine, laid out as it would be on a disk."""

import glob
import gzip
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
from pipelines.licence_files import may_state_licence
from pipelines.sources import hub, network
from pipelines.sources.archives import ARCHIVE
from pipelines.sources.corpora.data_files import DataFile
from pipelines.sources.corpora.tables import TABLE_FILE
from pipelines.sources.remote_trees import Tree, separate_matches, tree_at
from pipelines.store import Stamp, StoredPath, concurrently
from schemas.errors import SheError, TransientError
from schemas.io.credentials import reveal, scrub

_URL_PUNCTUATION = "%/:?#[]@!$&'()*+,;="
_WEB_SCHEMES = ("http://", "https://")
_REFUSALS = (401, 403)
_SMALL_BYTES = 1024
# The first line of a CSV file: code,docstring
_HEADER = re.compile(rb"""[\w "'-]*([,;\t|][\w "'.-]*)+[\r\n]""")


class Download(NamedTuple):
    # The copy of the URL's part before any glob, and that part itself.
    base: Path
    address: str
    # The copies of the files and folders that the URL names.
    matches: list[Path]
    # Tables that stay in their store, where many workers can read them. Empty files stand in for them.
    tables: dict[Path, DataFile]
    # Empty where the store's metadata cannot tell that nothing has changed.
    signature: str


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
    folder.mkdir(parents=True)
    filesystem.get_file(remote, str(folder / name))
    if not (ARCHIVE.search(name) or TABLE_FILE.search(name)):
        suffix = _suffix_by_content(folder / name)
        if not (suffix or language_of_file(name)):
            raise SheError(
                f"{source} is not an archive, a table or a source file. For a git repository, put git+ before it."
            )
        name = (folder / name).rename(folder / f"{name}{suffix}").name
    return Download(folder / name, str(path.parent / name), [folder / name], {}, "")


def _can_stay(source: str, path: PurePosixPath, stamp: Stamp) -> bool:
    is_table = TABLE_FILE.search(path.name) and not may_state_licence(path.name)
    # A small one may be a pointer of Git LFS. Credentials stay in this process.
    return bool(is_table) and stamp.is_settled and stamp.size > _SMALL_BYTES and reveal(source) == source


def _copy_tree(source: str, filesystem: Any, tree: Tree, folder: Path) -> Download:
    root = folder / (tree.base.name or "source")
    for history in tree.histories:
        (root / history).mkdir(parents=True, exist_ok=True)
    tables = {}
    wanted = []
    for path, (remote, stamp) in tree.files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if _can_stay(source, PurePosixPath(remote), stamp):
            (root / path).touch()
            tables[root / path] = DataFile(str(root / path), StoredPath(remote, source), stamp)
        else:
            wanted.append((remote, str(root / path)))
    # Only these file systems are sure to take several requests at once.
    fetch_each = concurrently if filesystem.async_impl else map
    list(fetch_each(lambda pair: filesystem.get_file(*pair), wanted))
    copies = [root / match for match in tree.matches if (root / match).exists()]
    return Download(root, str(tree.base), copies, tables, tree.signature())


def _web_url(source: str) -> str:
    return quote(reveal(source), safe=_URL_PUNCTUATION)


def _other_filesystem(source: str) -> tuple[Any, str]:
    import fsspec

    if source.startswith("hf://"):
        hub.configure_client()
    # A file system that is used again would answer from the listings of the last run.
    filesystem, path = fsspec.url_to_fs(reveal(source), skip_instance_cache=True)
    return filesystem, path


def remote_file(source: str) -> tuple[Any, str]:
    """The file system of this URL, and its path in that. The path may hold credentials."""
    return (_web_filesystem(), _web_url(source)) if source.startswith(_WEB_SCHEMES) else _other_filesystem(source)


def remote_path(folder: str, name: str) -> tuple[Any, str]:
    """The file system of this URL, and the path in it of a file in that folder. The path may hold credentials."""
    if folder.startswith(_WEB_SCHEMES):
        address, mark, query = _web_url(folder).partition("?")
        return _web_filesystem(), f"{address.rstrip('/')}/{name}{mark}{query}"
    filesystem, path = _other_filesystem(folder)
    return filesystem, posixpath.join(path, name)


def is_pattern(source: str) -> bool:
    return not source.startswith(_WEB_SCHEMES) and glob.has_magic(source)


def _copy(source: str, match: str, folder: Path) -> Download:
    filesystem, path = remote_file(source)
    if source.startswith(_WEB_SCHEMES):
        return _copy_file(source, filesystem, path, PurePosixPath(unquote(urlsplit(source).path)), folder)
    tree = tree_at(filesystem, path, match)
    if tree.is_one_file and not _can_stay(source, tree.base, tree.files[PurePosixPath()][1]):
        return _copy_file(source, filesystem, path, tree.base, folder)._replace(signature=tree.signature())
    return _copy_tree(source, filesystem, tree, folder)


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


def nothing_at(source: str) -> SheError:
    return SheError(f"{source} does not exist, or holds no code. Check the URL and your access.")


def matches_of(source: str) -> list[str]:
    """Each folder and archive that a glob matches, and then "" for its other files."""
    with explaining_failures(source, nothing_at(source)):
        return separate_matches(*_other_filesystem(source))


def signature_of(source: str, match: str) -> str:
    """What a download would have as its signature."""
    with explaining_failures(source, nothing_at(source)):
        return tree_at(*_other_filesystem(source), match).signature()


def download(source: str, match: str, folder: Path) -> Download:
    """Copies one of the `matches_of` a glob, or else the whole source, into a new folder."""
    with explaining_failures(source, nothing_at(source)):
        return _copy(source, match, folder)
