"""`she.toml`: how it is read, and what it may do when it was only found."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from flows.cli.app import parse
from flows.cli.options import CorpusOptions, RunnerOptions, SettingsOptions, TrainingOptions, WorkspaceOptions
from flows.cli.project import JobOptions, duties_of
from flows.jobs.workspace import Workspace
from tests.support import TINY, commit_all, git, write_corpus, write_files


def tiny_project(**keys):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in (TINY | {"train.steps": 4} | keys).items())


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "my project"
    write_corpus(folder / "src", files=1)
    write_corpus(tmp_path / "outside", files=1)
    (folder / "link").symlink_to(tmp_path / "outside")
    write_files(folder, {"list.txt": "src\n", "model/config.json": "{}"})
    (folder / "innocent").symlink_to("list.txt")
    monkeypatch.chdir(folder)
    return folder


def request_of(*arguments):
    command = parse(["run", *arguments]).command
    defaults = {
        "place": WorkspaceOptions(),
        "training": TrainingOptions(),
        "settings": SettingsOptions(),
        "corpus": CorpusOptions(),
        "runner": RunnerOptions(),
    }
    options = JobOptions(command.args, None, **(defaults | command.keywords))
    return options.request(options.place.project())


def test_paths_start_at_the_file_and_options_win(project, monkeypatch):
    text = """name = "job"
        sources = ["src", "https://example.invalid/a.git"]
        workspace = "out/runs"
        publish = "../published"
        workers = 3
        preset = "best"
        data.exclude_corpus = "src"
        model.name = "./model"
        train = {start_from = "model", steps = 5}
    """
    Path("job.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.chdir(project.parent)
    request = request_of("--config=my project/job.toml", "--steps=7")
    assert (request.name, request.preset, request.workers) == ("job", "best", 3)
    assert request.sources == [f"{project}/src", "https://example.invalid/a.git"]
    assert (request.workspace, request.publish) == (f"{project}/out/runs", f"{project}/../published")
    assert request.settings == {
        "data.exclude_corpus": [f"{project}/src"],
        "model.name": f"hf:{project}/model",
        "train.start_from": f"{project}/model",
        "train.steps": 7,
    }
    other = request_of("outside", "--config=my project/job.toml", "--workspace=here")
    assert (other.sources, other.name, other.workspace) == (["outside"], None, "here")


def test_a_file_of_settings_alone_moves_nothing(project):
    write_files(project, {"deep/settings.toml": "search.beam = 2", "she.toml": "workspace = 'other'"})
    request = request_of("src", "--config=deep/settings.toml")
    assert (request.workspace, request.settings) == ("she-workspace", {"search.beam": 2})


@pytest.mark.parametrize(
    "line",
    [
        "sources = ['https://example.invalid/a.zip?key=s3cret']",
        "sources = ['git@example.invalid:a/b']",
        "sources = ['alias:a/b.git']",
        "sources = ['hf:owner/name']",
        "sources = ['file:///etc']",
        "sources = ['zip://a.py::src/a.zip']",
        "sources = ['src', '../outside']",
        "sources = ['~']",
        "sources = ['/etc']",
        "sources = ['link']",
        "sources = ['l*k/*.py']",
        "sources = ['s*/../../outside']",
        "sources = ['list.txt']",
        "sources = ['innocent']",
        "workspace = '../runs'",
        "workspace = 'link/runs'",
        "workspace = 's3://bucket/runs'",
        "publish = 's3://bucket/runs'",
        "mlflow = 'http://user:s3cret@127.0.0.1:1'",
        "runner = 'some.module.Runner'",
        "runner_options = ['--beam_plugins=some.module']",
        "model.name = 'hf:owner/name'",
        "model.name = './model'",
        "model.revision = 'main'",
        "train.start_from = 'https://example.invalid/model'",
        "train.start_from = 'model'",
        "data.exclude_corpus = 'https://example.invalid/a.zip'",
        "data.exclude_corpus = ['src', 'link']",
        "schedule.notify = 'json://127.0.0.1:1/s3cret'",
        "schedule.notify = 'env:HOME'",
    ],
)
def test_a_found_file_stays_in_its_folder_and_on_this_machine(line, project, cli):
    Path("she.toml").write_text(line)
    before = set(project.parent.rglob("*"))
    for command in (["run", "--as-scheduled", "--dry-run"], ["schedule", "--interval=60", "--dry-run"]):
        (message,) = cli(*command, status=1).splitlines()
        assert "was only found" in message and message.endswith("--config she.toml")
        assert "s3cret" not in message
    assert set(project.parent.rglob("*")) == before


def test_a_found_file_may_not_bring_its_own_workspace(project, cli):
    Path("she.toml").write_text("sources = 'src'\nworkspace = 'ws'")
    Workspace("ws").create()
    commit_all(project)
    assert request_of().workspace == f"{project}/ws"
    git(project, "add", "--force", "ws")
    assert "came with the repository" in cli("run", "--dry-run", status=1)
    assert "came with the repository" in cli("ui", status=1)


def test_what_a_command_does_not_use_is_not_refused(project, cli):
    Path("she.toml").write_text("sources = 'src'\nschedule.notify = 'env:UNSET_URL'")
    assert cli("runs", "--json") == []
    assert request_of().sources == [f"{project}/src"]


def test_prefect_reads_no_settings_from_the_current_folder(project):
    write_files(project, {".env": "PREFECT_API_URL=http://127.0.0.1:1/api"})
    program = (
        "from flows.cli.project import away_from_found_files\n"
        "with away_from_found_files():\n"
        "    from flows.connection import configured_server\n"
        "    print(repr(configured_server()))"
    )
    assert subprocess.run([sys.executable, "-Pc", program], capture_output=True, text=True).stdout == "''\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("source = 'src'", "Did you mean sources?"),
        ("sources = 3", "sources should be a valid list"),
        ("[shedule]\ncron = 'x'", "belongs in the section [schedule]"),
        ("notify = 'json://s3cret'", "belongs in the section [schedule]"),
        ("[train]\nsources = 'src'", "belongs at the top"),
        ("[schedule]\nnotfy = 'json://s3cret'", "has no key notfy"),
        ("[schedule]\nnotify = [{url = 's3cret'}]", "schedule.notify.0 should be a valid string"),
        ("[schedule]\nnotify = 'nothing://s3cret'", "Entry 1 of schedule.notify"),
        ("[schedule]\nnotify = 'env:UNSET_URL'", "UNSET_URL, which is not set"),
        ("[schedule]\nnotify = json://s3cret", "not valid TOML"),
        ("[schedule]\nnotify_on = 'broken'", "'failed' or 'cancelled'"),
        ("[schedule]\nkeep = 0", "schedule.keep should be greater than 0"),
        ("mlflow = 'sqlite:///s3cret.db'", "address of a tracking server"),
        ("[train]\nstepz = 3", "Did you mean train.steps?"),
    ],
)
def test_a_mistake_gets_one_line_without_its_secret(text, cause, project, cli):
    Path("she.toml").write_text(text)
    (message,) = cli("run", "--config=she.toml", "--as-scheduled", "--dry-run", status=1).splitlines()
    assert cause in message and "s3cret" not in message


def test_a_secret_leaves_the_environment(project, monkeypatch):
    monkeypatch.setenv("HOOK", "json://127.0.0.1:1/s3cret")
    Path("she.toml").write_text("schedule.notify = 'env:HOOK'")
    named = WorkspaceOptions(config=Path("she.toml")).project()
    first, again = duties_of(named, True), duties_of(named, True)
    assert first.notify == again.notify == ["json://127.0.0.1:1/s3cret"]
    assert "HOOK" not in os.environ and "s3cret" not in repr(first)
    assert duties_of(named, False).notify == []


def test_init_writes_a_job_that_needs_no_arguments(project, cli):
    assert "`she run --dry-run`" in cli("init")
    request = request_of().checked()
    assert (request.name, request.sources) == ("my-project", [str(project)])
    assert duties_of(WorkspaceOptions().project(), True).keep == 14
    assert "exists already" in cli("init", "src", status=1)
    Path("she.toml").unlink()
    assert "credentials" in cli("init", "https://a:s3cret@example.invalid/a.git", status=1)
    assert "--config she.toml" in cli("init", "../outside")


def test_a_dry_run_foretells_the_job_and_keeps_nothing(project, cli, run_stages):
    write_corpus(project / "src")
    Path("she.toml").write_text(tiny_project(sources="src", workspace="workspace", workers=1))

    def files():
        paths = (path for path in project.rglob("*") if path.is_file() and "locks" not in path.parts)
        return {path: path.read_bytes() for path in paths}

    def actions(*options):
        before = files()
        rehearsal = cli("run", "--dry-run", "--json", *options)
        assert files() == before
        return [step["action"] for step in rehearsal["steps"]]

    assert actions() == ["run"] * 4
    run_stages(project, project / "src", train__steps=4)
    assert actions() == ["reuse"] * 4
    assert actions("--set=search.beam=1") == ["reuse", "reuse", "run", "run"]
    write_corpus(project / "src", files=5, start=30)
    assert actions() == ["run"] * 4
