"""The filters, the count of what was read, and what a rejection records."""

import json
import logging
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from pipelines.dataset import staging
from pipelines.parsing import rows
from schemas.errors import SheError
from tests.support import (
    build,
    edited_function,
    noun,
    python_function,
    rejections_of,
    rows_of,
    write_corpus,
    write_files,
)

# Each function's name, with its file, its code and its summary.
FUNCTIONS = {
    "make_cart": ("tests/helpers.py", "def make_cart(a, b):\n    %s\n    return [a, b, 1]", "Makes a cart to test."),
    "checks_total": (
        "cart.py",
        "@pytest.mark.slow\ndef checks_total(cart):\n    %s\n    assert cart",
        "Checks the total of a cart.",
    ),
    "__eq__": ("cart.py", "def __eq__(self, other):\n    %s\n    return other.x", "Compares two of the carts."),
    "terse": ("cart.py", "def terse(cart):\n    %s\n    return cart.total * 2", "Doubles it."),
    "wordy": ("cart.py", "def wordy(cart):\n    %s\n    return -cart.total", "Negates the" + " very" * 20 + " total."),
    "tiny": ("cart.py", "def tiny():\n    %s\n    return 1", "Returns the number one."),
    "huge": ("cart.py", "def huge(a):\n    %s\n    return " + " + ".join("a" * 40), "Adds the value many times."),
    "chinese": ("cart.py", "def chinese(cart):\n    %s\n    return cart.items[0]", "返回购物车里的第一件商品。"),
}
REASONS = {
    "make_cart": "test",
    "checks_total": "test",
    "__eq__": "special_method",
    "terse": "short_summary",
    "wordy": "long_summary",
    "tiny": "short_code",
    "huge": "long_code",
    "chinese": "comment_language",
}
FILTERS = {
    "skip_tests": True,
    "skip_special": True,
    "min_summary_words": 3,
    "max_summary_words": 20,
    "min_code_tokens": 8,
    "max_code_tokens": 50,
    "comment_languages": ["en"],
}


def as_files(folder):
    files = {"tests/helpers.py": "", "cart.py": "import pytest\n"}
    for path, code, summary in FUNCTIONS.values():
        files[path] += code % f'"""{summary}"""' + "\n\n"
    return write_files(write_corpus(folder / "shop", files=8), files)


def as_table(folder):
    table = [{"path": path, "code": code % "", "docstring": text} for path, code, text in FUNCTIONS.values()]
    for number in range(40):
        summary = f"Reads the field that has the number {number}."
        table.append({"path": f"module_{number}.py", "code": python_function(number), "docstring": summary})
    return write_files(folder, {"shop.jsonl": "\n".join(map(json.dumps, table))}) / "shop.jsonl"


@pytest.mark.parametrize("write", [as_files, as_table])
def test_each_filter_has_its_reason_and_parses_nothing_again(tmp_path, caplog, write):
    source = write(tmp_path)
    whole = build(tmp_path, source, out="whole")
    assert FUNCTIONS.keys() <= {row["name"] for row in rows_of(whole)}
    with caplog.at_level(logging.INFO, "she"):
        filtered = build(tmp_path, source, out="filtered", **FILTERS)
    assert "Parsing 0 of " in caplog.text
    assert {row["name"]: row["reason"] for row in rejections_of(filtered) if row["name"] in FUNCTIONS} == REASONS
    assert filtered.manifest["counts"]["rejected"]["test"] == 2
    assert filtered.manifest["counts"]["read"] == whole.manifest["counts"]["read"]


def test_a_filtered_row_is_never_the_kept_copy(tmp_path):
    files = {f"tests/{number}.py": python_function(900 + number) for number in range(8)}
    files["real.py"] = "".join(files.values())
    dataset = build(tmp_path, write_files(write_corpus(tmp_path / "shop", files=8), files), skip_tests=True)
    assert dataset.manifest["counts"]["rejected"] == {"test": 8}
    assert sum(1 for row in rows_of(dataset) if row["path"] == "real.py") == 8


def test_a_repository_s_rows_are_chosen_by_hash(tmp_path):
    sources = [write_corpus(tmp_path / "large", files=8), write_corpus(tmp_path / "small", files=2, start=8)]
    ids = sorted(row["id"] for row in rows_of(build(tmp_path, *sources, out="whole")) if row["repo"] == "large")
    dataset = build(tmp_path, *sources, name="limited", max_rows_per_repo=12)
    assert dataset.manifest["counts"] == {"read": 50, "kept": 22, "rejected": {"repository_limit": 28}}
    assert sorted(row["id"] for row in rows_of(dataset) if row["repo"] == "large") == ids[:12]


def test_an_excluded_corpus_is_not_filtered(tmp_path):
    benchmark = write_files(tmp_path / "benchmark", {"tests/a.py": python_function(1)})
    dataset = build(
        tmp_path, write_corpus(tmp_path / "shop", files=4), skip_tests=True, exclude_corpus=[str(benchmark)]
    )
    assert [(row["reason"], row["duplicate_of"]) for row in rejections_of(dataset)] == [("excluded_corpus", None)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"comment_languages": ["english"]}, "unknown code english. Choose from .* en,"),
        ({"min_code_tokens": 9, "max_code_tokens": 8}, "above data.max_code_tokens"),
        ({"min_summary_words": 99}, r"\(10 short summary\). Loosen the filters"),
    ],
)
def test_filters_that_leave_nothing_are_explained(tmp_path, settings, message):
    with pytest.raises(SheError, match=message):
        build(tmp_path, write_corpus(tmp_path / "shop", files=2), **settings)


def test_a_function_that_vanishes_stops_the_job(tmp_path, monkeypatch):
    def losing_one(*arguments):
        reading = rows.read_source(*arguments)
        del reading.outcomes[0]
        return reading

    # In this process, where the faulty reader can be put in.
    monkeypatch.setattr(staging, "guarded", lambda function, batch: function(nullcontext(), batch))
    monkeypatch.setattr(staging, "gc", SimpleNamespace(disable=lambda: None, collect=lambda generation: None))
    monkeypatch.setattr(staging, "read_source", losing_one)
    with pytest.raises(SheError, match="20 functions were read, but 16 were kept and 0 rejected"):
        build(tmp_path, write_corpus(tmp_path / "shop", files=4))
    assert not (tmp_path / "dataset").exists()
    assert not list(tmp_path.glob("workspace/series/*/ledger/*"))


def test_a_rejection_keeps_its_comment_and_a_copy_names_the_kept_row(tmp_path):
    comment = '"""TODO: stop using postgres://admin:%s@db/x"""'
    files = {
        "note.py": f"def connect():\n    {comment % 'hunter22'}\n    return 1\n",
        "copy.py": python_function(1),
        "one.py": edited_function(7, "one"),
        "two.py": edited_function(7, "two"),
    }
    table = json.dumps({"code": "def broken(:", "docstring": "Breaks.", "language": "python"})
    source = write_files(write_corpus(tmp_path / "shop", files=4), files)
    dataset = build(tmp_path, source, write_files(tmp_path, {"rows.jsonl": table}) / "rows.jsonl")
    ids = {row["name"]: row["id"] for row in rows_of(dataset)}
    assert {row["reason"]: (row["comment"], row["duplicate_of"]) for row in rejections_of(dataset)} == {
        "placeholder": (comment % "REDACTED", None),
        "syntax_error": ("Breaks.", None),
        "duplicate": (f'"""Forget every stored {noun(1)}."""', ids[f"clear_{noun(1)}"]),
        "edited_copy": (f'"""Packs a {noun(7)}."""', ids[f"pack_{noun(7)}"]),
    }
