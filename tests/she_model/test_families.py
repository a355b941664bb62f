"""A family that is only a class and an entry works in every job."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

from flows.describing.describer import Describer
from flows.jobs.evaluate import evaluate
from flows.jobs.export import export
from flows.jobs.promote import consider_promotion
from flows.jobs.report import report
from flows.jobs.storage.series import find_run
from flows.jobs.train import train
from flows.jobs.workspace import Workspace
from schemas.errors import SheError
from schemas.families import FAMILIES, Family
from schemas.presets import settings_of
from she_model.hardware import Hardware
from she_model.inference.profile import InferenceProfile
from she_model.metrics import meteor_jar
from she_model.training.fit import Resumable, fit
from tests.support import build, python_function, tiny_settings, write_corpus

CPU = Hardware(torch.device("cpu"), torch.float32)


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
    for name, class_name in {"constant": "Constant", "first": "FirstWord"}.items():
        family = Family(
            name=name,
            label=class_name,
            name_pattern=rf"{name}(:.+)?",
            model_class=f"tests.she_model.toy_families:{class_name}",
            reads=("width",),
            shape=("width",),
        )
        monkeypatch.setitem(FAMILIES, name, family)


def toy_settings(name, steps=30):
    training = {"steps": steps, "learning_rate": 0.2, "batch_rows": 32}
    return settings_of("quick", {"model.name": name, "train": training, "hardware.precision": "float32"})


def test_families_of_their_own_are_trained_scored_promoted_exported_and_used(tmp_path):
    dataset = build(tmp_path, write_corpus(tmp_path / "source", files=160))
    workspace = Workspace(tmp_path / "workspace")
    runs = [train(workspace, dataset, toy_settings(name)) for name in ("constant", "first:a/b")]
    assert [run.training()["steps"] for run in runs] == [0, 30]
    for run, sentence in zip(runs, ["Calls os.path.join(A, b).", "Forget IT!"], strict=True):
        evaluate(run)
        assert consider_promotion(run)["outcome"] == "promoted"
        report(run)
        for _ in range(2):  # An export replaces an earlier one.
            folder = export(run, tmp_path / run.id)
        assert Describer.load(folder).describe(python_function(1), "python")[0].summary == sentence
    assert set(runs[0].predictions()["constant"].to_pylist()) == {"calls os . path . join ( a , b ) ."}
    with pytest.raises(SheError, match="has model.name=first:a/b"):
        train(workspace, dataset, toy_settings("constant").updated({"train.warm_start": True}))


def test_a_checkpoint_holds_no_frozen_tensor_and_resumes(dataset, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    plans = []
    calm = fit(dataset, toy_settings("first"), CPU, resumable=Resumable(checkpoint, None, plans.append))
    stored = {key for key in safetensors.torch.load_file(checkpoint) if key.startswith(("model/", "best/"))}
    assert stored == {"model/1.weight", "model/1.bias", "best/1.weight", "best/1.bias"}
    checkpoint.unlink()  # The one before it is two steps older.
    resumed = fit(dataset, toy_settings("first"), CPU, resumable=Resumable(checkpoint, plans[0], plans.append))
    torch.testing.assert_close(resumed.model.weights(), calm.model.weights(), rtol=0, atol=0)
    assert len(plans) == 1


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_reading_a_model_without_its_profile_writes_nothing(tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures" / "format-1-indexed"
    run = find_run(Workspace(shutil.copytree(fixture, tmp_path / "workspace")), "champion")
    (run.model_path / "usage.json").unlink()
    before = contents(run.model_path)
    Describer.load(workspace=run.workspace.path)
    evaluate(run)
    export(run, tmp_path / "export")
    assert contents(run.model_path) == before


def test_training_stores_the_profile_for_another_search_with_the_same_weights(dataset, tmp_path):
    workspace = Workspace(tmp_path)
    first, second = (train(workspace, dataset, tiny_settings(train__steps=2, search__beam=beam)) for beam in (2, 3))
    assert [InferenceProfile.load(run.model_path).search.beam for run in (first, second)] == [2, 3]
    assert first.training() == second.training()
    assert contents(first.model_path)["model.safetensors"] == contents(second.model_path)["model.safetensors"]
