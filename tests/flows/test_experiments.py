import csv
import json
from xml.etree import ElementTree

import pytest

from flows.experiments.catalogue import EXPERIMENTS
from flows.experiments.running import run_experiment
from flows.jobs.request import Request
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from flows.reports.tables import Table, to_latex
from schemas.errors import SheError
from she_model.metrics import meteor_jar
from tests.support import TINY, TINY_ARGUMENTS, build, she_in_process, write_corpus

SIZES = {"baselines": 9, "convergence": 2, "heads": 3, "head-size": 4, "order": 6, "ablations": 7, "examples": 120}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiments")
    build(folder, write_corpus(folder / "src"))
    return folder


@pytest.fixture
def conduct(home, monkeypatch):
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")

    def run(name, seeds=(1,), **settings):
        changes = TINY | {"train.steps": 6} | {key.replace("__", "."): value for key, value in settings.items()}
        return run_experiment(name, Request([str(home / "dataset")], str(home / "workspace"), settings=changes), seeds)

    return run


def results(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_gives_its_table_in_three_formats_and_a_figure(conduct, home, name):
    folder = conduct(name)
    rows = list(csv.DictReader((folder / "table.csv").open()))
    assert len(rows) == SIZES.get(name, 2)
    assert (folder / "table.md").read_text().count("\n| ") == len(rows) + 2
    assert (folder / "table.tex").read_text().count(r" \\") == len(rows) + 1
    assert ElementTree.parse(folder / "figure.svg").findall(".//{*}circle")
    runs = [Run(Workspace(home / "workspace"), ids[0]) for ids in results(folder)["runs"].values()]
    assert len({run.settings.model for run in runs}) == len(runs)
    assert len({run.training()["examples_seen"] for run in runs}) == 1
    assert not any(run.settings.model.has_context for run in runs)
    assert Series(runs[0].workspace, runs[0].series).champion() is None


def test_a_budget_becomes_equal_steps_and_finished_runs_are_reused(conduct, home):
    budget = {"train__steps": 0, "train__minutes": 0.03}
    first, workspace = results(conduct("length", (1, 2), **budget)), Workspace(home / "workspace")
    runs = [Run(workspace, run_id) for ids in first["runs"].values() for run_id in ids]
    assert [run.settings.train.seed for run in runs] == [1, 2, 1, 2]
    assert len({run.training()["steps"] for run in runs}) == 1
    before = len(workspace.runs())
    assert results(conduct("convergence", (1, 2), **budget))["runs"] == first["runs"]
    assert len(workspace.runs()) == before


def test_scores_are_the_mean_over_seeds_and_are_tested_against_the_first_row(conduct, home):
    outcome = results(conduct("heads", (1, 2)))
    for row in outcome["rows"]:
        own = [
            Run(Workspace(home / "workspace"), each).metrics()["systems"]["she"]
            for each in outcome["runs"][row["model"]]
        ]
        assert row["rouge_l"] == pytest.approx((own[0]["rouge_l"] + own[1]["rouge_l"]) / 2)
        assert row["lowest_seed"] == pytest.approx(min(each["rouge_l"] for each in own))
        assert row["rouge_l_low"] <= row["rouge_l"] <= row["rouge_l_high"]
    assert [row["bleu_p"] is None for row in outcome["rows"]] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tables", {}, "Unknown experiment"),
        ("heads", {"seeds": (1, 1)}, "seeds that differ"),
        ("heads", {"train__seed": 3}, "--seeds"),
    ],
)
def test_a_mistake_is_refused_before_any_work(conduct, name, options, message):
    with pytest.raises(SheError, match=message):
        conduct(name, **options)


def test_the_command_runs_the_flow_on_a_corpus(tmp_path):
    write_corpus(tmp_path / "src")
    arguments = ["experiment", "convergence", "src", "--steps", "4", *TINY_ARGUMENTS, "--json"]
    outcome = json.loads(she_in_process(*arguments, cwd=tmp_path, env={"PATH": ""}).stdout)
    assert [row["model"] for row in outcome["rows"]] == ["SHE", "SiT"]
    assert outcome["path"].startswith(str(tmp_path / "she-workspace/experiments/convergence-"))


def test_text_stays_text_in_latex():
    latex = to_latex("T", Table(["a"], [["[x] \\input{y} 5% & $z_1^2$"]], [], ""))
    assert r"{[}x] \textbackslash{}input\{y\} 5\% \& \$z\_1\textasciicircum{}2\$ \\" in latex
