"""Datasets and models that are not what a job takes them for, or that the machine cannot hold."""

import json
import shutil

import pytest
import torch

from flows.jobs import train as train_job
from flows.jobs.workspace import Workspace
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.graph import EDGE_TYPES, NODE_TYPES
from schemas.presets import preset
from she_model.data.streaming import read_split
from she_model.data.vocabulary import Vocabulary
from she_model.families import word_model
from she_model.families.word_model import WordModel
from she_model.model import load_model
from she_model.training import fit
from tests.support import WORD_MODELS, tiny_settings

VOCABULARY = Vocabulary.of(["a"], ["x"])


def edit_record(path, **changes):
    """A value of None removes its key."""
    record = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in record.items() if value is not None}))


@pytest.fixture
def own(dataset, tmp_path):
    return Dataset.open(shutil.copytree(dataset.path, tmp_path / "data"))


def swap(dataset, **changes):
    """As `preprocess --out` does, with shards of the same names and sizes."""
    new = shutil.copytree(dataset.path, dataset.path.with_name("new"))
    edit_record(new / "manifest.json", **changes)
    shutil.rmtree(dataset.path)
    new.rename(dataset.path)


@pytest.mark.parametrize(
    ("module", "before"),
    [(word_model, "_vocabulary"), (fit, "make_plan"), (fit, "measure_profile"), (train_job, "write_seen")],
)
def test_training_stops_if_its_dataset_is_replaced(own, tmp_path, monkeypatch, module, before):
    original = getattr(module, before)

    def swapping(*arguments, **options):
        swap(own, digest="another")
        return original(*arguments, **options)

    monkeypatch.setattr(module, before, swapping)
    with pytest.raises(SheError, match="replaced while this job read it"):
        train_job.train(Workspace(tmp_path / "workspace"), own, tiny_settings(train__steps=1))
    assert not list(tmp_path.glob("workspace/runs/*/model"))


def test_the_reader_goes_on_with_the_same_dataset_made_again_but_not_without_it(own):
    swap(own)
    assert sum(map(len, read_split(own, "test", ["id"]))) == own.rows("test")
    shutil.rmtree(own.path)
    with pytest.raises(SheError, match="removed or replaced"):
        list(read_split(own, "test", ["id"]))


@pytest.fixture
def model_folder(tmp_path):
    WordModel.new(tiny_settings().model, VOCABULARY, seed=1).save(tmp_path)
    return tmp_path


@pytest.mark.parametrize("tables", [{"node_types": NODE_TYPES[::-1]}, {"edge_types": [*EDGE_TYPES, "DataFlow"]}])
def test_other_type_tables_are_refused(own, model_folder, tables):
    edit_record(own.path / "manifest.json", **tables)
    with pytest.raises(SheError, match="_types .* Preprocess its sources again"):
        list(read_split(Dataset.open(own.path), "train", ["node_types"]))
    edit_record(model_folder / "config.json", **tables)
    with pytest.raises(SheError, match="_types .* Train the model again"):
        load_model(model_folder)


def test_a_model_without_type_tables_has_those_of_the_first_release(model_folder):
    assert json.loads((model_folder / "config.json").read_text())["node_types"] == NODE_TYPES
    edit_record(model_folder / "config.json", node_types=None, edge_types=None)
    assert load_model(model_folder).vocabulary == VOCABULARY
    EDGE_TYPES.reverse()
    try:
        with pytest.raises(SheError, match="edge_types"):
            load_model(model_folder)
    finally:
        EDGE_TYPES.reverse()


@pytest.mark.parametrize(
    ("fail", "message"),
    [(lambda: torch.empty(2**58), "not enough memory"), (lambda: torch.ones(2) @ torch.ones(3), "tensor size")],
)
def test_a_failure_to_load_names_its_cause(model_folder, monkeypatch, fail, message):
    monkeypatch.setattr(word_model, "_new_network", lambda *_: fail())
    with pytest.raises(SheError, match=message) as raised:
        load_model(model_folder)
    assert "Train the model again" not in str(raised.value)


def test_a_model_that_is_too_large_gets_one_line(dataset, tmp_path):
    with pytest.raises(SheError, match="model.width must be .* below"):
        tiny_settings(model__width=1_000_000)
    with pytest.raises(SheError, match="GB of memory.* Lower model.width"):
        train_job.train(Workspace(tmp_path), dataset, tiny_settings(model__width=99_000, model__feed_forward=999_000))


@pytest.mark.parametrize("name", WORD_MODELS)
def test_loading_leaves_torchs_random_state_alone(name, tmp_path):
    WordModel.new(preset("quick", name).updated({"model.width": 8}).model, VOCABULARY, seed=1).save(tmp_path)
    before = torch.get_rng_state()
    load_model(tmp_path)
    assert torch.equal(torch.get_rng_state(), before)
