import os
import signal
from pathlib import Path

import pytest

from pipelines.guard import guarded, release_children
from schemas.errors import SheError, TransientError
from tests.pipelines import misbehaving
from tests.support import build, rejections_of, write_corpus, write_files


@pytest.fixture(autouse=True)
def children_can_import_the_tests(monkeypatch):
    release_children()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    yield
    release_children()


def test_an_input_that_hangs_crashes_or_eats_memory_is_one_rejection():
    inputs = ["fine", "hang", "fine", "crash", "eat", "fine"]
    assert guarded(misbehaving.read_all, inputs) == [each if each == "fine" else "parser_failed" for each in inputs]


def test_a_kill_from_outside_blames_no_input():
    os.kill(guarded(misbehaving.process_id), signal.SIGKILL)
    assert guarded(misbehaving.read_all, ["fine"]) == ["fine"]


def test_a_parser_process_that_cannot_start_names_the_import_that_failed(tmp_path, monkeypatch):
    write_files(tmp_path, {"pipelines/__init__.py": "raise ImportError('libtree.so is missing')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(SheError, match="ImportError: libtree.so is missing") as failure:
        guarded(misbehaving.process_id)
    assert not isinstance(failure.value, TransientError)
    assert "Traceback" in failure.value.__notes__[0]


def test_an_error_in_a_parser_process_is_one_line_with_its_traceback_attached():
    with pytest.raises(SheError, match="No module named 'absent_grammar'"):
        guarded(misbehaving.import_module, "absent_grammar")
    with pytest.raises(RuntimeError) as failure:
        guarded(misbehaving.divide, 0)
    assert str(failure.value) == "ZeroDivisionError in a parser process: division by zero"
    assert "misbehaving.py" in failure.value.__notes__[0]


def test_files_past_the_limits_are_counted_and_the_job_goes_on(tmp_path):
    documented = 'def f():\n    """Does it."""\n    return {}\n'
    files = {
        "deep.py": documented.format("[" * 5000 + "]" * 5000),
        "nested.py": documented.format("[" * 400 + "]" * 400),
        "long.py": documented.format(str([0] * 100_000)) + "\n" * 1000,
        "huge.py": "x = 1\n" * 8_400_000,
        "latin.java": "/** Größe. */".encode("latin-1"),
    }
    dataset = build(tmp_path, write_files(write_corpus(tmp_path / "source", files=3), files))
    assert {row["path"]: row["reason"] for row in rejections_of(dataset)} == {
        "deep.py": "too_deep",
        "long.py": "too_large",
        "huge.py": "too_large",
        "latin.java": "unknown_encoding",
    }
    assert dataset.manifest["counts"]["kept"] == 16
