"""What a report says of the previous run."""

import json
import shutil

import pytest

from flows.jobs.report import has_fresh_report, report
from flows.jobs.stages import report_stage
from flows.jobs.storage.prune import prune
from flows.jobs.workspace import Run, Workspace
from tests.support import rows_of


@pytest.fixture
def runs(two_nights, tmp_path):
    workspace = Workspace(shutil.copytree(two_nights[0].workspace.path, tmp_path / "workspace"))
    return [Run(workspace, run.id) for run in two_nights]


def compared_again(run):
    run.results().changes_path.unlink()
    report(run)
    return run.results().changes()


def test_a_first_run_has_no_previous_one(two_nights):
    assert two_nights[0].results().changes() is None
    assert "Since the previous run" not in two_nights[0].results().page_path.read_text()


def test_a_lost_source_and_language_are_warnings_in_every_format(two_nights, cli):
    first, second = two_nights
    changes = cli("report", second.id, "--workspace", second.workspace.path, "--json")["changes"]
    before, after = (run.dataset().rows("train") for run in two_nights)
    assert changes["warnings"] == [
        "The source <i>tools is gone.",
        "The language go is gone. It had 90 rows.",
        f"The training rows fell by {1 - after / before:.0%}, from {before} to {after}.",
    ]
    assert [(each["source"], each["change"]) for each in changes["sources"]] == [
        ("<i>tools", "lost"),
        ("app", "moved"),
        ("extra", "added"),
    ]
    assert changes["languages"] == {
        "go": {"before": 90, "after": 0, "gained": 0, "lost": 90},
        "python": {"before": 150, "after": 155, "gained": 10, "lost": 5},
    }
    assert changes["repositories"]["app"] == {"before": 150, "after": 145, "gained": 0, "lost": 5}
    assert changes["settings"] == {"train.steps": [2, 3]}
    markdown = second.results().markdown_path.read_text()
    assert markdown.split("\n\n")[1:3] == [
        "## Since the previous run",
        "**Warning:** The source &#60;i&#62;tools is gone.",
    ]
    assert "The source &lt;i&gt;tools is gone." in second.results().page_path.read_text()

    compared = cli("compare", first.id, second.id, "--workspace", second.workspace.path, "--json")
    shared = set.intersection(*({row["id"] for row in rows_of(run.dataset(), "test")} for run in two_nights))
    assert changes["scores"]["rows"] == len(shared)
    assert changes["scores"]["differences"]["rouge_l"] == compared["differences"][second.id]["rouge_l"]


@pytest.mark.parametrize(
    ("earlier", "later", "opening"),
    [
        (lambda n, right: right, lambda n, right: right, "A tie: both runs score 100.0 ROUGE-L on "),
        (lambda n, right: right, lambda n, right: right if n else "no", "A tie: ROUGE-L -"),
        (lambda n, right: "no", lambda n, right: right, "Better: ROUGE-L +100.0"),
        (lambda n, right: right, lambda n, right: "no", "Worse: ROUGE-L -100.0"),
    ],
)
def test_only_a_significant_difference_is_better_or_worse(runs, earlier, later, opening):
    shared = sorted(set.intersection(*(set(run.predictions()["id"].to_pylist()) for run in runs)))
    for run, summary in zip(runs, (earlier, later), strict=True):
        rows = run.predictions()
        texts = [summary(row["id"] != shared[0], row["reference"]) for row in rows.to_pylist()]
        run.results().save_scores(run.metrics(), rows.drop_columns("she").append_column("she", [texts]))
    assert compared_again(runs[1])["summary"].startswith(opening)


def test_the_changes_outlive_the_previous_run(runs, cli):
    first, second = runs
    stored = second.results().changes()
    cli("promote", second.id, "--workspace", second.workspace.path)
    assert first.path in prune(second.workspace, keep=1)
    assert "The language go is gone." in report(second).read_text()
    assert second.results().changes() == stored


def test_without_the_previous_dataset_the_manifest_still_tells_the_loss(runs):
    shutil.rmtree(runs[0].dataset_path)
    changes = compared_again(runs[1])
    assert "The language go is gone. It had 90 rows." in changes["warnings"]
    assert (changes["repositories"], changes["languages"]["go"]["lost"]) == (None, None)


def test_a_damaged_previous_run_costs_only_the_comparison(runs, caplog):
    runs[0].results().predictions_path.write_bytes(b"")
    assert compared_again(runs[1]) is None
    assert "is not compared with" in caplog.text


def test_a_job_that_comes_back_to_an_older_run_compares_it_with_the_last(runs):
    first, second = runs
    report_stage(first)
    changes = first.results().changes()
    assert (changes["previous"], changes["warnings"]) == (second.id, ["The source extra is gone."])
    assert "The source extra is gone." in first.results().page_path.read_text()
    report_stage(first)
    assert first.results().changes() == changes
    assert has_fresh_report(first)


def test_runs_of_the_first_release_are_compared(request, tmp_path):
    workspace = shutil.copytree(request.config.rootpath / "tests/fixtures/format-1-series", tmp_path / "workspace")
    first, second = Workspace(workspace).runs()
    kept = {"rows": 1, "min_confidence": 0.5, "mean_confidence": 0.5, "right": 1.0, "rouge_l": 50.0}
    (second.path / "metrics.json").write_text(json.dumps(second.metrics() | {"by_confidence": [kept]}))
    page = report(second).read_text()
    assert "Since the previous run" in page
    assert "Its confidence was fitted on validation rows" in page
    changes = json.loads((second.path / "changes.json").read_text())
    assert changes["previous"] == first.id
    assert changes["splits"]["train"]["after"] == second.record["dataset"]["splits"]["train"]["rows"]
