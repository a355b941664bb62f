"""Unpacks the code and corpus files of an archive, and nothing else: no links, and nothing outside the folder."""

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
from pipelines.sources.published import PUBLISHED_FILE
from pipelines.sources.tables import TABLE_FILE
from schemas.errors import SheError
from schemas.files import atomic_folder

ARCHIVE = re.compile(r"\.(zip|whl|jar|tar|tgz|tbz2|txz|crate|tar\.(gz|bz2|xz))$", re.IGNORECASE)
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 200_000_000

_Member = tuple[str, int, Callable[[], IO[bytes] | None]]


def is_worth_copying(path: PurePosixPath) -> bool:
    if path.is_absolute() or ".." in path.parts or "__MACOSX" in path.parts:
        return False
    name = path.name
    return bool(
        name == ".gitignore" or language_of_file(name) or TABLE_FILE.search(name) or PUBLISHED_FILE.search(name)
    )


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


def unpack(archive: Path, folder: Path) -> None:
    allowed = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * archive.stat().st_size)
    with atomic_folder(folder) as scratch:
        try:
            for name, size, open_member in _members(archive):
                # Every file costs a block of the disk, however small it is.
                allowed -= max(size, 4096)
                if allowed < 0:
                    raise SheError(f"{archive.name} expands over {MAX_EXPANSION} times. If you trust it, unpack it.")
                path = PurePosixPath(name)
                if ".git" in path.parts and not path.is_absolute() and ".." not in path.parts:
                    scratch.joinpath(*path.parts[: path.parts.index(".git") + 1]).mkdir(parents=True, exist_ok=True)
                elif is_worth_copying(path) and (content := open_member()):
                    (scratch / path).parent.mkdir(parents=True, exist_ok=True)
                    with content, (scratch / path).open("wb") as file:
                        shutil.copyfileobj(content, file)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
            cause = str(error).splitlines()[0]
            raise SheError(f"{archive.name} is damaged or not an archive ({cause}). Download it again.") from error
