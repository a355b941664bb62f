"""What belongs to a repository. Git is asked, and where it cannot answer, the ignore files are read."""

import logging
import os
import re
import subprocess
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.sources.git import git
from pipelines.sources.patterns import IgnoreFile

log = logging.getLogger("she")

# Some ignore patterns take git a time that grows as a power of a name's length.
_LISTING_SECONDS = 120
_SUBMODULE_MODE = b"160000"
# path = libs/parser
_SUBMODULE_PATH = re.compile(r'^[ \t]*path[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])', re.MULTILINE)


def printable(name: str | bytes) -> str:
    return os.fsencode(name).decode(errors="replace")


def _comparable(path: str | bytes) -> str:
    """macOS may spell an accent in one way on the disk and in another in git's index."""
    return unicodedata.normalize("NFC", os.fsdecode(path)).rstrip("/")


@dataclass(frozen=True)
class Listing:
    """Git's own answer. Paths start at the top of the repository, and a folder's ends in a slash."""

    top: Path
    # Every file that is tracked or not ignored, and every folder above one.
    members: frozenset[str]
    submodules: frozenset[str]

    def entering(self, folder: Path, prefix: str) -> "Listing":
        return self

    def ignores(self, path: str) -> bool:
        return _comparable(path) not in self.members

    def disowns(self, path: str) -> bool:
        """Whether `path` is ignored itself. A folder that merely holds nothing but ignored files is not."""
        if not self.ignores(path):
            return False
        if not path.endswith("/"):
            return True
        return git(self.top, "check-ignore", "--quiet", "--", f"./{path.rstrip('/')}").returncode == 0


@dataclass(frozen=True)
class Patterns:
    """The same answers from the ignore files alone, which cannot tell that a file is tracked."""

    top: Path
    submodules: frozenset[str]
    # Each file in force, weakest first, with the path of the folder that it rules.
    files: tuple[tuple[str, IgnoreFile], ...] = ()

    def with_file(self, file: Path, prefix: str) -> "Patterns":
        return replace(self, files=(*self.files, (prefix, IgnoreFile(file)))) if file.is_file() else self

    def entering(self, folder: Path, prefix: str) -> "Patterns":
        return self.with_file(folder / ".gitignore", prefix)

    def ignores(self, path: str) -> bool:
        verdicts = (file.verdict(printable(path.removeprefix(prefix))) for prefix, file in reversed(self.files))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def above(self, path: str) -> "Patterns | None":
        """With the files of all folders above `path`, unless one of those folders is ignored."""
        patterns = self.entering(self.top, "")
        prefix = ""
        for name in Path(path).parts[:-1]:
            prefix += f"{name}/"
            if patterns.ignores(prefix):
                return None
            patterns = patterns.entering(self.top / prefix, prefix)
        return patterns


Rules = Listing | Patterns


def _text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace").strip() if file.is_file() else ""


def _git_folder(top: Path) -> Path:
    """In a submodule or a linked worktree, `.git` is a file that points elsewhere."""
    pointer = _text_of(top / ".git").removeprefix("gitdir: ")
    own = top / (pointer or ".git")
    return own / _text_of(own / "commondir")


def _listing(top: Path, within: str) -> Listing | None:
    def entries(*options: str) -> list[bytes]:
        done = git(top, "ls-files", "-z", *options, "--", f":(literal){within or '.'}", timeout=_LISTING_SECONDS)
        done.check_returncode()
        return done.stdout.split(b"\0")[:-1]

    try:
        tracked = [entry.partition(b"\t") for entry in entries("--stage")]
        untracked = entries("--others", "--exclude-standard")
    except (FileNotFoundError, subprocess.SubprocessError):
        return None
    members: set[str] = set()
    for path in map(_comparable, [path for _, _, path in tracked] + untracked):
        while path and path not in members:
            members.add(path)
            path = path.rpartition("/")[0]
    submodules = {f"{os.fsdecode(path)}/" for facts, _, path in tracked if facts.startswith(_SUBMODULE_MODE)}
    return Listing(top, frozenset(members), frozenset(submodules))


def rules_of(top: Path, within: str = "") -> Rules:
    """The rules of the folder `top`, which need not be a repository, for the paths below `within`."""
    history = _git_folder(top)
    if (history / "objects").is_dir():
        if listing := _listing(top, within):
            return listing
        log.warning(
            "Git cannot list %s, so tracked files that match its .gitignore are left out too.", printable(top.name)
        )
    declared = map(Path, _SUBMODULE_PATH.findall(_text_of(top / ".gitmodules")))
    submodules = {f"{path}/" for path in declared if not path.is_absolute() and ".." not in path.parts}
    return Patterns(top, frozenset(submodules)).with_file(history / "info" / "exclude", "")


def rules_around(rules: Rules, path: str) -> Rules | None:
    """The rules in force where `path` lies, or None if they ignore it, so that it is no part of the repository."""
    if isinstance(rules, Listing):
        return None if rules.disowns(path) else rules
    patterns = rules.above(path)
    return None if patterns is None or patterns.ignores(path) else patterns
