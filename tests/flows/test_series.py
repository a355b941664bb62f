"""Runs of one series over time: reuse, promotion, warm starts, history and pruning."""

import csv
import io
import json
import shutil

import fsspec
import pyarrow.parquet as pq
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from flows.jobs.history import history
from flows.jobs.keys import run_keys
from flows.jobs.storage.series import Series
from she_model.model import load_model
from tests.support import TINY_ARGUMENTS, build, noun, rows_of, write_corpus, write_files


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory, run_stages):
    """A poor first model, a good one, and a deliberately worse one."""
    folder = tmp_path_factory.mktemp("series")
    source = write_corpus(folder / "source", files=150)
    return [run_stages(folder, source, train__steps=steps) for steps in (1, 120, 2)]


@pytest.fixture
def command(cli, three_runs, tmp_path, monkeypatch):
    """Runs `she` on a copy of that workspace, which also shows that a workspace can be moved."""
    shutil.copytree(three_runs[0].workspace.path, tmp_path / "she-workspace")
    monkeypatch.chdir(tmp_path)
    return cli


def decision_on(run):
    return json.loads((run.path / "promotion.json").read_text())


def test_only_a_better_model_is_promoted(three_runs):
    first, good, worse = three_runs
    assert [(decision_on(run)["outcome"], decision_on(run)["compared_with"]) for run in three_runs] == [
        ("promoted", None),
        ("promoted", first.id),
        ("not promoted", good.id),
    ]
    assert decision_on(worse)["rows"] == worse.record["dataset"]["splits"]["valid"]["holdout"]
    assert Series(good.workspace, "source").champion() == good
    for report in ("report.html", "report.md"):
        assert "Worse than the champion" in (text := (worse.path / report).read_text())
        assert good.id in text


def test_a_run_folder_has_what_the_manual_says(three_runs):
    run = three_runs[1]
    assert {file.name for file in run.path.iterdir()} == {
        *("run.json", "config.toml", "plan.json", "model", "tensorboard", "promotion.json", "changes.json"),
        *("predictions.parquet", "predictions.csv", "metrics.json", "report.html", "report.md"),
    }
    metrics = run.metrics()
    assert list(metrics["systems"]) == ["she", "name", "nearest", "base"]
    assert metrics["systems"]["she"]["rouge_l"] > 95 > metrics["systems"]["nearest"]["rouge_l"] > 50
    assert metrics["training"] == {"steps": 120, "examples_seen": 120 * 16 - 3 * 8}
    assert all(seconds > 0 for seconds in metrics["timing"].values())
    events = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("valid/bleu")] == [60, 120]


def test_each_stage_is_keyed_on_content(tmp_path, run_stages, monkeypatch):
    source = write_corpus(tmp_path / "source")
    first = run_stages(tmp_path, source, train__steps=2)
    written = {file: file.stat().st_mtime_ns for file in first.path.rglob("*")}
    write_corpus(source)
    assert run_stages(tmp_path, source, train__steps=2) == first
    assert written == {file: file.stat().st_mtime_ns for file in first.path.rglob("*")}

    searched = run_stages(tmp_path, source, train__steps=2, search__beam=1)
    assert (searched != first, searched.training()) == (True, first.training())
    (first.path / "metrics.json").unlink()  # As if evaluation had failed.
    assert run_stages(tmp_path, source, train__steps=2).is_evaluated
    assert written[first.model_path] == first.model_path.stat().st_mtime_ns

    monkeypatch.setattr(run_keys, "training_code", lambda: "a new release")
    assert run_stages(tmp_path, source, train__steps=2).training() != first.training()
    assert len(first.workspace.runs()) == 3


def test_a_warm_start_begins_from_the_champion(tmp_path, run_stages):
    source = write_corpus(tmp_path / "source", files=60)
    parent = run_stages(tmp_path, source, train__steps=120, train__warm_start=True)
    assert run_stages(tmp_path, source, train__steps=120, train__warm_start=True) == parent
    gone = rows_of(parent.dataset(), "train")[0]
    (source / gone["path"]).unlink()
    fresh = {f"new{n}.py": f'def fresh{n}():\n    """Entirely novel {noun(n)}."""\n    return {n}' for n in range(9)}
    write_files(source, fresh)

    settings = {"train__steps": 1, "train__learning_rate": 1e-5, "train__warm_start": True}
    child = run_stages(tmp_path, source, **settings)
    assert child.record["parent"] == parent.id
    assert child.metrics()["systems"]["she"]["rouge_l"] > 80
    assert ["novel" in load_model(run.model_path).vocabulary.words for run in (parent, child)] == [False, True]
    assert gone["near_key"] in pq.read_table(child.model_path / "seen.parquet")["near_key"].to_pylist()
    assert run_stages(tmp_path, source, **settings) == child


def test_promotion_is_held_when_the_corpus_shrinks(tmp_path, run_stages):
    source = write_corpus(tmp_path / "source", files=150)
    first = run_stages(tmp_path, source, train__steps=1)
    for path in sorted({row["path"] for row in rows_of(first.dataset(), "train")})[:60]:
        (source / path).unlink()
    decision = decision_on(run_stages(tmp_path, source, train__steps=60))
    assert decision["outcome"] == "held"
    assert "from the champion's 600 training rows to 300" in decision["reason"]


def test_promotion_is_held_when_the_champion_has_other_edge_types(command, three_runs, tmp_path):
    champion = three_runs[1]
    runs = tmp_path / "she-workspace" / "runs"
    config = runs / champion.id / "model" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"edge_types": ["default"]}))
    command("train", champion.dataset_path, *TINY_ARGUMENTS, "--steps=3")
    command("evaluate")
    (new_id,) = {folder.name for folder in runs.iterdir()} - {run.id for run in three_runs}
    decision = json.loads((runs / new_id / "promotion.json").read_text())
    assert (decision["outcome"], decision["compared_with"]) == ("held", champion.id)
    assert "other node or edge types" in decision["reason"]


def test_a_finished_run_is_published(tmp_path, run_stages):
    run = run_stages(tmp_path, write_corpus(tmp_path / "source"), "memory://reports/team", train__steps=1)
    copies = fsspec.filesystem("memory").cat("/reports/team", recursive=True, on_error="omit")
    files = [file for file in run.path.rglob("*") if file.is_file()]
    assert copies == {f"/reports/team/{file.relative_to(run.path.parent)}": file.read_bytes() for file in files}


def test_history_as_a_table_json_csv_and_arrow(command, three_runs):
    ids = [run.id for run in three_runs]
    listed = command("runs", "--json")
    assert [(row["run_id"], row["champion"]) for row in listed] == list(zip(ids, [False, True, False], strict=True))
    assert listed[1]["rouge_l"] == three_runs[1].metrics()["systems"]["she"]["rouge_l"]
    assert [row["run_id"] for row in csv.DictReader(io.StringIO(command("runs", "--csv")))] == ids
    assert [line.split()[0] for line in command("runs").splitlines()[1:]] == ids
    assert history(three_runs[0].workspace)["steps"].to_pylist() == [1, 120, 2]


def test_compare(command, three_runs):
    first, good, _ = three_runs
    comparison = command("compare", first.id, "champion", "--json")
    gap, scores = (
        comparison["differences"][good.id]["rouge_l"],
        [run.metrics()["systems"]["she"]["rouge_l"] for run in three_runs],
    )
    assert comparison["rows"] == 75
    assert gap["interval"][0] < gap["difference"] == pytest.approx(scores[1] - scores[0])
    assert gap["p_value"] < 0.01
    assert "75 shared rows" in command("compare", first.id, "latest")


def test_other_data_or_settings_never_overwrite_a_runs_results(command, three_runs, tmp_path):
    own = tmp_path / "she-workspace" / "runs" / three_runs[1].id / "metrics.json"
    before, other = own.read_bytes(), build(tmp_path, write_corpus(tmp_path / "other", files=100, start=100))
    metrics = command("evaluate", "champion", "--on", other.path, "--json")
    trained = set(pq.read_table(three_runs[1].model_path / "seen.parquet")["near_key"].to_pylist())
    assert 0 < metrics["rows_unseen"] == sum(row["near_key"] not in trained for row in rows_of(other, "test")) < 50
    short = command("evaluate", "champion", "--set=search.max_words=2", "--json")
    assert short["systems"]["she"]["rouge_l"] < 60
    assert "model.width was fixed" in command("evaluate", "--set=model.width=8", status=1)
    assert own.read_bytes() == before
    assert len(list(own.parent.glob("evaluations/*/report.html"))) == 2


def test_promoting_rolling_back_and_pruning(command, three_runs, tmp_path):
    first, good, worse = (run.id for run in three_runs)
    assert command("promote", worse, "--json")["champion"] == worse
    assert command("rollback", "--json")["champion"] == good
    datasets = tmp_path / "she-workspace" / "series" / "source" / "datasets"
    (datasets / "unused").mkdir()
    assert [path.rpartition("/")[2] for path in command("prune", "--keep=1", "--json")] == [first, "unused"]
    assert [row["run_id"] for row in command("runs", "--json")] == [good, worse]
    assert len(list(datasets.iterdir())) == 1
    assert "no earlier champion" in command("rollback", status=1)
    assert command("report", "champion").strip().endswith(f"{good}/report.html")
