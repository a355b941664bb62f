"""Edited copies: how they are recognised, and that they never lie on both sides of a split."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest

from pipelines.parsing.sketches import Sketches, copy_groups, has_copy, sketch_of
from tests.support import build, edited_function, noun, rejections_of, rows_of, write_files


def sketches_of(*functions):
    return Sketches.of(pa.array([sketch_of(" ".join(tokens), summary) for tokens, summary in functions], pa.binary()))


def words(start, stop):
    return [noun(number) for number in range(start, stop)]


@pytest.mark.parametrize(
    ("original", "other", "summary", "is_copy"),
    [
        (words(0, 40), words(4, 44), "same", True),
        (words(0, 20), words(0, 50), "same", True),
        (words(0, 40), words(30, 70), "same", False),
        (words(0, 60), words(1, 61), "other", True),
        (words(0, 40), words(8, 48), "other", False),
        (words(0, 20), words(0, 20), "other", False),
    ],
)
def test_what_counts_as_a_copy(original, other, summary, is_copy):
    first, second = sketches_of((original, "same")), sketches_of((other, summary))
    assert has_copy(first, second).tolist() == has_copy(second, first).tolist() == [is_copy]


def test_copies_are_found_among_many_functions_with_one_summary():
    generator = random.Random(0)
    vocabulary = words(0, 5000)
    originals = [generator.sample(vocabulary, 40) for _ in range(1000)]
    copies = [tokens[:36] + words(6000, 6004) for tokens in originals]
    sketches = sketches_of(*((tokens, "constructor .") for tokens in originals + copies))
    groups = copy_groups(sketches, np.arange(2000))
    assert (groups[:1000] == groups[1000:]).all()
    assert len(set(groups)) == 1000


def test_one_function_copied_many_times_is_one_group():
    sketches = sketches_of(*(([*words(0, 50), noun(100 + n)], "same") for n in range(3000)))
    assert len(set(copy_groups(sketches, np.arange(3000)))) == 1


def project(edit):
    return {f"m{n}.py": edited_function(2 * n, edit) + edited_function(2 * n + 1, edit) for n in range(40)}


def test_a_project_beside_an_older_copy_of_itself_keeps_one_of_each_function(tmp_path):
    dataset = build(tmp_path, write_files(tmp_path / "new", project(1)), write_files(tmp_path / "old", project(2)))
    assert sorted(row["name"] for row in rows_of(dataset)) == sorted(f"pack_{noun(n)}" for n in range(80))
    assert {row["reason"] for row in rejections_of(dataset)} == {"edited_copy"}


def test_an_edited_function_that_moves_to_a_test_file_still_trains(tmp_path):
    source = write_files(tmp_path / "source", project(1))
    before = build(tmp_path, source)
    trained, test_file = rows_of(before, "train")[0], source / rows_of(before, "test")[0]["path"]
    (source / trained["path"]).unlink()
    build(tmp_path, source)
    number = next(n for n in range(80) if trained["name"] == f"pack_{noun(n)}")
    test_file.write_text(test_file.read_text() + edited_function(number, 3))
    (moved,) = (row for row in rows_of(build(tmp_path, source)) if row["name"] == trained["name"])
    assert (moved["split"], moved["path"]) == ("train", test_file.name)
    assert moved["near_key"] != trained["near_key"]


def test_published_splits_keep_their_edited_copies_marked(tmp_path):
    layout = [(1, 1, "train"), (2, 1, "valid"), (1, 2, "test"), (3, 1, "test")]
    rows = [{"code": edited_function(n, edit), "language": "python", "split": split} for n, edit, split in layout]
    write_files(tmp_path, {"rows.jsonl": "\n".join(map(json.dumps, rows))})
    dataset = build(tmp_path, tmp_path / "rows.jsonl")
    assert [row["duplicate"] for row in rows_of(dataset)] == [False, False, True, False]


def test_an_excluded_corpus_takes_its_edited_copies_with_it(tmp_path):
    benchmark = write_files(tmp_path / "benchmark", {"b.py": edited_function(7, 2)})
    dataset = build(tmp_path, write_files(tmp_path / "source", project(1)), exclude_corpus=[str(benchmark)])
    assert [(row["name"], row["reason"]) for row in rejections_of(dataset)] == [(f"pack_{noun(7)}", "excluded_corpus")]
