"""What a report claims is true: its verdict, its counts, and its command."""

import html
import json
import re
import shlex
import shutil
import sysconfig

import pytest

from flows.jobs.report import report
from flows.jobs.request import Request
from flows.jobs.scoring.cuts import cut_rows
from flows.jobs.stages import run_job
from flows.jobs.storage.series import Series, find_run
from flows.jobs.workspace import Run, Workspace
from schemas.settings import ModelSettings
from she_model.data.views import limit_of
from tests.support import TINY, TINY_ARGUMENTS, build, rows_of, write_corpus, write_files


@pytest.fixture(scope="module")
def original(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("report")
    source = write_corpus(folder / "my source")
    excluded = [str(write_corpus(folder / "bench", files=1, start=50))]
    settings = {"model__max_nodes": 10, "data__exclude_corpus": excluded, "train__warm_start": True}
    return run_stages(folder, source, train__steps=2, **settings)


@pytest.fixture
def run(original, tmp_path, monkeypatch):
    """That run, in a copy of its workspace in the current folder."""
    monkeypatch.chdir(tmp_path)
    return Run(Workspace(shutil.copytree(original.workspace.path, tmp_path / "our runs")), original.id)


def printed_command(run):
    command = html.unescape(re.search(r"<pre[^>]*>(she .*?)</pre>", report(run).read_text())[1])
    assert f"\n    {command}\n" in (run.path / "report.md").read_text()
    return command


def repeats(run, cli):
    """Runs the report's command, once its own result cannot be found."""
    command = shlex.split(printed_command(run))
    (run.path / "run.json").write_text(json.dumps(run.record | {"key": "", "train_key": ""}))
    again = Run(run.workspace, cli(*command[1:], "--json")["run_id"])
    assert again.training()["seconds"] != run.training()["seconds"]
    assert again.record["parent"] == run.record["parent"]
    assert (again.model_path / "model.safetensors").read_bytes() == (run.model_path / "model.safetensors").read_bytes()
    assert again.metrics()["systems"] == run.metrics()["systems"]


def test_the_command_repeats_a_run_on_a_local_folder(run, cli):
    repeats(run, cli)


def test_the_command_repeats_a_warm_start_after_the_champion_changed(run, cli):
    options = ["--workspace", run.workspace.path, "--steps=1", "--warm-start", "--evaluate", "--json"]
    child = Run(run.workspace, cli("train", run.dataset_path, *options, *TINY_ARGUMENTS)["run_id"])
    cli("promote", child.id, "--workspace", run.workspace.path)
    assert child.record["parent"] == run.id
    repeats(child, cli)


def test_the_command_repeats_a_run_on_the_default_corpus(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    library = str(write_corpus(tmp_path / "lib" / "python3.11"))
    with monkeypatch.context() as patch:
        patch.setattr(sysconfig, "get_path", lambda _: library)
        request = Request(settings=TINY | {"train.minutes": 0.001, "train.fitted": ["model.max_nodes"]}).checked()
    repeats(run_job(request), cli)


def test_no_record_of_a_run_names_a_folder_of_this_machine(original):
    folder = str(original.workspace.path.parent).encode()
    assert [file.name for file in original.path.rglob("*.*") if folder in file.read_bytes()] == []


def test_the_command_abbreviates_the_home_folder(run, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("alice")
    monkeypatch.setenv("HOME", str(home))
    dataset = shutil.move(run.dataset_path, home / "my data")
    (run.path / "run.json").write_text(json.dumps(run.record | {"dataset_path": str(dataset)}))
    assert printed_command(Run(run.workspace, run.id)).startswith("she train ~/'my data' --workspace 'our runs' ")


def test_a_report_changes_nothing_but_reports(run):
    run.checkpoint_path.touch()
    run.promotion_path.unlink()
    report(run)
    assert run.checkpoint_path.exists()
    assert not run.promotion_path.exists()


def test_the_graph_is_the_shards_and_a_new_edge_type_is_drawn(run):
    manifest = run.dataset().manifest
    manifest["edge_types"] = ["default", "DataFlow", "SameToken"]
    (run.dataset_path / "manifest.json").write_text(json.dumps(manifest))
    row = min(rows_of(run.dataset(), "test"), key=lambda row: abs(row["node_count"] - 24))
    drawing = report(run).read_text().partition('id="graph"')[2].partition("</svg>")[0]
    assert drawing.count("<rect") == row["node_count"]
    assert drawing.count("#7a4fb5") == row["edge_type"].count(1) > 0


def test_a_report_does_without_the_graph_of_a_damaged_shard(run, caplog):
    for shard in run.dataset().shards("test"):
        shard.write_bytes(b"")
    assert 'id="graph"' not in report(run).read_text()
    assert "The report shows no graph" in caplog.text


def test_the_cut_is_the_models_own(run):
    page = (run.path / "report.html").read_text()
    assert "Cut at 10 nodes" in page
    for split in ("train", "valid", "test"):
        rows = rows_of(run.dataset(), split)
        cut = sum(row["node_count"] > 10 for row in rows)
        assert 0 < cut < len(rows)
        assert f"<td>{split}</td><td>{len(rows)}</td><td>1</td><td>{cut}</td>" in page


@pytest.mark.parametrize(("name", "length"), [("transformer", 11), ("api-code", 11), ("deepcom", 40)])
def test_a_baseline_that_reads_a_sequence_is_cut_in_tokens(tmp_path, name, length):
    row = {"code": "def get_name(self):\n    return self.name", "docstring": "Gives the name.", "split": "test"}
    dataset = build(tmp_path, write_files(tmp_path, {"t.jsonl": json.dumps(row)}) / "t.jsonl", language="python")
    cuts = [cut_rows(dataset, limit_of(ModelSettings(name, max_nodes=limit))) for limit in (length - 1, length)]
    assert [(cut["unit"], cut["rows"]["test"]) for cut in cuts] == [("tokens", 1), ("tokens", 0)]


def test_the_report_says_what_was_resampled(run):
    files = len({row["path"] for row in rows_of(run.dataset(), "test")})
    assert run.metrics()["resampled"] == {"unit": "file", "clusters": files, "lone_rows": 0}
    for name in ("report.html", "report.md"):
        assert f"Intervals resample {files} files." in (run.path / name).read_text()


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "Yes, to ±"),
        ({"rows_unseen": 500}, "Use the unseen rows"),
        ({"rows_unseen": 0}, "No: the model has seen every row"),
        ({"copies_checked": ["exact", "renamed"]}, "Not checked for edited copies"),
        ({"resampled": {"unit": "repository", "clusters": 3, "lone_rows": 0}}, "Only roughly: 3 repositories"),
    ],
)
def test_the_verdict_on_trust(run, changes, verdict):
    sound = {
        "rows": 1000,
        "rows_unseen": 1000,
        "copies_checked": ["exact", "renamed", "edited"],
        "resampled": {"unit": "file", "clusters": 100, "lone_rows": 0},
    }
    (run.path / "metrics.json").write_text(json.dumps(run.metrics() | sound | changes))
    assert f"<strong>{verdict}" in report(run).read_text()


@pytest.mark.parametrize(("p_value", "verdict"), [(0.4, "A tie: not promoted"), (0.01, "No: not promoted")])
def test_a_tie_with_the_champion_reads_as_a_tie(run, p_value, verdict):
    series = Series(run.workspace, run.series)
    record = series.record()
    gap = {"difference": -1.0, "interval": [-3.0, 1.0], "p_value": p_value}
    record["decisions"][run.id] |= {"outcome": "not promoted", "rouge_l": gap}
    series.save(record)
    assert f"<strong>{verdict}" in report(run).read_text()


def test_the_confidence_is_not_shown_as_a_forecast_of_overlap(run):
    kept = {"rows": 1, "min_confidence": 0.5, "mean_confidence": 0.77, "right": 0.33, "rouge_l": 21.0}
    (run.path / "metrics.json").write_text(json.dumps(run.metrics() | {"by_confidence": [kept]}))
    for text in (report(run).read_text(), (run.path / "report.md").read_text()):
        section = text.rpartition("Keeping the most confident summaries")[2].partition("Corpus")[0]
        assert "the chance that a reader would call a summary good" in section
        assert "33%" in section
        assert "77%" not in section


def test_the_scores_record_which_copies_were_looked_for(run):
    assert run.metrics()["copies_checked"] == ["exact", "renamed", "edited"]
    assert "None has an exact, renamed or edited copy in training." in (run.path / "report.html").read_text()


def test_scores_of_the_first_release_claim_only_what_it_checked(request, tmp_path):
    workspace = shutil.copytree(request.config.rootpath / "tests/fixtures/format-1", tmp_path / "workspace")
    run = find_run(Workspace(workspace), "champion")
    page = report(run).read_text()
    assert "Edited copies were not looked for." in page
    assert "Intervals resample single rows" in page
    assert f"Cut at {run.settings.model.max_nodes} nodes" in page
