"""Unpacks the code and corpus files of an archive, and nothing else: no links, and nothing outside the folder."""

import errno
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from pipelines.languages.catalogue import language_of_file
from pipelines.licence_files import may_state_licence
from pipelines.sources.corpora.expansion import require_modest
from pipelines.sources.corpora.published import PUBLISHED_FILE
from pipelines.sources.corpora.tables import TABLE_FILE
from schemas.errors import SheError
from schemas.io.files import atomic_folder

# project-1.2.tar.gz
ARCHIVE = re.compile(r"\.(zip|whl|jar|tar|tgz|tbz2|txz|crate|tar\.(gz|bz2|xz))$", re.IGNORECASE)
MAX_DEPTH = 100
_BLOCK_BYTES = 4096
# gzip and bz2 raise OSError, and so does a name that is too long, or that is both a file's and a folder's.
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    RuntimeError,
    ValueError,
    OSError,
)
_OUR_SIDE = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EIO}

_Member = tuple[str, int, Callable[[], IO[bytes] | None]]


def stays_inside(path: PurePosixPath) -> bool:
    return not path.is_absolute() and ".." not in path.parts


def is_worth_copying(path: PurePosixPath) -> bool:
    """Whether reading a source would ever open this file."""
    if not stays_inside(path) or "__MACOSX" in path.parts:
        return False
    if ".git" in path.parts:
        return path.parts[path.parts.index(".git") :] == (".git", "info", "exclude")
    name = path.name
    if name in (".gitignore", ".gitmodules") or may_state_licence(name):
        return True
    return bool(language_of_file(name) or TABLE_FILE.search(name) or PUBLISHED_FILE.search(name))


def history_folder(path: PurePosixPath) -> PurePosixPath | None:
    """The `.git` that `path` lies in. An empty copy of it is enough to mark a repository."""
    if ".git" not in path.parts or not stays_inside(path):
        return None
    return PurePosixPath(*path.parts[: path.parts.index(".git") + 1])


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix.lower() in (".zip", ".whl", ".jar"):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, partial(zipped.open, entry)
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile():
                    yield member.name, member.size, partial(tarred.extractfile, member)


def _unpack_members(archive: Path, folder: Path) -> None:
    packed_bytes = archive.stat().st_size
    unpacked_bytes = 0
    room = shutil.disk_usage(folder).free // 2
    made = {PurePosixPath()}
    for name, size, open_member in _members(archive):
        path = PurePosixPath(name)
        if len(path.parts) > MAX_DEPTH:
            raise SheError(f"{archive.name} has folders over {MAX_DEPTH} deep. If you trust it, unpack it.")
        history = history_folder(path)
        is_copied = is_worth_copying(path)
        if history and not is_copied:
            path = history / "HEAD"
        new_folders = set(path.parents) - made if history or is_copied else set()
        made |= new_folders
        # Every file and folder costs a block of the disk, however small it is.
        cost = _BLOCK_BYTES * (len(new_folders) + size // _BLOCK_BYTES + 1)
        unpacked_bytes += cost
        require_modest(archive.name, packed_bytes, unpacked_bytes)
        if is_copied or new_folders:
            room -= cost
        if room < 0:
            raise SheError(f"{archive.name} would take over half of the free space in {folder.parent}. Free some.")
        if new_folders:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if is_copied and (content := open_member()):
            with content, (folder / path).open("wb") as file:
                shutil.copyfileobj(content, file)


def unpack(archive: Path, folder: Path) -> None:
    with atomic_folder(folder) as scratch:
        try:
            _unpack_members(archive, scratch)
        except _DAMAGE as error:
            if getattr(error, "errno", None) in _OUR_SIDE:
                raise
            cause = str(error).partition("\n")[0]
            raise SheError(f"{archive.name} is damaged or not an archive ({cause}). Download it again.") from error
