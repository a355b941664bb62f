"""Turns what a user names as a source into files on this machine."""

import glob
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pipelines.sources import git
from pipelines.sources.archives import ARCHIVE, is_worth_copying, unpack
from pipelines.sources.hub import HUB_SOURCE
from schemas.credentials import reveal, scrub
from schemas.errors import SheError, TransientError
from schemas.files import atomic_folder, digest

_STALLED_SECONDS = 120


@dataclass(frozen=True)
class Location:
    source: str
    root: Path
    repo: str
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
    _matches(source := os.path.expanduser(source))
    return str(Path(source).resolve())


def identity(source: str) -> str:
    """What stays the same when a source moves to another revision."""
    if git_url := git.split_git_url(source):
        return git_url[0].rstrip("/").removesuffix(".git")
    return source.partition("@")[0] if HUB_SOURCE.fullmatch(source) else source.rstrip("/")


def public_name(source: str) -> str:
    """A source as records show it, without this machine's folders."""
    return source if is_remote(source) else Path(source).name


def _fixed_part(pattern: str) -> PurePosixPath:
    return PurePosixPath(*itertools.takewhile(lambda part: not glob.has_magic(part), PurePosixPath(pattern).parts))


def _web_options() -> dict[str, object]:
    import aiohttp

    # By default a download ends after five minutes, however well it is going, and ignores the user's proxy.
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=_STALLED_SECONDS, sock_read=_STALLED_SECONDS)
    return {"client_kwargs": {"timeout": timeout, "trust_env": True}}


def _download(source: str, folder: Path) -> Path:
    import fsspec

    try:
        is_web = source.startswith(("http://", "https://"))
        filesystem, path = fsspec.url_to_fs(reveal(source), **(_web_options() if is_web else {}))
        if is_web or filesystem.isfile(path):
            name = PurePosixPath(source).name
            copies = {path: PurePosixPath(name)}
        else:
            base = _fixed_part(path)
            name = base.name or "source"
            found = filesystem.glob(path) if glob.has_magic(path) else [path]
            below = {file: PurePosixPath(file).relative_to(base) for top in found for file in filesystem.find(top)}
            copies = {file: name / at for file, at in below.items() if is_worth_copying(at)}
        if not copies:
            raise FileNotFoundError
        with atomic_folder(folder) as scratch:
            for remote, local in copies.items():
                (scratch / local).parent.mkdir(parents=True, exist_ok=True)
                filesystem.get_file(remote, str(scratch / local))
    except FileNotFoundError:
        raise SheError(f"{source} does not exist, or holds no code. Check the URL and your access.") from None
    except (ImportError, ValueError) as error:
        raise SheError(f"Cannot read {source}: {scrub(error)}") from None
    except Exception as error:  # Each file system has its own errors, and they may quote credentials.
        raise TransientError(f"Cannot download {source}: {scrub(error)}") from None
    return folder / name


def _unpacked(source: str, archive: Path, downloads: Path) -> Location:
    with archive.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    root = downloads / f"unpacked-{digest(str(archive))}" / checksum[:16]
    if not root.exists():
        shutil.rmtree(root.parent, ignore_errors=True)  # What the archive held before.
        unpack(archive, root)
    # The top folder of a release names its version, which would change every path.
    if len(top := list(root.iterdir())) == 1 and top[0].is_dir():
        root = top[0]
    return Location(source, root, ARCHIVE.sub("", archive.name), revision=f"sha256:{checksum}", downloaded=True)


def locate(source: str, downloads: Path) -> Iterator[Location]:
    """Fetch `source` afresh. A glob gives one location for each folder or archive, and one for its other files."""
    copy = downloads / digest(identity(source))
    if git_url := git.split_git_url(source):
        copy = downloads / digest(source)
        git.check_out(source, *git_url, copy)
        yield Location(source, copy, git.repository_name(git_url[0]), revision=git.revision_of(copy), downloaded=True)
        return
    remote = is_remote(source)
    files, name = [], public_name(source)
    matches = [_download(source, copy)] if remote else _matches(source)
    folders = {match for match in matches if match.is_dir()}
    for match in (match for match in matches if folders.isdisjoint(match.parents)):
        label = name if remote else match.name
        if match in folders:
            revision = git.revision_of(match) if (match / ".git").exists() else None
            yield Location(label, match, match.name, revision=revision, downloaded=remote)
        elif match.is_file() and ARCHIVE.search(match.name):
            yield _unpacked(label, match, downloads)
        else:
            files.append(match)
    if files:
        named_alone = remote or os.path.exists(source)
        root = files[0].parent if named_alone else Path(_fixed_part(source))
        repo = files[0].name if named_alone else root.name
        yield Location(name, root, repo, tuple(files), downloaded=remote, is_named_file=named_alone)
