"""The models that come with SHE. All but the first test have a tiny stand-in for the base."""

import logging
import shutil

import numpy as np
import pyarrow as pa
import pytest
import torch

from flows.describing.describer import Describer
from flows.jobs.export import export
from flows.jobs.keys.inheritance import Choices
from flows.jobs.keys.run_keys import run_for
from flows.jobs.promote import promote
from flows.jobs.scoring import shipped_scores
from flows.jobs.scoring.seen import seen_rows
from flows.jobs.storage import shipped
from flows.jobs.storage.prune import prune
from flows.jobs.storage.seen_file import KEYS, SHARED_SEEN, SeenKeys, read_shared_keys, write_shared_keys
from flows.jobs.train import train
from flows.jobs.workspace import Run, Workspace
from schemas.io.files import read_record, write_record
from schemas.presets import FINE_TUNING, preset, settings_of
from schemas.settings_file import read_config
from she_model.families.hub import files as hub_files
from she_model.model import CONFIG, WEIGHTS, load_model
from she_model.tensor_files import read_tensors
from tests.support import build, noun, python_function, tiny_settings, write_corpus, write_files

BRIEFLY = ["--steps=2", "--set=search.max_words=8", "--set=search.beam=1", "--set=train.max_words=10"]


def test_the_real_base_is_small_holds_no_index_and_describes():
    folders = shipped.shipped_models()
    assert sum((folder / WEIGHTS).stat().st_size for folder in folders.values()) <= 25e6
    assert not list(folders["base"].glob("*.parquet"))
    assert read_shared_keys(folders["base"]).is_complete
    assert Describer.load("base").describe(python_function(0), "python")[0].summary


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("origin")
    source = write_files(write_corpus(folder / "source"), {"LICENSE": "SPDX-License-Identifier: MIT\n"})
    settings = tiny_settings(train__steps=40, model__similar=0, model__max_nodes=33)
    return train(Workspace(folder / "workspace"), build(folder, source), settings)


@pytest.fixture(scope="module")
def stand_in(origin, tmp_path_factory):
    folder = export(origin, tmp_path_factory.mktemp("shipped") / "base", float16=True, short_keys=True)
    write_record(folder / CONFIG, read_record(folder / CONFIG) | {"vouched_for": True})
    return folder


@pytest.fixture
def base(stand_in, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(shipped, "SHIPPED", stand_in.parent)
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "she")
    return stand_in


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    return build(folder, write_corpus(folder / "other", files=12, start=100))


@pytest.fixture
def trained(base, cli, dataset):
    return lambda *options: Run(Workspace(), cli("train", dataset.path, *BRIEFLY, *options, "--json")["run_id"])


@pytest.fixture
def planned(base, dataset):
    return lambda name, changes: run_for(Workspace(), dataset, settings_of(name, changes), 0, Choices(name, changes))


def test_a_small_export_loads_in_float32_and_credits_its_sources(stand_in, origin):
    assert {tensor.dtype for tensor in read_tensors(stand_in / WEIGHTS)[0].values()} == {torch.float16}
    torch.testing.assert_close(
        load_model(stand_in).weights(), load_model(origin.model_path).weights(), atol=1e-4, rtol=1e-3
    )
    card = (stand_in / "README.md").read_text()
    assert "| source | MIT |" in card
    assert str(origin.workspace.path.parent) not in card


def test_short_keys_take_five_bytes(tmp_path):
    near_keys = np.random.default_rng(0).integers(2**63, size=10_000)
    keys = SeenKeys(pa.table([near_keys, pa.nulls(10_000, pa.binary())], schema=KEYS), True).as_short_keys()
    write_shared_keys(tmp_path, keys)
    assert (tmp_path / SHARED_SEEN).stat().st_size < 51_000
    assert read_shared_keys(tmp_path) == keys


def test_without_a_run_the_base_describes_and_says_so(base, cli, tmp_path, caplog):
    write_files(tmp_path, {"a.py": python_function(0)})
    assert cli("describe", "a.py") == cli("describe", "a.py", "--run=base")
    assert caplog.text.count("Using the base model") == 1
    assert [file.name for file in tmp_path.iterdir()] == ["a.py"]
    cli("export", "base", "--out=copy")
    assert (tmp_path / "copy" / WEIGHTS).read_bytes() == (base / WEIGHTS).read_bytes()


def test_the_base_is_scored_by_itself(base, cli, origin):
    scores = cli("evaluate", "base", "--on", origin.dataset_path, "--split=train", "--json")
    assert (list(scores["systems"]), scores["rows_unseen"]) == (["base", "name"], 0)
    assert "Name a dataset with --on" in cli("evaluate", "base", status=1)


def test_quick_and_best_fine_tune_the_base(planned, dataset, base):
    for name in ("quick", "best"):
        run = planned(name, {})
        assert run.record["parent_model"]["name"] == "base"
        assert (run.settings.model.width, run.settings.model.max_nodes, run.settings.model.similar) == (32, 33, 0)
        assert FINE_TUNING.items() <= run.settings.flat().items()
        assert run == planned(name, {"train.start_from": "base"}) == planned(name, {"train.start_from": str(base)})
        assert run == run_for(Workspace(), dataset, preset(name))
    assert len(list(Workspace().parents_path.iterdir())) == 1


def test_what_starts_from_random_weights(planned, request, caplog):
    assert planned("paper", {}).parent_id is None
    assert planned("quick", {"model.name": "sit"}).parent_id is None
    assert planned("quick", {"train.start_from": "none"}).parent_id is None
    assert "random weights" not in caplog.text
    assert planned("quick", {"model.width": 64}).parent_id is None
    assert "As model.width is set, training starts from random weights" in caplog.text
    # It has the very shape of the stand-in.
    (stored,) = request.config.rootpath.glob("tests/fixtures/format-1-indexed/runs/*/config.toml")
    assert planned("quick", read_config(stored)).parent_id is None


def test_warm_starts_begin_at_the_base_and_keep_its_rows_seen(trained, origin):
    first = trained("--warm-start")
    assert first.record["parent_model"]["name"] == "base"
    promote(first)
    assert trained("--warm-start") == first
    second = trained("--warm-start", "--set=train.seed=2")
    assert second.parent == first
    assert second.settings.train.learning_rate == FINE_TUNING["train.learning_rate"]
    assert seen_rows([second], origin.dataset(), "train").all()
    assert not seen_rows([second], origin.dataset(), "test").any()
    promote(second)
    prune(Workspace(), keep=1)
    assert not list(Workspace().parents_path.iterdir())


def test_an_index_can_be_added(trained):
    assert load_model(trained("--set=model.similar=1").model_path).inputs.index is not None


def test_training_that_only_harms_changes_nothing(trained, base):
    run = trained("--set=train.learning_rate=1", "--set=model.min_count=1000")
    assert run.training()["best_step"] == 0
    torch.testing.assert_close(load_model(run.model_path).weights(), load_model(base).weights(), atol=0, rtol=0)


def test_reports_show_the_base_which_summarises_a_dataset_once(trained, base, monkeypatch, tmp_path):
    first = trained("--evaluate")
    assert list(first.metrics()["systems"]) == ["she", "name", "nearest", "base"]
    assert "which trained on 0 of these rows" in first.results().page_path.read_text()
    monkeypatch.setattr(shipped_scores, "summarise", None)
    monkeypatch.setattr(shipped, "SHIPPED", shutil.copytree(base.parent, tmp_path / "installed elsewhere"))
    second = trained("--evaluate", "--set=train.seed=2")
    assert second.predictions()["base"] == first.predictions()["base"]


def test_chinese_comments_are_learnt_from_random_weights(base, tmp_path, caplog):
    files = {
        f"m{n}.py": f'def read_{noun(n)}(self):\n    """读取记录的第{n}项。"""\n    return self.{noun(n)}\n'
        for n in range(12)
    }
    dataset = build(tmp_path, write_files(tmp_path / "chinese", files))
    assert run_for(Workspace(), dataset, preset("quick"), 0, Choices("quick", {})).parent_id is None
    assert "knows only English" in caplog.text


def test_only_descendants_of_a_shipped_model_are_vouched_for(trained, origin, tmp_path):
    child = trained("--set=model.similar=1")
    assert load_model(export(child, tmp_path / "without its index")).is_vouched_for
    assert not load_model(origin.model_path).is_vouched_for


def test_the_shipped_adapter_names_the_model_that_it_needs(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(hub_files, "download", lambda name, revision: hub_files.Snapshot(tmp_path, revision))
    needed = cli("download", "smollm", "--json")
    assert (needed["model"], len(needed["revision"])) == ("hf:HuggingFaceTB/SmolLM2-360M-Instruct", 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert "she download" in cli("describe", __file__, "--run=smollm", status=1)
