"""A result is reused while all that can change it is unchanged, and no longer."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from flows.jobs.keys.run_keys import run_for
from flows.jobs.storage.series import Series
from flows.jobs.train import train
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import MANIFEST, Dataset
from schemas.io.files import write_record
from she_model.metrics import meteor_jar, scoring
from she_model.metrics.metric import by_sentence
from she_model.training import loop
from tests.support import TINY_ARGUMENTS, build, tiny_settings, write_corpus, write_files


@pytest.fixture(scope="module")
def original(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("reuse")
    return run_stages(folder, write_corpus(folder / "source"), train__steps=2)


@pytest.fixture
def run(original, tmp_path):
    """That run, in a copy of its workspace."""
    return Run(Workspace(shutil.copytree(original.workspace.path, tmp_path / "workspace")), original.id)


@pytest.fixture
def rerun(original, run, run_stages):
    source = original.workspace.path.parent / "source"
    return lambda **settings: run_stages(run.workspace.path.parent, source, **{"train__steps": 2} | settings)


@pytest.fixture
def edit_source(monkeypatch, request):
    """Makes one of our files read as if text had been added to it."""

    def edit(name, addition="\nEDITED = True\n"):
        edited, read_text = request.config.rootpath / name, Path.read_text
        assert edited.is_file()

        def read(path, *arguments, **options):
            text = read_text(path, *arguments, **options)
            return text + addition if path == edited else text

        monkeypatch.setattr(Path, "read_text", read)

    return edit


def with_digests(dataset, **digests):
    """A copy on disk, since a job checks that its dataset's folder still has the digest that it opened."""
    folder = shutil.copytree(dataset.path, dataset.path.with_name(digests["digest"]))
    write_record(folder / MANIFEST, dataset.manifest | digests)
    return Dataset.open(folder)


@pytest.mark.parametrize(
    ("name", "addition", "is_kept"),
    [
        ("flows/reports/templates/report.jinja", "More.", True),
        ("flows/cli/options.py", "\nEDITED = True", True),
        ("flows/jobs/evaluate.py", "\nEDITED = True", True),
        ("she_model/metrics/rouge.py", "\nEDITED = True", True),
        ("she_model/network/she.py", "\n# A comment.", True),
        ("she_model/network/she.py", "\nEDITED = True", False),
        ("she_model/metrics/bleu.py", "\nEDITED = True", False),
        ("schemas/edges.py", "\nEDITED = True", False),
        ("flows/jobs/train.py", "\nEDITED = True", False),
    ],
)
def test_only_code_that_decides_weights_discards_a_training(run, edit_source, name, addition, is_kept):
    edit_source(name, addition)
    found = run_for(run.workspace, run.dataset(), tiny_settings(train__steps=2))
    assert (found == run, found.is_trained) == (is_kept, is_kept)


def test_another_torch_trains_again(run, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "99.0")
    assert not run_for(run.workspace, run.dataset(), tiny_settings(train__steps=2)).is_trained


def test_a_budget_that_steps_override_is_no_part_of_the_key(run):
    assert run_for(run.workspace, run.dataset(), tiny_settings(train__steps=2, train__minutes=7)) == run


def test_a_new_dataset_is_a_new_run_that_keeps_the_model_only_if_its_rows_are_the_same(tmp_path, run_stages, cli):
    def run_on(class_name, second_sentence):
        method = f'def size(self):\n        """Measure the box. {second_sentence}"""\n        return self.width * 2'
        write_files(source, {"box.py": f"class {class_name}:\n    {method}\n"})
        return run_stages(tmp_path, source, train__steps=2)

    source = write_corpus(tmp_path / "source")
    first = run_on("Box", "The word is swordfish.")
    training = first.training()
    twin = run_on("Box", "")
    assert twin != first
    assert twin.training() == training
    assert twin.record["dataset"]["digest"] in (twin.path / "report.html").read_text()
    cli("prune", "--keep=1", "--workspace", twin.workspace.path)
    assert twin.workspace.runs() == [twin]
    assert list(twin.dataset_path.parent.iterdir()) == [twin.dataset_path]
    assert run_on("Crate", "").training() != training


def test_an_interrupted_training_goes_on_after_comments_changed(run, monkeypatch, caplog):
    settings = tiny_settings(train__steps=4)
    before, after = (with_digests(run.dataset(), digest=name, rows_digest="rows") for name in ("before", "after"))
    save = loop.save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "save_checkpoint", save_and_stop)
        train(run.workspace, before, settings)
    with caplog.at_level("INFO", "she"):
        resumed = train(run.workspace, after, settings)
    assert "Resuming at step" in caplog.text
    assert (resumed.record["dataset"]["digest"], resumed.training()["steps"]) == ("after", 4)


def test_a_run_with_the_champions_model_takes_over_its_title(run, rerun):
    twin = rerun(promotion__max_shrink=0.5)
    assert Series(run.workspace, run.series).champion() == twin != run
    assert "The same model" in (twin.path / "report.md").read_text()


def test_a_warm_start_follows_a_champion_that_was_chosen_by_hand(run, rerun, cli):
    other = rerun(train__steps=1)
    settings = tiny_settings(train__steps=3, train__warm_start=True)
    for champion in (run, other):
        cli("promote", champion.id, "--workspace", run.workspace.path)
        assert run_for(run.workspace, run.dataset(), settings).record["parent"] == champion.id


def test_a_run_can_begin_from_any_other(run, cli):
    command = ["train", run.dataset_path, "--workspace", run.workspace.path, "--steps=1", *TINY_ARGUMENTS]
    child = Run(run.workspace, cli(*command, "--from=latest").strip())
    assert child.record["parent"] == run.id
    assert cli(*command, "--from=latest").strip() == child.id
    assert Run(run.workspace, cli(*command, "--from", child.id).strip()).record["parent"] == child.id
    assert "has no run nothing" in cli(*command, "--from=nothing", status=1)
    assert "or drop --from" in cli(*command, "--from", run.id, "--set=model.width=16", status=1)


@pytest.fixture(params=["evaluate", "run"])
def again(request, run, rerun, cli):
    """Either of the two commands that evaluate."""
    if request.param == "run":
        return rerun
    return lambda: cli("evaluate", run.id, "--workspace", run.workspace.path)


def constant_metric(score):
    def statistics(predictions, _):
        return by_sentence(np.full(len(predictions), score))

    return dataclasses.replace(scoring.METRICS["rouge_l"], label="Constant", statistics=statistics)


def test_a_fixed_metric_gives_new_scores_and_a_new_report(run, again, edit_source, monkeypatch):
    stored = run.metrics()
    again()
    assert run.metrics() == stored
    monkeypatch.setitem(scoring.METRICS, "meteor", constant_metric(0.4321))
    edit_source("she_model/metrics/meteor.py")
    again()
    assert run.metrics()["systems"]["she"]["meteor"] == pytest.approx(43.21)
    assert "43.21" in (run.path / "report.md").read_text()
    assert len(run.workspace.runs()) == 1


def test_installing_java_adds_its_metric_and_losing_it_takes_nothing_away(run, cli, monkeypatch):
    command = ["evaluate", "--workspace", run.workspace.path, "--json"]
    with monkeypatch.context() as patch:
        patch.setattr(meteor_jar, "why_unavailable", lambda: None)
        patch.setattr(meteor_jar, "start_early", lambda: None)
        patch.setitem(scoring.METRICS, "meteor_1_5", constant_metric(0.5))
        assert cli(*command)["systems"]["she"]["meteor_1_5"] == 50
    assert cli(*command)["systems"]["she"]["meteor_1_5"] == 50


def test_an_edited_template_writes_only_the_report_again(run, rerun, edit_source):
    stored, page = run.metrics(), (run.path / "report.html").read_text()
    edit_source("flows/reports/templates/report.jinja", "More.")
    assert rerun() == run
    assert run.metrics() == stored
    assert (run.path / "report.html").read_text() != page


def test_scores_outlive_their_dataset(run, cli, edit_source, caplog):
    stored = run.metrics()
    shutil.rmtree(run.dataset_path)
    edit_source("she_model/metrics/rouge.py")
    assert cli("evaluate", "--workspace", run.workspace.path, "--json") == stored
    assert "These are the stored scores" in caplog.text
    assert "cannot be repeated exactly" in (run.path / "report.html").read_text()


def test_train_refuses_settings_of_the_data(tmp_path, cli):
    excluded = write_corpus(tmp_path / "bench", files=1, start=50)
    dataset = build(tmp_path, write_corpus(tmp_path / "source"), language="python", exclude_corpus=[str(excluded)])
    command = ["train", dataset.path, "--workspace", tmp_path / "workspace", "--steps=1", *TINY_ARGUMENTS]
    assert "data.language was fixed" in cli(*command, "--set=data.language=python", status=1)
    config = tmp_path / "config.toml"
    config.write_text('data.language = "java"')
    assert "data.language was fixed" in cli(*command, "--config", config, status=1)
    config.write_text(f'data.language = "python"\ndata.exclude_corpus = {json.dumps([str(excluded)])}')
    run = Run(Workspace(tmp_path / "workspace"), cli(*command, "--config", config).strip())
    assert cli(*command, "--config", run.path / "config.toml").strip() == run.id
