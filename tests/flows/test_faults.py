"""The whole flow meets a fault at a seeded moment, and runs again. `SHE_FAULTS=100` tries that many of each kind."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from flows.jobs.history import history
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Workspace
from schemas.dataset import Dataset
from she_model.model import load_model
from tests.flows.saboteur import kill_all
from tests.support import SHE, TINY_ARGUMENTS, needs_namespaces, rows_of, with_mount, write_corpus

TRIALS = int(os.environ.get("SHE_FAULTS", 0))
SABOTEUR = [sys.executable, "-P", str(Path(__file__).with_name("saboteur.py"))]
# Without Java, runs are quicker.
ENVIRONMENT = {"PATH": ""}


def job(source):
    return ["run", str(source), "--workspace=disk/workspace", "--steps=36", "--workers=2", *TINY_ARGUMENTS]


def call(command, folder):
    return subprocess.run(
        command, cwd=folder, env=os.environ | ENVIRONMENT, capture_output=True, text=True, timeout=400
    )


def result_in(workspace):
    """All that a run leaves, apart from its id and its times."""
    (run,) = workspace.runs()
    files = [file.relative_to(workspace.path) for file in workspace.path.rglob("*")]
    kept = [str(file).replace(run.id, "RUN") for file in files if file.parts[0] not in ("prefect", "locks")]
    # The journal also holds the attempt that was disturbed.
    last_attempt = json.loads(max(workspace.path.glob("series/*/journal/*.json")).read_text())
    assert last_attempt["outcome"] in ("finished", "unchanged")
    return {
        "files": sorted(file for file in kept if not re.search("tfevents|/stage/|/journal/", file)),
        "scratch files": [file for file in kept if file.endswith(".partial")],
        "rows": rows_of(run.dataset()),
        "model": {file.name: file.read_bytes() for file in run.model_path.iterdir() if file.name != "training.json"},
        "curve": run.training()["curve"],
        "predictions": (run.path / "predictions.csv").read_text(),
        "metrics": {key: value for key, value in run.metrics().items() if key not in ("run_id", "timing")},
        "champion": Series(workspace, run.series).record()["champions"] == [run.id],
        "listed": run.id in (workspace.path / "index.html").read_text(),
    }


def finished_work(workspace):
    """Opens all that can be seen, which must be whole. Returns the finished files, with their times."""
    for folder in workspace.path.glob("series/*/datasets/[!.]*"):
        assert rows_of(Dataset.open(folder))
    for record in workspace.path.glob("[rs]*/[!.]*/[!.]*.json"):
        json.loads(record.read_text())
    for run in workspace.runs():
        if run.is_trained:
            load_model(run.model_path)
        if run.is_evaluated:
            assert len(run.predictions()) == run.metrics()["rows"]
    for page in [*workspace.path.glob("runs/*/report.html"), *workspace.path.glob("index.html")]:
        assert page.read_text().rstrip().endswith("</html>")
    assert len(history(workspace)) == len(list(workspace.path.glob("runs/*/model")))
    finished = ("series/*/stage/*/*.keys", "series/*/datasets/[!.]*/*/*", "runs/*/model/*", "runs/*/metrics.json")
    return {file: file.stat().st_mtime_ns for pattern in finished for file in workspace.path.glob(pattern)}


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calm")
    source, started = write_corpus(folder / "src"), time.monotonic()
    done = call([*SABOTEUR, "none", "0", *job(source)], folder)
    assert done.returncode == 0, done.stderr
    changes, seconds = int(done.stdout.split()[-1]), time.monotonic() - started
    return SimpleNamespace(
        job=job(source), changes=changes, seconds=seconds, result=result_in(Workspace(folder / "disk/workspace"))
    )


def recovers(calm, folder):
    workspace = Workspace(folder / "disk/workspace")
    finished = finished_work(workspace)
    had_checkpoint = any(workspace.path.glob("runs/*/checkpoint*")) and not any(workspace.path.glob("runs/*/model"))
    done = call([SHE, *calm.job], folder)
    assert done.returncode == 0, done.stderr
    assert result_in(workspace) == calm.result
    assert finished.items() <= finished_work(workspace).items()
    assert ("Resuming at step" in done.stderr) == had_checkpoint


@pytest.mark.parametrize("seed", range(TRIALS or 3))
def test_a_killed_flow_ends_as_an_undisturbed_one(calm, tmp_path, seed):
    """Most of the time goes on imports, so two thirds of the moments are drawn from the changes to the workspace."""
    draw = random.Random(seed)
    with_server = draw.random() < 0.75
    if seed % 3:
        fault = "kill" if with_server else "kill-but-server"
        assert call([*SABOTEUR, fault, str(draw.randint(1, calm.changes - 3)), *calm.job], tmp_path).returncode == -9
    else:
        delay = draw.uniform(0, calm.seconds)
        while True:
            flow = psutil.Popen([SHE, *calm.job], cwd=tmp_path, env=os.environ | ENVIRONMENT)
            with suppress(psutil.TimeoutExpired):
                flow.wait(delay)
            kill_all(flow, with_server)
            if flow.wait():
                break
            # It was quicker than the undisturbed run, and had ended.
            shutil.rmtree(tmp_path / "disk")
            delay *= 0.8
    recovers(calm, tmp_path)


def names_its_cause(done, *causes):
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert any(cause in done.stderr.splitlines()[-1] for cause in causes), done.stderr


@pytest.mark.parametrize("seed", range(TRIALS or 1))
def test_a_lost_server_is_named(calm, tmp_path, seed):
    moment = random.Random(seed).randint(12, calm.changes - 3)
    done = call([*SABOTEUR, "lose-server", str(moment), *calm.job], tmp_path)
    names_its_cause(done, "The Prefect server was lost")
    recovers(calm, tmp_path)


@needs_namespaces
@pytest.mark.parametrize("seed", range(TRIALS or 1))
def test_a_full_disk_is_named(calm, tmp_path, seed):
    (tmp_path / "disk").mkdir()
    command = [*SABOTEUR, "fill-disk", str(random.Random(seed).randint(1, calm.changes - 12)), *calm.job]
    done = call(
        with_mount("mount -t tmpfs -o size=100m none disk", command, "rm disk/filler; cp -a disk kept"), tmp_path
    )
    if done.returncode:  # What is deleted on the way may leave room for the rest.
        names_its_cause(done, "Free some space")
    (tmp_path / "kept").replace(tmp_path / "disk")
    recovers(calm, tmp_path)
