"""Turns what a user names as a source into files on this machine."""

import glob
import hashlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipelines.sources import git
from pipelines.sources.archives import ARCHIVE, unpack
from pipelines.sources.downloads import download, fixed_part
from pipelines.sources.hub import HUB_SOURCE
from schemas.errors import SheError
from schemas.io.code_digest import code_digest
from schemas.io.files import digest


@dataclass(frozen=True)
class Location:
    source: str
    root: Path
    repo: str
    # Where the user keeps `root`, as a path or a URL. Its names may tell a published split.
    address: str
    # A file that was named, or those that a glob matched. Without any, the whole of `root` is read.
    files: tuple[Path, ...] = ()
    revision: str | None = None
    downloaded: bool = False
    is_named_file: bool = False


def is_remote(source: str) -> bool:
    return "://" in source or bool(HUB_SOURCE.fullmatch(source) or git.split_git_url(source))


def _matches(source: str) -> list[Path]:
    matches = [source] if os.path.exists(source) else sorted(glob.glob(source, recursive=True))
    if not matches:
        raise SheError(f"{source} does not exist. Name a folder, a file, an archive, a glob or a URL.")
    return [Path(match) for match in matches]


def resolved(source: str) -> str:
    """The source in a form that means the same from any folder. A local one must exist."""
    if is_remote(source):
        return source
    source = os.path.expanduser(source)
    _matches(source)
    return str(Path(source).resolve())


def identity(source: str) -> str:
    """What stays the same when a source moves to another revision."""
    if git_url := git.split_git_url(source):
        return git_url[0].rstrip("/").removesuffix(".git")
    return source.partition("@")[0] if HUB_SOURCE.fullmatch(source) else source.rstrip("/")


def public_name(source: str) -> str:
    """A source as records show it, without this machine's folders."""
    return source if is_remote(source) else Path(source).name


def _unpacked(source: str, archive: Path, address: str, downloads: Path) -> Location:
    with archive.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    # Our own code decides which of its files are unpacked.
    unpacking = code_digest("pipelines.sources.archives", "pipelines.sources.corpora", "pipelines.languages")
    root = downloads / f"unpacked-{digest(str(archive))}" / digest(checksum, unpacking)
    if not root.exists():
        shutil.rmtree(root.parent, ignore_errors=True)  # What the archive held before.
        unpack(archive, root)
    address = ARCHIVE.sub("", address)
    # The top folder of a release names its version, which would change every path.
    top = list(root.iterdir())
    if len(top) == 1 and top[0].is_dir():
        root = top[0]
        address += f"/{root.name}"
    return Location(
        source, root, ARCHIVE.sub("", archive.name), address, revision=f"sha256:{checksum}", downloaded=True
    )


def locate(source: str, downloads: Path) -> Iterator[Location]:
    """Fetch `source` afresh. A glob gives one location for each folder or archive, and one for its other files."""
    if git_url := git.split_git_url(source):
        copy = downloads / digest(source)
        git.check_out(source, *git_url, copy)
        repo = git.repository_name(git_url[0])
        yield Location(source, copy, repo, identity(source), revision=git.revision_of(copy), downloaded=True)
        return
    remote = is_remote(source)
    if remote:
        base, base_address, matches = download(source, downloads / digest(identity(source)))
    else:
        base = Path(source if os.path.exists(source) else fixed_part(source))
        base_address = str(base)
        matches = _matches(source)

    def address(path: Path) -> str:
        return os.path.normpath(f"{base_address}/{os.path.relpath(path, base)}")

    name = public_name(source)
    files = []
    folders = {match for match in matches if match.is_dir()}
    for match in (match for match in matches if folders.isdisjoint(match.parents)):
        label = name if remote else match.name
        if match in folders:
            revision = git.revision_of(match) if (match / ".git").exists() else None
            yield Location(label, match, match.name, address(match), revision=revision, downloaded=remote)
        elif match.is_file() and ARCHIVE.search(match.name):
            yield _unpacked(label, match, address(match), downloads)
        else:
            files.append(match)
    if files:
        named_alone = files == [base]
        root = base.parent if named_alone else base
        yield Location(name, root, base.name, address(root), tuple(files), downloaded=remote, is_named_file=named_alone)
