"""Checks out one revision of a git URL."""

import os
import re
import subprocess
from pathlib import Path

from schemas.credentials import reveal, scrub
from schemas.errors import SheError, TransientError

_GIT_URL = re.compile(
    r"""(?:git\+(?=\w+://))?
        (?P<url> (?:(?<=git\+)\w+|git|ssh)://[^/]*/.+? | [\w.-]+@[\w.-]+:.+? | \w+://.+?\.git/?
               | https://(?:github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)/[^/@\#]+/[^/@\#]+/? )
        (?:[@\#](?P<revision>[^-].*))?""",
    re.VERBOSE,
)
# Hooks and monitors are programs, and a stalled transfer must not hang a scheduled run.
_CONFIG = {"core.hooksPath": os.devnull, "core.fsmonitor": "", "http.lowSpeedLimit": "1", "http.lowSpeedTime": "120"}


def split_git_url(source: str) -> tuple[str, str] | None:
    """The URL and the revision, if `source` is a git URL."""
    match = _GIT_URL.fullmatch(source)
    return (match["url"], match["revision"] or "HEAD") if match else None


def repository_name(url: str) -> str:
    path = re.sub(r"^(\w+://[^/]*|[^/:]*:)", "", url).strip("/").removesuffix(".git")
    return "/".join(path.split("/")[-1 if url.startswith("file:") else -2 :])


def git(folder: Path, *arguments: str, config: dict[str, str] = _CONFIG) -> subprocess.CompletedProcess[bytes]:
    # Under a git hook these would point at the user's own repository.
    inherited = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
    first = int(inherited.get("GIT_CONFIG_COUNT", 0))
    variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", "GIT_CONFIG_COUNT": str(first + len(config))}
    for index, (key, value) in enumerate(config.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    command = ["git", "-C", str(folder), *arguments]
    return subprocess.run(command, env=inherited | variables, capture_output=True)


def revision_of(folder: Path) -> str | None:
    """The commit that a working copy is at."""
    try:
        return git(folder, "rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip() or None
    except FileNotFoundError:
        return None


def check_out(source: str, url: str, revision: str, folder: Path) -> None:
    private = split_git_url(reveal(source))
    # Given in the environment, credentials stay out of both the process list and the clone.
    config = _CONFIG | ({f"url.{private[0]}.insteadOf": url} if private and private[0] != url else {})
    folder.mkdir(parents=True, exist_ok=True)
    for stale_lock in folder.glob(".git/*.lock"):
        stale_lock.unlink()

    def run(*arguments: str) -> None:
        done = git(folder, *arguments, config=config)
        if done.returncode:
            raise TransientError(f"Cannot fetch {source}: {scrub(done.stderr.decode(errors='replace'))}")

    try:
        run("init", "--quiet")
    except FileNotFoundError:
        raise SheError(f"Fetching {source} needs git. Install it, or name a folder or an archive.") from None
    if re.fullmatch(r"[0-9a-f]{7,39}", revision):  # A server cannot look up an abbreviated commit.
        run("fetch", "--quiet", "--force", "--tags", "--", url, "refs/heads/*:refs/remotes/origin/*")
    else:
        run("fetch", "--quiet", "--depth=1", "--", url, revision)
        revision = "FETCH_HEAD"
    run("checkout", "--quiet", "--force", "--detach", revision)
    run("clean", "--quiet", "-ffdx")
