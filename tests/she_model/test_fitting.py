import pytest
import torch

from flows.jobs.keys.run_keys import run_for
from flows.jobs.workspace import Workspace
from schemas.errors import SheError
from schemas.presets import preset
from she_model.hardware import Hardware
from she_model.training.auto_settings import fitted_values

CPU, GPU = (Hardware(torch.device(name), torch.bfloat16) for name in ("cpu", "cuda"))


def fitted(rows, minutes, hardware=CPU, **changes):
    settings = preset("best").updated({"train.minutes": minutes, "model": changes})
    return settings.updated(fitted_values(settings, hardware, {"rows": rows, "nodes": 90 * rows}))


def test_the_model_grows_only_with_both_the_corpus_and_the_budget():
    widths = [fitted(*case).model.width for case in [(8000, 600), (10**6, 3), (10**6, 60), (10**6, 60, GPU)]]
    assert widths[0] == widths[1] < widths[2] < widths[3]


def test_more_passes_bring_more_regularisation():
    small, large = fitted(8000, 30), fitted(10**6, 30)
    assert small.model.dropout > large.model.dropout == 0
    assert small.train.weight_decay > large.train.weight_decay
    assert small.model.max_nodes > large.model.max_nodes and not small.train.fitted


def test_a_deeper_model_is_expected_to_make_fewer_passes():
    assert fitted(8000, 10, sequence_layers=12).model.dropout < fitted(8000, 10).model.dropout


def test_what_the_user_sets_is_not_fitted():
    settings = fitted(10**6, 60, width=64, dropout=0.4)
    assert (settings.model.width, settings.model.head_size, settings.model.dropout) == (64, 16, 0.4)
    with pytest.raises(SheError, match="cannot hold train.seed"):
        preset("best").updated({"train.fitted": ["train.seed"]})


def test_a_run_records_what_was_fitted_and_is_found_again(dataset, tmp_path):
    afresh = preset("best").updated({"train.start_from": "none"})
    run = run_for(Workspace(tmp_path), dataset, afresh)
    assert run.settings.train.fitted == () and run.settings.model.min_count == 3
    assert run_for(Workspace(tmp_path), dataset, afresh).id == run.id
