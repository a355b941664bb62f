"""Turns what a user names as a source into files on this machine."""

import glob
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from pipelines.sources import downloads, git
from pipelines.sources.archives import ARCHIVE, unpack
from pipelines.sources.corpora.data_files import DataFile
from pipelines.sources.hub import HUB_SOURCE
from pipelines.sources.remote_trees import fixed_part
from pipelines.store import stamp_on_disk
from schemas.errors import SheError


class Origin(NamedTuple):
    """What one worker fetches: a source, or a part of what a glob matches."""

    source: str
    # A folder or an archive that the glob matched. Without one, all the other files that it matches.
    match: str = ""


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
    # With this, `is_unchanged` can later tell that there is nothing new to fetch.
    signature: str = ""
    remote_tables: Mapping[Path, DataFile] = field(default_factory=dict)

    def data_file(self, path: Path) -> DataFile:
        return self.remote_tables.get(path) or DataFile.on_disk(path)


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


def is_remote_glob(source: str) -> bool:
    return "://" in source and downloads.is_pattern(source) and not git.split_git_url(source)


def _is_archive(path: Path) -> bool:
    return bool(ARCHIVE.search(path.name)) and path.is_file()


def _local_matches(source: str) -> tuple[list[Path], list[Path]]:
    """The outermost folders and archives, and the other files."""
    matches = _matches(source)
    folders = {match for match in matches if match.is_dir()}
    outermost = [match for match in matches if folders.isdisjoint(match.parents)]
    separate = dict.fromkeys(match for match in outermost if match in folders or _is_archive(match))
    return list(separate), [match for match in outermost if match not in separate]


def origins_of(source: str) -> list[Origin]:
    """A glob has one for each folder or archive, and one for its other files."""
    if is_remote_glob(source):
        return [Origin(source, match) for match in downloads.matches_of(source)]
    if is_remote(source):
        return [Origin(source)]
    separate, others = _local_matches(source)
    origins = [Origin(source, str(match)) for match in separate]
    return [*origins, Origin(source)] if others else origins


def _local_base(source: str) -> Path:
    return Path(source if os.path.exists(source) else fixed_part(source))


def site_of(origin: Origin) -> Origin | Path:
    """Origins with one site may be parts of one repository, and lend each other their headers."""
    if is_remote(origin.source) or _is_archive(Path(origin.match)):
        return origin
    root = Path(origin.match) if origin.match else _local_base(origin.source)
    return next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), root)


def _archive_signature(archive: Path) -> str:
    stamp = stamp_on_disk(archive)
    return stamp.version if stamp.is_settled else ""


def is_unchanged(origin: Origin, signature: str, scratch: Path) -> bool:
    """Whether its metadata shows that it still holds what it held when it was given this signature."""
    if not signature:
        return False
    if git_url := git.split_git_url(origin.source):
        return git.is_at(origin.source, *git_url, signature, scratch)
    if is_remote(origin.source):
        return downloads.signature_of(*origin) == signature
    return _archive_signature(Path(origin.match)) == signature


def _unpacked(source: str, archive: Path, address: str, root: Path) -> Location:
    signature = _archive_signature(archive)
    with archive.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    unpack(archive, root)
    address = ARCHIVE.sub("", address)
    # The top folder of a release names its version, which would change every path.
    top = list(root.iterdir())
    if len(top) == 1 and top[0].is_dir():
        root = top[0]
        address += f"/{root.name}"
    repo = ARCHIVE.sub("", archive.name)
    return Location(source, root, repo, address, revision=f"sha256:{checksum}", downloaded=True, signature=signature)


def _location(source: str, base: Path, base_address: str, matches: list[Path], scratch: Path) -> Location:
    """`matches` is one folder, one archive, or any other files."""

    def address(path: Path) -> str:
        return os.path.normpath(f"{base_address}/{os.path.relpath(path, base)}")

    remote = is_remote(source)
    first = matches[0]
    label = source if remote else first.name
    if first.is_dir():
        revision = git.revision_of(first) if (first / ".git").exists() else None
        return Location(label, first, first.name, address(first), revision=revision, downloaded=remote)
    if _is_archive(first):
        return _unpacked(label, first, address(first), scratch / "unpacked")
    named_alone = matches == [base]
    root = base.parent if named_alone else base
    name = public_name(source)
    return Location(name, root, base.name, address(root), tuple(matches), downloaded=remote, is_named_file=named_alone)


def locate(origin: Origin, scratch: Path) -> Location | None:
    """Fetches it into a new folder. None, if a remote one has no file that would be read."""
    source, match = origin
    if git_url := git.split_git_url(source):
        copy = scratch / "clone"
        git.check_out(source, *git_url, copy)
        commit = git.revision_of(copy)
        repo = git.repository_name(git_url[0])
        return Location(source, copy, repo, identity(source), revision=commit, downloaded=True, signature=commit or "")
    if is_remote(source):
        download = downloads.download(source, match, scratch / "download")
        if not download.matches:
            return None
        location = _location(source, download.base, download.address, download.matches, scratch)
        return replace(location, signature=download.signature, remote_tables=download.tables)
    base = _local_base(source)
    matches = [Path(match)] if match else _local_matches(source)[1]
    if not (matches and os.path.lexists(matches[0])):
        raise SheError(f"{match or source} does not exist where it is read. For workers elsewhere, add --stage URL.")
    return _location(source, base, str(base), matches, scratch)
