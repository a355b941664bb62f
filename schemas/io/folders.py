"""The folders that a user names for our output: where they may be, and who may enter them."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from schemas.errors import SheError
from schemas.io.credentials import without_credentials

# s3://bucket, simplecache::s3://bucket, and s3:/bucket, which is what `Path` makes of the first.
_URL = re.compile(r"(?:\w+::)*(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+):(?:/|$)")


def local_folder(path: str | Path, option: str) -> Path:
    """The absolute path that was given for `option`. A URL is refused, since it would pass for a relative path."""
    url = _URL.match(str(path))
    if url:
        raise SheError(f"{option} is a path and not a URL. Give a URL as text, which begins {url['scheme']}://.")
    return Path(path).expanduser().resolve()


def folder_or_url(location: str | Path, option: str) -> Path | str:
    """An absolute `Path` for a folder, and a string for a URL. That will be recorded, so it may hold no credentials."""
    text = str(location).removeprefix("file://")
    if "://" not in text:
        return local_folder(text, option)
    if without_credentials(text) != text or "?" in text:
        raise SheError(f"{option} takes no credentials in its URL. Put them in the environment or fsspec's settings.")
    return text.rstrip("/")


def _permissions_to_withhold(folder: Path) -> int:
    """What to deny on `folder` or on a new folder in it, given whom it is shared with already."""
    mode = folder.stat().st_mode
    if mode & stat.S_ISGID:
        return 0
    # Anyone may write in a sticky folder such as /tmp, but that shares nothing.
    if mode & stat.S_IWGRP and not mode & stat.S_ISVTX:
        return stat.S_IRWXO
    return stat.S_IRWXG | stat.S_IRWXO


def make_private_folder(path: Path) -> None:
    """Makes a folder that is its owner's alone, unless it lies in a shared one. One that exists is left as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.mkdir(0o777 & ~_permissions_to_withhold(path.parent), exist_ok=True)


def _set_mode(folder: Path, mode: int) -> None:
    with suppress(PermissionError):  # Some file systems have no modes.
        folder.chmod(stat.S_IMODE(mode))


def _private_mode(folder: Path) -> int:
    """The mode for a folder that exists. Once it is in use, or if it is another user's, its mode is their choice."""
    status = folder.stat()
    if any(folder.iterdir()) or status.st_uid != os.geteuid():
        return status.st_mode
    return status.st_mode & ~_permissions_to_withhold(folder)


def claim_folder(path: Path) -> None:
    """Makes a new or empty folder its owner's alone, unless it is shared."""
    if not path.exists():
        make_private_folder(path)
        return
    mode = _private_mode(path)
    if mode != path.stat().st_mode:
        _set_mode(path, mode)


def keep_private(replacement: Path, path: Path) -> None:
    """Gives the new folder that will replace `path` the mode that `claim_folder` would have left there."""
    if path.exists():
        _set_mode(replacement, _private_mode(path))
    else:
        _set_mode(replacement, replacement.stat().st_mode & ~_permissions_to_withhold(path.parent))
