"""Nothing of a benchmark's test rows reaches the training rows or the index of a corpus that excludes it."""

import json
import re

import pytest

from she_model.data.training_neighbours import index_of
from tests.support import DATA, build, needs_data, rows_of, write_corpus, write_files


def disguised(code, language, number):
    """With other line ends and spacing, and for Java, in a class with a comment of its own."""
    if language == "python":
        return code.replace("\n", "  \r\n") if "\\\n" not in code else code
    return f"class Copy {{\n/** Does planted thing {number}. */\n" + re.sub(r"\n\s+", "\n", code) + "\n}\n"


@needs_data
@pytest.mark.parametrize(("language", "suffix"), [("python", "py"), ("java", "java")])
def test_planted_copies_of_codexglue_are_kept_out(tmp_path, language, suffix):
    benchmark = DATA / "codexglue" / language
    records = [json.loads(line) for line in (benchmark / "test.jsonl").read_text().splitlines()]
    copies = {f"copy_{n}.{suffix}": disguised(record["code"], language, n) for n, record in enumerate(records)}
    sources = [
        write_files(tmp_path / "borrower", copies),
        write_corpus(tmp_path / records[0]["repo"].split("/")[1], files=3, start=100),
        write_corpus(tmp_path / "innocent"),
    ]
    test_keys = {row["near_key"] for row in rows_of(build(tmp_path, benchmark, out="benchmark"))}
    careless = rows_of(build(tmp_path, *sources, out="careless", name="careless"))
    assert sum(row["near_key"] in test_keys for row in careless) > 400

    dataset = build(tmp_path, *sources, name="careful", exclude_corpus=[str(benchmark)])
    for row in rows_of(dataset):
        if row["repo"] != "innocent":  # A function inside a planted one may have a comment of its own.
            planted = records[int(re.findall(r"\d+", row["path"])[0])]
            assert row["repo"] == "borrower" and row["name"] != planted["func_name"].rpartition(".")[2]
    assert not test_keys & {row["near_key"] for row in rows_of(dataset)}
    index, _ = index_of(dataset, 1)
    assert index.references.to_pylist() == [row["reference"] for row in rows_of(dataset, "train")]
