"""Runs git: to ask about a working copy, and to check out one revision of a URL."""

import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from pipelines.sources import network
from schemas.errors import SheError, TransientError
from schemas.io.credentials import reveal, scrub

# git+https://host/a/b@v1, ssh://host/a, git@host:a/b, alias:a/b.git, https://host/a.git#v1, https://github.com/a/b
_GIT_URL = re.compile(
    r"""(?:git\+(?=\w+://))?
        (?P<url> (?:(?<=git\+)\w+|git|ssh)://[^/]*/.+? | [\w.-]+@[\w.-]+:.+? | \w+://.+?\.git/?
               | (?!hf:)\w[\w.-]*:(?!//|:).+?\.git/?
               | https://(?:github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)/[^/@\#]+/[^/@\#]+/? )
        (?:[@\#](?P<revision>[^-].*))?""",
    re.VERBOSE,
)
# The start of https://host/a/b or git@host:a/b
_HOST = re.compile(r"^(\w+://[^/]*|[^/:]*:)")
# 1a2b3c4
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
# Receiving objects:  40% (2/5)
_PROGRESS = re.compile(r"(remote: )?(\w+ (objects|deltas): |Total \d)")
_SHA1_DIGITS = 40
_SHA256_DIGITS = 64

# Hooks and monitors are programs that a repository names. With the folder given, git never looks for another
# repository above it, and does not ask who owns it.
_OPTIONS = ("--git-dir=.git", "--work-tree=.", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=")
# Under a git hook these would point at the user's own repository.
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never"}


def split_git_url(source: str) -> tuple[str, str] | None:
    """The URL and the revision, if `source` is a git URL."""
    match = _GIT_URL.fullmatch(source)
    return (match["url"], match["revision"] or "HEAD") if match else None


def repository_name(url: str) -> str:
    """`OWNER/NAME`, or for a repository on this machine, `NAME`."""
    names = _HOST.sub("", url).strip("/").removesuffix(".git").split("/")
    return names[-1] if url.startswith("file:") else "/".join(names[-2:])


def _environment(config: dict[str, str]) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    first = int(variables.get("GIT_CONFIG_COUNT", 0))
    variables["GIT_CONFIG_COUNT"] = str(first + len(config))
    for index, (key, value) in enumerate(config.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables | _NO_PROMPTS | {"GIT_LFS_SKIP_SMUDGE": "1"}


def git(
    folder: Path, *arguments: str, config: dict[str, str] | None = None, timeout: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Asks about the working copy whose top is `folder`. The question must not be one that runs filters."""
    # A partial clone would fetch what it lacks, with whatever program its own settings name.
    environment = _environment(config or {}) | {"GIT_ALLOW_PROTOCOL": ""}
    command = ["git", "-C", str(folder), *_OPTIONS, *arguments]
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout)


def revision_of(folder: Path) -> str | None:
    """The commit that a working copy is at."""
    try:
        return git(folder, "rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip() or None
    except FileNotFoundError:
        return None


def _ends_without_stalling(process: subprocess.Popen[bytes], outputs: list[int]) -> bool:
    """Git has no time limit for most protocols, but it reports progress for as long as data arrives."""
    written = 0
    last_news = time.monotonic()
    while time.monotonic() - last_news < network.STALLED_SECONDS:
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout=0.2)
            return True
        size = sum(os.fstat(output).st_size for output in outputs)
        if size > written:
            written = size
            last_news = time.monotonic()
    return False


class _Clone:
    """Our own copy of a remote repository."""

    def __init__(self, source: str, url: str, folder: Path) -> None:
        self._source = source
        self._folder = folder
        # A small pack is otherwise unpacked without a word of progress.
        self._config = {"fetch.unpackLimit": "1"}
        private = split_git_url(reveal(source))
        if private and private[0] != url:
            # Given in the environment, credentials stay out of both the process list and the clone.
            self._config[f"url.{private[0]}.insteadOf"] = url

    def run(self, *arguments: str) -> str:
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                ["git", "-C", str(self._folder), *_OPTIONS, *arguments],
                env=_environment(self._config),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                # Without a terminal, ssh cannot ask for a password or about a host's key.
                start_new_session=True,
            )
            try:
                if not _ends_without_stalling(process, [output.fileno(), errors.fileno()]):
                    raise network.stalled(self._source)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            if process.returncode:
                errors.seek(0)
                lines = errors.read().decode(errors="replace").splitlines()
                cause = " ".join(line for line in lines if not _PROGRESS.match(line))
                raise TransientError(f"Cannot fetch {self._source}: {scrub(cause)}")
            output.seek(0)
            return output.read().decode(errors="replace")

    def commits(self, url: str, revision: str) -> dict[str, str]:
        """The commit of each branch, and of whatever else has this name."""
        try:
            listing = self.run("ls-remote", "--", url, revision, f"{revision}^{{}}", "HEAD", "refs/heads/*")
        except FileNotFoundError:
            raise SheError(f"Fetching {self._source} needs git. Install it, or name a folder or an archive.") from None
        # An annotated tag is followed by its commit, under the same name with ^{}.
        lines = (line.partition("\t") for line in listing.splitlines())
        return {name.removesuffix("^{}"): commit for commit, _, name in lines}


def _commit_named(revision: str, commits: dict[str, str]) -> str | None:
    """As in git, a branch or a tag comes before a commit that begins with the same digits."""
    names = (prefix + revision for prefix in ("", "refs/", "refs/tags/", "refs/heads/"))
    return next((commits[name] for name in names if name in commits), None)


def is_at(source: str, url: str, revision: str, commit: str, folder: Path) -> bool:
    """Whether the revision still stands for this commit. Nothing is fetched, and `folder` only has to exist."""
    named = _commit_named(revision, _Clone(source, url, folder).commits(url, revision))
    return named == commit if named else bool(_COMMIT.fullmatch(revision)) and commit.startswith(revision)


def check_out(source: str, url: str, revision: str, folder: Path) -> None:
    """Into a new folder."""
    folder.mkdir(parents=True)
    clone = _Clone(source, url, folder)
    commits = clone.commits(url, revision)
    digits = max(map(len, commits.values()), default=_SHA1_DIGITS)
    is_name = _commit_named(revision, commits) is not None
    missing = SheError(f"{url} has no branch, tag or commit {revision}. Name one after an @.")
    if not is_name and not _COMMIT.fullmatch(revision):
        raise missing
    clone.run("init", "--quiet", f"--object-format={'sha256' if digits == _SHA256_DIGITS else 'sha1'}")
    if is_name or len(revision) == digits:
        clone.run("fetch", "--progress", "--depth=1", "--", url, revision)
        revision = "FETCH_HEAD"
    else:
        # A server cannot look up an abbreviated commit.
        clone.run("fetch", "--progress", "--force", "--tags", "--", url, "refs/heads/*:refs/remotes/origin/*")
        if git(folder, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}").returncode:
            raise missing
    clone.run("checkout", "--progress", "--force", "--detach", revision)
