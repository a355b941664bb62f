"""Where a user sends our output: who can read it there, and which places are refused."""

import os
import stat
from pathlib import Path

import pytest

from flows.jobs.export import export
from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from flows.jobs.storage.publish import publish
from flows.jobs.workspace import Workspace
from pipelines import preprocess as preprocessing
from schemas.errors import SheError
from tests.flows.s3_server import serving
from tests.support import TINY_ARGUMENTS, build, she, write_corpus


@pytest.fixture(autouse=True)
def generous_umask():
    usual = os.umask(0o002)
    yield
    os.umask(usual)


@pytest.fixture(scope="module")
def run(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("run")
    return run_stages(folder, write_corpus(folder / "src"), train__steps=2)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("parent", "expected"), [(0o755, 0o700), (0o1777, 0o700), (0o775, 0o770), (0o2775, 0o2775), (0o3770, 0o2775)]
)
def test_a_new_workspace_is_private_unless_it_lies_in_a_shared_folder(tmp_path, parent, expected):
    tmp_path.chmod(parent)
    Workspace(tmp_path / "workspace").create()
    assert mode_of(tmp_path / "workspace") == expected


@pytest.mark.parametrize(("before", "expected"), [(0o755, 0o700), (0o770, 0o770), (0o2775, 0o2775)])
def test_an_empty_folder_becomes_private_unless_it_is_shared_and_a_later_choice_stands(tmp_path, before, expected):
    tmp_path.chmod(before)
    Workspace(tmp_path).create()
    assert mode_of(tmp_path) == expected
    tmp_path.chmod(0o755)
    Workspace(tmp_path).create()
    assert mode_of(tmp_path) == 0o755


def test_a_new_dataset_is_private_and_a_replaced_one_keeps_its_mode(tmp_path):
    source = write_corpus(tmp_path / "src", files=3)
    dataset = build(tmp_path, source)
    assert mode_of(dataset.path) == 0o700
    dataset.path.chmod(0o750)
    assert mode_of(build(tmp_path, source).path) == 0o750


def test_a_dataset_is_private_while_it_is_written(tmp_path, monkeypatch):
    modes = []
    monkeypatch.setattr(
        preprocessing, "dataset_card", lambda _: modes.append(mode_of(tmp_path / ".dataset.partial")) or ""
    )
    build(tmp_path, write_corpus(tmp_path / "src", files=3))
    assert modes == [0o700]


def test_a_run_with_a_new_report_is_published_again(run, tmp_path):
    copy = Path(publish(run, str(tmp_path / "published")))
    (copy / "report.html").write_text("The scores before a metric was mended.")
    publish(run, str(tmp_path / "published"))
    assert (copy / "report.html").read_text() == (run.path / "report.html").read_text()


def test_new_copies_that_hold_training_text_are_private(run, tmp_path):
    publish(run, str(tmp_path / "published"))
    assert mode_of(tmp_path / "published") == 0o700
    assert mode_of(export(run, tmp_path / "with text", with_training_text=True)) == 0o700


def test_a_url_that_was_made_a_path_is_refused(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    request = Request([str(run.workspace.path.with_name("src"))])
    for attempt in (Workspace, lambda out: preprocess(request, out), lambda out: export(run, out)):
        with pytest.raises(SheError, match="not a URL"):
            attempt(Path("s3://bucket/out"))
    assert not list(tmp_path.iterdir())


@pytest.fixture
def s3():
    with serving() as (_, client):
        yield client


@pytest.mark.parametrize("command", [["run"], ["schedule", "--interval=1e8"]], ids=["run", "schedule"])
def test_a_missing_bucket_stops_the_job_before_training(run, s3, tmp_path, command):
    job = [run.workspace.path.with_name("src"), "--publish=s3://typo/runs", "--steps=2", *TINY_ARGUMENTS]
    done = she(*command, *job, cwd=tmp_path, check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "there is no bucket typo" in line
    assert not list(tmp_path.iterdir())


def test_publishing_fills_a_bucket_and_never_creates_one(run, s3):
    with pytest.raises(SheError, match="there is no bucket typo"):
        publish(run, "s3://typo/runs")
    assert not s3.exists("typo")

    s3.mkdir("results")
    assert publish(run, "s3://results/runs") == f"s3://results/runs/{run.id}"
    assert s3.cat(f"results/runs/{run.id}/run.json") == (run.path / "run.json").read_bytes()


def test_a_file_in_the_way_of_publishing_is_named(run, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SheError, match="file is not a folder that you can write to"):
        publish(run, str(tmp_path / "file/runs"))
