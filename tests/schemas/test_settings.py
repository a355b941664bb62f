import random

import pytest

from schemas.errors import SheError
from schemas.io.credentials import hide, reveal, scrub
from schemas.presets import preset
from schemas.settings import FIELDS, Settings
from schemas.settings_file import parse_assignments, read_config, to_toml
from schemas.words import reference_of, split_words


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("search.beams=3", "Unknown setting search.beams. Did you mean search.beam?"),
        ("beam=3", "Did you mean search.beam?"),
        ("search.beam=2.5", "must be a whole number"),
        ("search.beam=true", "must be a whole number"),
        ("search.beam=0", "at least 1"),
        ("model.dropout=1", "below 1"),
        ("train.minutes=nan", "at least 0"),
        ("train.minutes=0,5", "must be a number"),
        ("model.name=gpt", "one of she"),
        ("search.min_words=60", "must not exceed"),
        ("train.minutes=inf", "at least 0, not inf"),
        ("train.minutes=true", "must be a number"),
        ("model.pre_norm=1", "must be true or false"),
        ("model.order=random", "one of pre-order, post-order, breadth-first, not 'random'"),
        ("data.exclude=[1]", "must be a list of text"),
        ("search.beam", "takes key=value"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(SheError, match=message):
        Settings().updated(parse_assignments([assignment]))


def test_values_are_read_by_their_settings_type():
    changes = parse_assignments(
        ["model.node_types=False", "train.minutes = 2", "data.code_column=1", "data.exclude=docs/*"]
    )
    settings = Settings().updated(changes)
    assert (settings.model.node_types, settings.train.minutes) == (False, 2.0)
    assert (settings.data.code_column, settings.data.exclude) == ("1", ("docs/*",))


def test_settings_survive_toml_as_windows_saves_it(tmp_path):
    settings = preset("quick").updated({"data.exclude": ['a "b"', "größe\\"], "train.learning_rate": 1e-7})
    (tmp_path / "config.toml").write_text(to_toml(settings), encoding="utf-8-sig", newline="\r\n")
    assert Settings().updated(read_config(tmp_path / "config.toml")) == settings


def test_the_manual_lists_every_setting(request):
    rows = (request.config.rootpath / "docs" / "settings.md").read_text().splitlines()
    for key, field in FIELDS.items():
        assert any(row.startswith(f"| `{key}` |") and field.doc in row for row in rows), key


def test_words():
    assert split_words("parseHTTPHeader_v2 größeWert 日本") == [
        "parse",
        "http",
        "header",
        "v",
        "2",
        "größe",
        "wert",
        "日",
        "本",
    ]
    assert reference_of("Gets max_size (e.g. 3).") == "gets max_size ( e . g . 3 ) ."


def test_a_combining_accent_stays_in_its_word():
    assert split_words("cafe\u0301Bar") == ["café", "bar"]
    assert reference_of("Un cafe\u0301.") == "un café ."


def test_splitting_loses_no_letter_or_digit():
    generator = random.Random(0)
    for text in ("".join(generator.choices("aBcÄé日9_ -$", k=12)) for _ in range(500)):
        assert "".join(split_words(text)) == "".join(filter(str.isalnum, text)).lower()


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://token@host/a.git@v1", "https://host/a.git@v1"),
        ("s3://key:p%2Fw@rd@bucket/a", "s3://bucket/a"),
        ("https://host/a.zip?signature=p%2Fw", "https://host/a.zip"),
        ("ssh://git@host/a.git", "ssh://git@host/a.git"),
        ("zip://*.py::https://u:p%2Fw@host/a.zip", "zip://*.py::https://host/a.zip"),
    ],
)
def test_credentials_are_hidden_and_come_back(url, public, monkeypatch):
    monkeypatch.setenv("SHE_PRIVATE_URLS", "{}")
    assert hide(url) == public
    assert reveal(public) == url
    assert scrub(f"cannot open\n'{url}'") == f"cannot open '{public}'"
