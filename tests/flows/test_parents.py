"""Runs that begin from a model in a folder or at a URL."""

import base64
import http.server
import json
import shlex
import shutil

import pytest

from flows.jobs import train as train_job
from flows.jobs.export import export
from flows.jobs.repeat import how_to_repeat
from flows.jobs.request import Request
from flows.jobs.scoring.seen import knows_all_training_rows, seen_rows
from flows.jobs.storage.publish import publish
from flows.jobs.workspace import Run, Workspace
from schemas.errors import SheError
from she_model.model import load_model
from tests.support import build, noun, write_corpus

BRIEFLY = ["--steps=1", "--set=search.max_words=3", "--set=search.beam=1", "--set=train.max_words=10"]


@pytest.fixture(scope="module")
def parent(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("parent")
    return run_stages(folder, write_corpus(folder / "source"), train__steps=2, model__copy_runs=False)


@pytest.fixture(scope="module")
def exported(parent, tmp_path_factory):
    return export(parent, tmp_path_factory.mktemp("export") / "model", with_training_text=True)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    return build(folder, write_corpus(folder / "other", files=12, start=100))


@pytest.fixture
def folder(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(exported, tmp_path / "their model")


@pytest.fixture
def train(cli, dataset, folder):
    """Returns the run, or the error if one is expected."""

    def run(model, *options, status=0):
        output = cli("train", dataset.path, "--from", model, *BRIEFLY, *options, "--json", status=status)
        return output if status else Run(Workspace(), output["run_id"])

    return run


def stored_bytes(run):
    return b"".join(file.read_bytes() for file in run.path.rglob("*") if file.is_file())


def weights(run):
    return (run.model_path / "model.safetensors").read_bytes()


def test_a_run_takes_a_models_shape_words_and_seen_rows(train, folder, parent, tmp_path):
    child = train(folder.name)
    assert (child.settings.model.width, child.settings.model.copy_runs) == (32, False)
    words = [set(load_model(run.model_path).vocabulary.words) for run in (parent, child)]
    assert words[0] <= words[1]
    assert seen_rows([child], parent.dataset(), "train").all()
    assert knows_all_training_rows(child)
    kept = sorted(file.name for file in child.parent_model_path.iterdir())
    assert kept == ["config.json", "model.safetensors", "seen.safetensors"]
    assert str(tmp_path).encode() not in stored_bytes(child)
    assert noun(0).encode() not in (folder / "seen.safetensors").read_bytes()


def test_a_run_is_keyed_on_the_models_content(train, folder, parent, tmp_path):
    child = train(folder)
    assert train(shutil.copytree(folder, tmp_path / "moved")) == child
    assert train(export(parent, tmp_path / "without index")) == child
    assert train(f"file://{publish(parent, str(tmp_path / 'published'))}") == child
    assert train(export(child, folder)).parent_id != child.parent_id


def test_a_clash_is_refused(train, folder):
    train(folder)
    # 128 is also the preset's width.
    for option, parents in [("--set=model.width=128", "model.width=32"), ("--model=sit", "model.name=she")]:
        (line,) = train(folder, option, status=1).splitlines()
        assert f"The model their model has {parents}. Use that too, or drop --from." in line


def test_the_family_is_inherited_too(train, folder, tmp_path):
    baseline = train("none", "--model=transformer", "--set=model.width=16")
    child = train(export(baseline, tmp_path / "baseline"))
    assert (child.settings.model.name, child.settings.model.width) == ("transformer", 16)


def test_none_begins_afresh(train, cli, dataset):
    run = train("none", "--set=model.width=16", "--set=train.warm_start=true")
    assert run.parent_id is None
    assert cli("train", dataset.path, *BRIEFLY, "--set=model.width=16").strip() == run.id


def test_an_unfinished_run_outlives_the_folder(train, folder, monkeypatch, caplog):
    def fail(*_):
        raise SheError("Interrupted.")

    with monkeypatch.context() as patch:
        patch.setattr(train_job, "write_seen", fail)
        train(folder, status=1)
        (unfinished,) = Workspace().runs()
        (folder / "seen.safetensors").unlink()
        train(folder, "--set=model.width=16", status=1)
    assert f"--from {unfinished.parent_id}" in caplog.text
    shutil.rmtree(folder)
    assert train(folder) == unfinished
    assert unfinished.is_trained
    assert train(unfinished.parent_id) == unfinished


def test_the_reports_command_needs_no_folder(train, folder, cli, tmp_path):
    child = train(folder, "--evaluate")
    shutil.rmtree(folder)
    assert "started from their model" in child.results().page_path.read_text()
    command = shlex.split(how_to_repeat(child).command)
    child.record_path.write_text(json.dumps(child.record | {"key": "", "train_key": ""}))
    again = Run(child.workspace, cli(*command[1:], "--json")["run_id"])
    assert again != child
    assert weights(again) == weights(child)
    publish(child, str(tmp_path / "published"))
    assert len(list(tmp_path.glob("published/**/model.safetensors"))) == 1


def test_an_unknown_overlap_is_passed_on(train, folder, tmp_path):
    (folder / "seen.safetensors").unlink()
    child = train(folder, "--evaluate")
    assert not knows_all_training_rows(child)
    assert not knows_all_training_rows(train(child.id))
    assert not knows_all_training_rows(train(export(child, tmp_path / "again")))


class Private(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        has_password = self.headers["Authorization"] == f"Basic {base64.b64encode(b'ann:hunter2').decode()}"
        if has_password and self.path.endswith("?signature=sesame"):
            super().do_GET()
        else:
            self.send_error(403)

    def log_message(self, *_):
        pass


def test_no_credential_reaches_a_record(train, folder, serve, tmp_path):
    host = serve(Private, directory=str(tmp_path))
    url = f"http://ann:hunter2@{host}/their model?signature=sesame"
    child = train(url, "--evaluate")
    assert child == train(folder)
    request = Request([str(tmp_path)], str(tmp_path / "new"), settings={"train": {"start_from": url}}).checked()
    refusal = train(url.replace("hunter2", "hunter3"), status=1)
    assert "Check your access" in refusal
    for text in (stored_bytes(child), repr(request).encode(), refusal.encode()):
        assert b"hunter" not in text and b"sesame" not in text


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "seen.safetensors"])
def test_a_damaged_model_is_named_before_a_run_is_made(train, folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:40])
    (line,) = train(folder, status=1).splitlines()
    assert str(folder / file) in line
    assert not Workspace().runs()


def test_a_missing_model_is_named(train, cli, tmp_path):
    assert "holds no model" in train(tmp_path, status=1)
    assert "Give --from that model's folder" in train(f"model-{'0' * 16}", status=1)
    assert "is not a folder" in cli("run", tmp_path, "--from=./nowhere", status=1)
