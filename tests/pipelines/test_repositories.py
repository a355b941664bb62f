"""A repository's files are those that git lists, and asking it is safe."""

import os
import shutil

import pytest

from pipelines.sources.folders import walk
from pipelines.sources.git import git as ask_git
from pipelines.sources.git import revision_of
from schemas.errors import SheError
from tests.pipelines.reading import corpus_of, files_of, json_lines, pair
from tests.support import commit_all, git, write_files

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"
TREE = ["a.py", "b.go", "src/a.py", "src/b.go", "src/deep/a.py", "src/deep/b.go", "src/a.go/c.py", "é/a.py"]


def read(folder):
    return sorted(found.path for found in walk(folder, folder.name, []) if not found.reason and found.path[0] != ".")


@pytest.fixture
def repository(tmp_path):
    folder = write_files(tmp_path / "project", dict.fromkeys(TREE, "x = 1\n"))
    git(folder, "init", "-q")
    return folder


@pytest.mark.parametrize(
    "patterns",
    ["* !*/ !*.py", "*.go !src/", "/* !/src src/deep/*", "src/** !src/deep/ !**/a.py", "*.go/ deep !a.py", "src/**/"],
)
@pytest.mark.parametrize("file", [".gitignore", ".git/info/exclude"])
def test_files_are_those_that_git_lists_with_or_without_git(repository, monkeypatch, tmp_path, patterns, file):
    write_files(repository, {file: patterns.replace(" ", "\n")})
    listed = git(repository, "ls-files", "-zco", "--exclude-standard").split("\0")
    expected = sorted(set(listed) & set(TREE))
    assert read(repository) == expected
    archive = shutil.make_archive(tmp_path / "project", "tar", repository)
    assert [path for _, path in files_of(tmp_path, archive)] == expected
    monkeypatch.setenv("PATH", "")
    assert read(repository) == expected


def test_a_tracked_file_is_read_though_a_pattern_matches_it(repository, tmp_path):
    commit_all(repository)
    write_files(repository, {".gitignore": "src/\n", "src/new.py": "", "src/deep/new.py": ""})
    assert read(repository) == sorted(TREE)
    assert read(repository / "src/deep") == ["src/deep/a.py", "src/deep/b.go"]
    assert files_of(tmp_path, repository / "src/a.py") == [("project", "src/a.py")]
    skipped = {(found.path, found.reason) for found in corpus_of(tmp_path, repository).skipped}
    assert skipped == {("src/new.py", "gitignored"), ("src/deep/new.py", "gitignored")}


def test_a_named_folder_is_read_only_if_it_is_ignored_as_a_whole(repository):
    write_files(repository, {".git/info/exclude": "deep/\nc.py\n"})
    assert read(repository / "src/deep") == ["a.py", "b.go"]
    assert read(repository / "src/a.go") == []


def test_a_linked_worktree_shares_the_excluded_files(repository, tmp_path, monkeypatch):
    commit_all(repository)
    git(repository, "worktree", "add", "-q", tmp_path / "linked")
    write_files(tmp_path, {"project/.git/info/exclude": "mine.py", "linked/mine.py": ""})
    assert read(tmp_path / "linked") == sorted(TREE)
    monkeypatch.setenv("PATH", "")
    assert read(tmp_path / "linked") == sorted(TREE)


def test_another_users_repository_is_listed_and_none_of_its_programs_run(repository, tmp_path, monkeypatch):
    commit = commit_all(repository)
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    write_files(repository, {".gitattributes": "* filter=own\n", ".gitignore": "a.py\n", "a.py": "x = 2\n"})
    shutil.copy(program, repository / ".git/hooks/post-index-change")
    settings = dict.fromkeys(["core.fsmonitor", "filter.own.clean", "core.sshCommand", "core.pager"], program)
    settings |= {"remote.origin.url": "ssh://127.0.0.1/a", "remote.origin.promisor": "true", "core.worktree": tmp_path}
    for key, value in settings.items():
        git(repository, "config", key, value)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    assert read(repository) == sorted(TREE)
    assert revision_of(repository) == commit
    assert ask_git(repository, "cat-file", "blob", "1" * 40).returncode
    assert not os.path.exists(tmp_path / "ran")


@pytest.mark.parametrize("form", ["folder", "url", "archive"])
def test_submodules_and_lfs_pointers_are_counted_and_named(repository, tmp_path, caplog, form):
    modules = '[submodule "parser"]\n\tpath = libs/parser\n\turl = ../parser\n'
    write_files(repository, {".gitmodules": modules, "big.py": POINTER, "logo.png": POINTER})
    commit = commit_all(repository)
    (repository / "libs/parser").mkdir(parents=True)
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{commit},libs/parser")
    git(repository, "commit", "-qm", "Add a submodule")
    git(repository, "archive", "-o", tmp_path / "project.tar", "HEAD")
    source = {"folder": repository, "url": f"git+file://{repository}", "archive": tmp_path / "project.tar"}[form]
    skipped = {(found.path, found.reason) for found in corpus_of(tmp_path, source).skipped}
    assert skipped == {("libs/parser/", "submodule"), ("big.py", "lfs_pointer")}
    assert "project/libs/parser/" in caplog.text and "project/big.py" in caplog.text


def test_a_split_that_is_an_lfs_pointer_fails_the_job(tmp_path):
    data = write_files(tmp_path / "data", {"train.jsonl": json_lines(pair(0)), "test.jsonl": POINTER})
    with pytest.raises(SheError, match="test.jsonl is only a Git LFS pointer. Run `git lfs pull`"):
        corpus_of(tmp_path, data)
