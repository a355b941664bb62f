"""A setting that a user changes takes effect, or the user is told."""

from dataclasses import replace

import pytest
import torch

from schemas.errors import SheError
from schemas.presets import PRESETS, preset, settings_of
from schemas.settings import Settings
from schemas.settings_file import read_config, to_toml
from she_model.data.vocabulary import Vocabulary
from she_model.families.word_model import WordModel
from tests.support import WORD_MODELS


def new_network(settings):
    return WordModel.new(settings, Vocabulary.of(["a"], ["x"]), seed=1).network


def small(name):
    return preset("quick", name).updated({"model.width": 8}).model


@pytest.mark.parametrize("name", WORD_MODELS)
def test_muon_is_refused_for_the_models_with_phases(name):
    changes = {"model.name": name, "train.muon": True}
    if new_network(small(name)).has_phases:
        with pytest.raises(SheError, match="phases. Set train.muon=false"):
            settings_of("quick", changes)
    else:
        assert settings_of("quick", changes).train.muon


@pytest.mark.parametrize("name", WORD_MODELS)
def test_no_preset_is_refused_or_warned_of(name, caplog):
    for each in PRESETS:
        assert settings_of(each, {"model.name": name}) == preset(each, name)
    assert not caplog.records


def test_a_stored_run_keeps_settings_that_a_new_one_is_refused(tmp_path):
    changes = {"train.muon": True, "search.beam": 1, "search.length_penalty": 2}
    stored = preset("quick", "dual").updated(changes)
    (tmp_path / "config.toml").write_text(to_toml(stored))
    assert Settings().updated(read_config(tmp_path / "config.toml")) == stored


def test_a_length_penalty_is_refused_where_it_ranks_nothing():
    with pytest.raises(SheError, match="search.consensus=false"):
        settings_of("quick", {"search.length_penalty": 2})
    with pytest.raises(SheError, match="Raise search.beam"):
        settings_of("paper", {"search.length_penalty": 2, "search.beam": 1})
    assert settings_of("paper", {"search.length_penalty": 2}).search.length_penalty == 2


def test_a_change_that_the_model_has_no_use_for_is_named_once(caplog):
    for _ in range(2):
        settings_of("quick", {"model.name": "deepcom", "model.heads": 7, "model.width": 70})
    assert caplog.messages == ["With these settings, the model deepcom makes no use of model.heads."]


@pytest.mark.parametrize("name", WORD_MODELS)
def test_the_settings_that_are_called_unused_leave_the_weights_alone(name):
    settings = small(name)
    changes = {}
    for key in settings.unused():
        value = getattr(settings, key)
        if isinstance(value, bool):
            changes[key] = not value
        elif isinstance(value, str):
            changes[key] = f"{value}-other"
        elif isinstance(value, float):
            changes[key] = value + 0.1
        else:
            changes[key] = value + 1
    torch.testing.assert_close(
        new_network(replace(settings, **changes)).state_dict(), new_network(settings).state_dict()
    )
