"""What earlier releases stored must open. Each fixture is a workspace as its release wrote it, less its caches."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from flows.describing.describer import Describer
from flows.jobs.evaluate import evaluate
from flows.jobs.export import export
from flows.jobs.history import history
from flows.jobs.report import report
from flows.jobs.storage.series import find_run
from flows.jobs.train import train
from flows.jobs.workspace import Workspace
from schemas.errors import SheError
from she_model.metrics import meteor_jar
from tests.support import python_function, tiny_settings


# The second has an index, a calibration and checksums.
@pytest.fixture(params=["format-1", "format-1-indexed"])
def run(request, tmp_path, monkeypatch):
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
    path = shutil.copytree(request.config.rootpath / "tests/fixtures" / request.param, tmp_path / "workspace")
    (path / ".gitignore").write_text("*\n")
    return find_run(Workspace(path), "champion")


def test_a_stored_run_reports_and_gives_its_stored_summaries_again(run):
    assert run.id in report(run).read_text()
    assert history(run.workspace)["champion"].to_pylist() == [True]
    folder = evaluate(run, settings=run.settings.updated({"hardware.device": "auto"}))
    stored, again = (pq.read_table(each / "predictions.parquet", columns=["id", "she"]) for each in (run.path, folder))
    assert folder != run.path and again == stored


def test_a_stored_model_describes_and_exports(run, tmp_path):
    (description,) = Describer.load(export(run, tmp_path / "exported", with_training_text=True)).describe(
        python_function(0), "python"
    )
    assert description.summary == "Return the zaaaaa of this record."


def test_a_stored_dataset_trains_todays_model(run):
    assert train(run.workspace, run.dataset(), tiny_settings(train__steps=2)).training()["steps"] == 2


@pytest.mark.parametrize(
    ("name", "opens"),
    [
        ("config.json", lambda workspace: Describer.load(workspace=workspace.path)),
        ("manifest.json", lambda workspace: find_run(workspace, "latest").dataset()),
        *((name, history) for name in ("run.json", "metrics.json", "training.json", "champion.json")),
    ],
)
def test_a_newer_format_is_refused(run, name, opens):
    (record,) = run.workspace.path.rglob(name)
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    with pytest.raises(SheError, match=f"{name} has format 99.*Upgrade SHE"):
        opens(run.workspace)
