"""A stored model inside another program, and under another search."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from flows.describing.describer import Describer
from flows.jobs.evaluate import evaluate
from flows.jobs.storage.series import find_run
from flows.jobs.workspace import Workspace
from schemas.errors import SheError
from she_model.data.streaming import read_split
from she_model.families import word_search
from she_model.hardware import Hardware
from she_model.inference.calibration import Calibration
from she_model.inference.prediction import Predictor
from she_model.inference.profile import InferenceProfile
from she_model.metrics import meteor_jar
from she_model.model import load_model
from tests.support import python_function

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
    return find_run(Workspace(shutil.copytree(ROOT / "tests/fixtures/format-1-indexed", tmp_path / "w")), "champion")


def confidence(run, settings):
    describer = Describer.load(workspace=run.workspace.path, settings=settings)
    return describer.describe(python_function(0), "python")[0].confidence


def test_a_models_own_weights_hold_only_for_their_search(run):
    checkers = confidence(run, {"search.beam": 1})
    usage = InferenceProfile.load(run.model_path)
    always_one_half = Calibration(usage.calibration.choice, truth=[0.0, 0.0])
    replace(usage, calibration=always_one_half).save(run.model_path)
    assert confidence(run, {"hardware.precision": "float32", "search.beam": run.settings.search.beam}) == 0.5
    assert confidence(run, {"search.beam": 1}) == checkers != 0.5
    assert set(run.predictions(evaluate(run))["confidence"].to_pylist()) == {0.5}


def test_a_length_penalty_that_the_consensus_would_ignore_is_refused(run):
    with pytest.raises(SheError, match="search.consensus=false"):
        confidence(run, {"search.length_penalty": 2})


def test_describing_leaves_the_host_program_as_it_was(run):
    # Other tests have tuned this process.
    tuning = ("THP_MEM_ALLOC_ENABLE", "ONEDNN_PRIMITIVE_CACHE_CAPACITY")
    environment = {name: value for name, value in os.environ.items() if name not in tuning}
    command = [sys.executable, "-m", "tests.flows.host_program", run.model_path]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr


def test_a_search_changes_nothing_in_the_network(run, monkeypatch):
    model = load_model(run.model_path)
    beam_search = word_search.beam_search
    states = []

    def state():
        return [(module.training, sorted(vars(module))) for module in model.network.modules()]

    def watched_search(*arguments):
        states.append(state())
        return beam_search(*arguments)

    monkeypatch.setattr(word_search, "beam_search", watched_search)
    before = state()
    predictor = Predictor(model, Hardware(torch.device("cpu"), torch.bfloat16))
    predictor.summarise(next(read_split(run.dataset(), "test", predictor.inputs.columns)), run.settings.search)
    assert states == [before]
