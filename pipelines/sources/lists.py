"""A text file that lists sources, one to a line."""

import os
import re
from pathlib import Path

from pipelines.sources.downloads import explaining_failures, is_pattern, remote_file
from pipelines.sources.git import split_git_url
from pipelines.sources.locations import is_remote, public_name
from schemas.errors import SheError
from schemas.io.credentials import hide

# file:///etc, git+file:///code, or zip://a.py::/code.zip
_ON_THIS_MACHINE = re.compile(r"(git\+)?(file|local):|[^\[]*::", re.IGNORECASE)


def is_list(source: str) -> bool:
    if not source.lower().endswith(".txt"):
        return False
    return not (is_pattern(source) or split_git_url(source)) if "://" in source else os.path.isfile(source)


def _lines(source: str) -> list[str]:
    if is_remote(source):
        with explaining_failures(source, SheError(f"{source} does not exist. Check the URL and your access.")):
            filesystem, path = remote_file(source)
            content: bytes = filesystem.cat_file(path)
    else:
        content = Path(source).read_bytes()
    try:
        return content.decode("utf-8-sig").splitlines()
    except UnicodeError:
        raise SheError(f"{public_name(source)} is not UTF-8. Save it as UTF-8.") from None


def _entry(line: str, source: str) -> str:
    entry = hide(line)
    if is_remote(source) and (not is_remote(entry) or _ON_THIS_MACHINE.match(entry)):
        raise SheError(f"{source} names {entry}, which is on this machine. If you trust the list, download it.")
    if is_remote(entry):
        return entry
    return os.path.realpath(Path(source).parent / os.path.expanduser(entry))


def listed_in(source: str) -> list[str]:
    """Each source once, without its credentials. A relative path starts at the list's own folder."""
    lines = [line.strip() for line in _lines(source)]
    entries = [_entry(line, source) for line in lines if line and not line.startswith("#")]
    if not entries:
        raise SheError(f"{public_name(source)} lists no source. Give each one a line.")
    return list(dict.fromkeys(entries))
