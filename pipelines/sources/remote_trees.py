"""Lists what an fsspec URL names, as the same path or glob would be listed on a disk."""

import glob
import itertools
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from pipelines.sources.archives import ARCHIVE, history_folder, is_worth_copying, stays_inside
from pipelines.store import Stamp, stamp_in_store
from schemas.io.files import digest

Details = dict[str, Any]
_ITSELF = PurePosixPath()


class Tree(NamedTuple):
    # The URL's path before any glob. All other paths start there.
    base: PurePosixPath
    matches: list[PurePosixPath]
    # Those that reading the source would open, each with its name in the store.
    files: dict[PurePosixPath, tuple[str, Stamp]]
    # The `.git` of each repository.
    histories: set[PurePosixPath]

    @property
    def is_one_file(self) -> bool:
        return _ITSELF in self.files

    def signature(self) -> str:
        """Empty, unless the store marks every write of every file."""
        if not all(stamp.is_settled for _, stamp in self.files.values()):
            return ""
        return digest(sorted(self.files.values()), sorted(map(str, self.histories)))


def fixed_part(pattern: str) -> PurePosixPath:
    return PurePosixPath(*itertools.takewhile(lambda part: not glob.has_magic(part), PurePosixPath(pattern).parts))


def _is_hidden(path: PurePosixPath) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _outermost_matches(filesystem: Any, pattern: str) -> dict[PurePosixPath, Details]:
    base = fixed_part(pattern)
    # As on a disk, a star passes over hidden names.
    wants_hidden = _is_hidden(PurePosixPath(pattern).relative_to(base))
    found = filesystem.glob(pattern, detail=True)
    paths = {PurePosixPath(remote).relative_to(base): details | {"name": remote} for remote, details in found.items()}
    matches = {path for path in paths if stays_inside(path) and (wants_hidden or not _is_hidden(path))}
    return {path: paths[path] for path in sorted(matches) if matches.isdisjoint(path.parents)}


def _stands_alone(path: PurePosixPath, details: Details) -> bool:
    return details["type"] == "directory" or bool(ARCHIVE.search(path.name))


def _file_at(filesystem: Any, path: str) -> Details | None:
    # `isfile` would take a failed request for a no.
    with suppress(FileNotFoundError):
        details: Details = filesystem.info(path)
        if details["type"] == "file":
            return details
    return None


def separate_matches(filesystem: Any, pattern: str) -> list[str]:
    """Each folder and archive that the glob matches, and then "" if there are other files."""
    if _file_at(filesystem, pattern):
        return [""]
    matches = _outermost_matches(filesystem, pattern)
    separate = [str(path) for path, details in matches.items() if _stands_alone(path, details)]
    return separate if len(separate) == len(matches) else [*separate, ""]


def _add_file(tree: Tree, remote: str, details: Details) -> None:
    path = PurePosixPath(remote).relative_to(tree.base)
    if history := history_folder(path):
        tree.histories.add(history)
    if is_worth_copying(path):
        tree.files[path] = remote, stamp_in_store(details)


def _other_files(filesystem: Any, pattern: str) -> Tree:
    matches = _outermost_matches(filesystem, pattern)
    tree = Tree(fixed_part(pattern), [], {}, set())
    for path, details in matches.items():
        if not _stands_alone(path, details):
            tree.matches.append(path)
            _add_file(tree, details["name"], details)
    # A match belongs to the nearest repository above it, whose history the glob did not match.
    for parent in {parent for match in tree.matches for parent in match.parents}:
        if filesystem.exists(str(tree.base / parent / ".git")):
            tree.histories.add(parent / ".git")
    return tree


def tree_at(filesystem: Any, pattern: str, match: str) -> Tree:
    """`match` is one of the `separate_matches` of a glob, and otherwise ""."""
    base = fixed_part(pattern) if match else PurePosixPath(pattern)
    remote = str(base / match) if match else pattern
    tree = Tree(base, [PurePosixPath(match)], {}, set())
    if details := _file_at(filesystem, remote):
        tree.files[PurePosixPath(match)] = remote, stamp_in_store(details)
    elif not match and glob.has_magic(pattern):
        return _other_files(filesystem, pattern)
    else:
        for name, details in filesystem.find(remote, detail=True).items():
            # An object store may keep an empty object for each folder.
            if not name.endswith("/"):
                _add_file(tree, name, details)
    return tree
