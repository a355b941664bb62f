"""Stored files that were cut short or scrambled, and a workspace that cannot be written."""

import os
import shutil
import subprocess

import pytest

from flows.cli.main import main
from flows.jobs.workspace import Run, Workspace
from she_model.metrics import meteor_jar
from tests.support import SHE, TINY_ARGUMENTS, needs_namespaces, rows_of, with_mount, write_corpus


@pytest.fixture(scope="module")
def original(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("whole")
    return run_stages(folder, write_corpus(folder / "src"), train__steps=4)


@pytest.fixture
def run(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
    return Run(Workspace(shutil.copytree(original.workspace.path, tmp_path / "workspace")), original.id)


def source_of(original):
    return original.workspace.path.with_name("src")


def truncate(file):
    os.truncate(file, file.stat().st_size // 2)


def scramble(file):
    """A bit in every 50 bytes of its first half, so that the index at a Parquet file's end stays whole."""
    content = bytearray(file.read_bytes())
    for place in range(len(content) // 8, len(content) // 2, 50):
        content[place] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [truncate, scramble])
@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("series/*/datasets/*/train/*.parquet", "train DATASET"),
        ("series/*/datasets/*/test/*.parquet", "evaluate --set=search.beam=1"),
        ("series/*/ledger/*", "preprocess SOURCE --out=data"),
        ("runs/*/model/model.safetensors", "describe SOURCE"),
        ("runs/*/model/index-functions.parquet", "describe SOURCE"),
        ("runs/*/model/seen.parquet", "evaluate --set=search.beam=1"),
        ("runs/*/predictions.parquet", "report"),
        ("runs/*/metrics.json", "runs"),
    ],
)
def test_a_damaged_file_is_named(original, run, capsys, damage, pattern, command):
    (file,) = run.workspace.path.glob(pattern)
    damage(file)
    words = {"SOURCE": [str(source_of(original))], "DATASET": [str(run.dataset_path), "--steps=1", *TINY_ARGUMENTS]}
    assert main([part for word in command.split() for part in words.get(word, [word])] + ["--workspace=workspace"]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert str(file) in last and "damaged" in last


@pytest.mark.parametrize("pattern", ["datasets/*/train/*.parquet", "stage/*/*.keys", "stage/*/*.arrow"])
def test_the_flow_makes_a_truncated_shard_again_and_keeps_its_model(original, run, run_stages, tmp_path, pattern):
    (file,) = run.workspace.path.glob(f"series/*/{pattern}")
    whole = file.read_bytes()
    truncate(file)
    assert run_stages(tmp_path, source_of(original), train__steps=4) == run
    assert file.read_bytes() == whole and rows_of(run.dataset()) == rows_of(original.dataset())


@needs_namespaces
def test_a_read_only_workspace_can_be_read_and_says_why_it_cannot_be_written(original, run):
    def she(*arguments):
        command = with_mount("mount --bind -o ro workspace workspace", [SHE, *arguments, "--workspace=workspace"])
        return subprocess.run(command, capture_output=True, text=True)

    assert run.id in she("runs").stdout
    assert "get_zaaaaa" in she("describe", source_of(original) / "module_0.py").stdout
    for arguments in (["run", source_of(original)], ["preprocess", source_of(original), "--out=data"], ["report"]):
        (line,) = she(*arguments).stderr.splitlines()
        assert "Read-only file system" in line and "--workspace" in line
