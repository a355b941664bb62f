"""A mistake in a stored record or in a request gets one line."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from flows.jobs.history import history
from flows.jobs.request import Request
from flows.jobs.storage.series import find_run
from flows.jobs.workspace import Run, Workspace
from schemas.errors import SheError


@pytest.fixture
def run(request, tmp_path):
    path = shutil.copytree(request.config.rootpath / "tests/fixtures/format-1", tmp_path / "workspace")
    return find_run(Workspace(path), "champion")


def open_every_record(workspace):
    history(workspace)
    run = find_run(workspace, "latest")
    run.plan()
    run.dataset()


@pytest.mark.parametrize(
    ("name", "edit", "problem"),
    [
        ("run.json", lambda record: record.pop("series"), "series is missing"),
        ("run.json", lambda record: record["dataset"]["splits"]["test"].pop("rows"), "dataset.splits.test.rows is"),
        ("metrics.json", lambda record: record.update(rows="12"), "rows should be a valid integer"),
        ("training.json", lambda record: record.update(curve=None), "curve should be a valid list"),
        ("plan.json", lambda record: record.pop("steps"), "steps is missing"),
        ("manifest.json", lambda record: record.pop("digest"), "digest is missing"),
        ("champion.json", lambda record: record.update(champions=[1]), "champions.0 should be a valid string"),
    ],
)
def test_a_missing_or_mistyped_key_is_named_with_its_file(run, name, edit, problem):
    (path,) = run.workspace.path.rglob(name)
    record = json.loads(path.read_text())
    edit(record)
    path.write_text(json.dumps(record))
    with pytest.raises(SheError) as raised:
        open_every_record(run.workspace)
    (line,) = str(raised.value).splitlines()
    assert line.startswith(f"{path} is damaged: {problem}")


def test_unknown_keys_are_kept(run):
    run.record_path.write_text(json.dumps(run.record | {"owner": "Ada"}))
    Run(run.workspace, run.id).save_dataset_path("elsewhere")
    assert Run(run.workspace, run.id).record == run.record | {"owner": "Ada", "dataset_path": "elsewhere"}


def test_the_shapes_of_records_need_no_pydantic():
    program = "import sys, schemas.dataset, schemas.runs; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "fields", "problem"),
    [
        (["https://reader:s3cret@example.invalid/code.tar"], {}, "sources should be a valid list"),
        ([], {"sources": ["src", 3]}, "sources[1] should be a valid string"),
        ([], {"workers": "many"}, "workers should be a valid integer"),
        ([], {"wokers": 2}, "no field wokers"),
    ],
)
def test_a_mistyped_request_names_its_field(arguments, fields, problem):
    with pytest.raises(SheError) as raised:
        Request(*arguments, **fields)
    (line,) = str(raised.value).splitlines()
    assert problem in line
    assert "s3cret" not in line


def test_a_request_is_checked_once_and_a_changed_copy_again(tmp_path):
    checked = Request([tmp_path], Path(tmp_path, "workspace")).checked()
    assert checked.sources == [str(tmp_path)]
    assert checked.checked() is checked
    with pytest.raises(SheError, match="cannot name a series"):
        replace(checked, name="a/b").checked()
