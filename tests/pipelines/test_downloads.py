"""Remote sources: git URLs, fsspec URLs and the Hugging Face Hub, all on loopback."""

import gzip
import http.server
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import fsspec
import pytest

from pipelines.sources.locations import is_remote
from schemas.errors import SheError, TransientError
from schemas.io.credentials import hide
from tests.pipelines.reading import corpus_of, files_of, json_lines, pair, records_of
from tests.support import commit_all, git, write_corpus, write_files


@pytest.fixture
def silent():
    """The address of a server that lets clients connect, and never says a word."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("url", ["git://{}/a.git", "ssh://{}/a.git", "http://{}/a.git", "http://{}/a.zip"])
def test_a_stalled_connection_is_given_up(tmp_path, monkeypatch, silent, url):
    if url.startswith("ssh") and not shutil.which("ssh"):
        pytest.skip("ssh is not installed")
    monkeypatch.setattr("pipelines.sources.network.STALLED_SECONDS", 0.4)
    with pytest.raises(TransientError, match="no answer for"):
        corpus_of(tmp_path, url.format(silent))


def test_an_ssh_alias_is_fetched_with_no_terminal_to_prompt_on(tmp_path, monkeypatch):
    commit_all(write_corpus(tmp_path / "owner/repo.git", files=1))
    ssh = tmp_path / "transport"
    ssh.write_text(
        f"#!{sys.executable}\nimport os, sys\nassert os.getsid(0) != {os.getsid(0)} and sys.argv[1] == 'work'\n"
        f"os.chdir({str(tmp_path)!r})\nos.execvp('sh', ['sh', '-c', sys.argv[2]])\n"
    )
    ssh.chmod(0o755)
    monkeypatch.setenv("GIT_SSH_COMMAND", str(ssh))
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    assert is_remote("work:owner/repo.git") and not is_remote("notes:2024.py")
    assert files_of(tmp_path, "work:owner/repo.git@main") == [("owner/repo", "module_0.py")]


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_any_revision_of_either_kind_of_repository(tmp_path, object_format):
    origin = write_corpus(tmp_path / "origin", files=1)
    git(origin, "init", "-q", f"--object-format={object_format}")
    first = commit_all(origin)
    git(origin, "branch", "20240101")
    commit_all(write_corpus(origin, files=2))
    for revision, files in [("", 2), ("", 2), ("@20240101", 1), (f"@{first}", 1), (f"@{first[:10]}", 1)]:
        assert len(files_of(tmp_path, f"git+file://{origin}{revision}")) == files
    for revision in ("typo", "20240102"):
        with pytest.raises(SheError, match=f"no branch, tag or commit {revision}"):
            corpus_of(tmp_path, f"git+file://{origin}@{revision}")


@pytest.mark.parametrize("pattern", ["repos/*", "repos", "*.tar.gz", "repos/*/*.py", "data/*"])
def test_a_bucket_is_read_as_a_disk_is(tmp_path, pattern):
    disk = tmp_path / "bucket"
    for n in range(3):
        repository = write_corpus(disk / "repos" / f"r{n}", files=2, start=2 * n)
        shutil.make_archive(disk / f"r{n}", "gztar", repository)
    write_files(disk / "repos/r0", {".git/HEAD": "", ".git/info/exclude": "mine.py", "sub/mine.py": ""})
    write_files(disk, {f"data/{split}/a.jsonl": json_lines(pair(0)) for split in ("train", "test")})
    bucket = f"/{tmp_path.name}/bucket"
    fsspec.filesystem("memory").put(str(disk), bucket, recursive=True)
    remote, local = (corpus_of(tmp_path, f"{root}/{pattern}").units for root in (f"memory:/{bucket}", disk))
    assert len(local) >= 2
    assert remote == local


class Exact(http.server.BaseHTTPRequestHandler):
    """Serves each address only as it is spelt, as a check of its signature would."""

    def __init__(self, *arguments, pages):
        self.pages = pages
        super().__init__(*arguments)

    def do_GET(self):
        page = self.pages.get(self.path)
        if isinstance(page, str):
            self.send_response(302)
            self.send_header("Location", page)
        else:
            self.send_response(200 if page else 403)
        self.end_headers()
        self.wfile.write(page if isinstance(page, bytes) else b"")

    def log_message(self, *_):
        pass


def test_a_signed_url_is_sent_as_it_is_written(tmp_path, serve):
    signed = "/a%20b.jsonl?credential=key%2F2027%2Fs3&until=12%3A00&signature=a%2Bb%7E%3D"
    table = json_lines(pair(0)).encode()
    host = serve(Exact, pages={signed: table, "/latest.jsonl": signed, "/a%20c.jsonl": table})
    for path in (signed, "/latest.jsonl", "/a c.jsonl"):
        assert len(records_of(tmp_path, hide(f"http://{host}{path}"))) == 1
    with pytest.raises(SheError, match="Check your access") as refused:
        records_of(tmp_path, f"http://{host}/private.jsonl")
    assert not isinstance(refused.value, TransientError)


def test_a_url_with_no_suffix_is_known_by_its_content(tmp_path, serve):
    code = write_corpus(tmp_path / "code", files=1)
    pages = {f"/{kind}/v1.2": Path(shutil.make_archive(code, kind, code)).read_bytes() for kind in ("zip", "gztar")}
    lines = json_lines(pair(0)).encode()
    tables = {"/lines": lines, "/packed": gzip.compress(lines), "/sheet": b"code;nl;lang\r\nint f() {};Does.;java"}
    host = serve(Exact, pages=pages | tables | {"/page": b"<!doctype html>\n"})
    for path in pages:
        assert files_of(tmp_path, f"http://{host}{path}") == [("v1.2", "module_0.py")]
    for path in tables:
        assert [bool(record.comment) for record in records_of(tmp_path, f"http://{host}{path}")] == [True]
    with pytest.raises(SheError, match=r"put git\+ before it"):
        corpus_of(tmp_path, f"http://{host}/page")


def card(**configs):
    entries = [
        {"config_name": name, "data_files": [{"split": split, "path": f"{split}.jsonl"} for split in splits]}
        for name, splits in configs.items()
    ]
    tables = {f"{split}.jsonl": json_lines(pair(0)) for splits in configs.values() for split in splits}
    return tables | {"README.md": f"---\n{json.dumps({'configs': entries})}\n---\n"}


class Hub(http.server.BaseHTTPRequestHandler):
    COMMIT = "b2" * 20
    DATASETS = {
        "named": card(default=["train_small", "eval", "test_clean"]),
        "odd": card(default=["train", "challenge"]),
        "configs": card(go=["train"], java=["test"]),
        "script": {"script.py": "raise SystemExit"},
        "gated": card(default=["train"]),
        "folders": {"go/a.jsonl": json_lines(pair(0)), "java/a.jsonl": json_lines(pair(1), pair(2))},
    }

    def listing(self, files):
        folders = [{"type": "directory", "path": name.split("/")[0], "oid": "1"} for name in files if "/" in name]
        return folders + [{"type": "file", "path": name, "size": len(text), "oid": "1"} for name, text in files.items()]

    def answer(self):
        name, _, rest = self.path.partition("?")[0].partition("/team/")[2].partition("/")
        below = rest.partition(self.COMMIT)[2].replace("%2F", "/").strip("/")
        if name == "stalled":
            self.rfile.read()
        if name not in self.DATASETS:
            return 404, "RepoNotFound"
        files = self.DATASETS[name]
        if rest.startswith("tree"):
            inside = [each for each in self.listing(files) if not below or each["path"].startswith(f"{below}/")]
            return (200, json.dumps(inside)) if inside else (404, "EntryNotFound")
        if rest.startswith("paths-info"):
            asked = self.rfile.read(int(self.headers["Content-Length"])).decode().replace("%2F", "/")
            return 200, json.dumps([each for each in self.listing(files) if each["path"] in asked])
        if not rest.startswith("resolve"):
            return 200, json.dumps({"id": f"team/{name}", "sha": self.COMMIT})
        if name == "gated":
            return 401, "GatedRepo"
        return (200, files[below]) if below in files else (404, "EntryNotFound")

    def do_GET(self):
        status, text = self.answer()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.send_header("X-Repo-Commit", self.COMMIT)
        self.send_header("ETag", f'"{hash(text):x}"')
        if status != 200:
            self.send_header("X-Error-Code", text)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text.encode())

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


READ_FROM_HUB = """
import json, pathlib, sys
from pipelines.sources import network
from schemas.errors import SheError
from tests.pipelines.reading import records_of

results = {}
for name in sys.argv[2:]:
    if name == "stalled":
        network.STALLED_SECONDS = 0.3
    try:
        results[name] = [record.split for record in records_of(pathlib.Path(sys.argv[1]), f"hf:team/{name}")]
    except SheError as error:
        results[name] = f"{type(error).__name__}: {error}"
print(json.dumps(results))
"""
FROM_HUB = {
    "named": ["train", "valid", "test"],
    "folders/java": ["train", "train"],
    "configs:java": ["test"],
    "odd": "SheError: Cannot tell whether the split challenge",
    "configs": "SheError: Cannot read hf:team/configs: name one of its configs, as in hf:team/configs:CONFIG",
    "configs:c": "SheError: Cannot read hf:team/configs:c: name one of its configs",
    "folders/c": "SheError: Cannot read hf:team/folders/c: it has no data files there",
    "script": "SheError: Cannot read hf:team/script: it needs a loading script",
    "gated": "SheError: Cannot read hf:team/gated: it is gated. Accept its terms on its page, and set HF_TOKEN",
    "typo": "SheError: Cannot read hf:team/typo: it does not exist",
    "stalled": "TransientError: Cannot read hf:team/stalled: timed out",
}


@pytest.fixture(scope="module")
def from_hub(tmp_path_factory):
    """In a process of its own, since the Hub's client reads its address when it is imported."""
    folder = tmp_path_factory.mktemp("hub")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(folder / "home")}
        command = [sys.executable, "-c", READ_FROM_HUB, folder, *FROM_HUB]
        root = Path(__file__).parents[2]
        done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, timeout=300)
        server.shutdown()
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.parametrize(("name", "expected"), FROM_HUB.items(), ids=FROM_HUB)
def test_a_hub_dataset_is_understood_or_refused_with_the_fix(from_hub, name, expected):
    result = from_hub[name]
    assert (result[: len(expected)] if isinstance(expected, str) else result) == expected
