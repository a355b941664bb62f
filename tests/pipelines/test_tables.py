"""Published splits and columns are understood or refused."""

import json
import shutil

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from pipelines.sources.corpora import cuts
from schemas.errors import SheError
from tests.pipelines.reading import corpus_of, json_lines, pair, records_of
from tests.support import build, python_function, rows_of, write_corpus, write_files


def write_tables(folder, names):
    return write_files(folder, {name: json_lines(pair(n)) for n, name in enumerate(names)})


def splits_of(folder, *sources):
    return [record.split for record in sorted(records_of(folder, *sources), key=lambda record: record.code)]


@pytest.mark.parametrize(
    ("names", "sources"),
    [
        ("train/part-0.jsonl validation/part-0.jsonl test/part-0.jsonl", "train validation test"),
        ("train/part-0.jsonl validation/part-0.jsonl test/part-0.jsonl", "*"),
        ("train/a.jsonl dev/a.jsonl test/a.jsonl", "train/a.jsonl dev/a.jsonl test/a.jsonl"),
        ("train/go/a.jsonl val/go/a.jsonl test/go/a.jsonl", "train/go val/go test/go"),
        ("train_small.jsonl eval.jsonl test_clean-00000-of-00001.jsonl", "."),
        ("my-training.jsonl dev-set.jsonl eval.jsonl", "*.jsonl"),
    ],
)
def test_splits_are_kept_however_their_tables_are_named(tmp_path, names, sources):
    data = write_tables(tmp_path / "data", names.split())
    assert splits_of(tmp_path, *(data / source for source in sources.split())) == ["train", "valid", "test"]


def test_an_archive_or_a_lone_folder_names_its_split(tmp_path):
    data = write_tables(tmp_path / "data", ["train/a.jsonl", "test/a.jsonl"])
    archives = [shutil.make_archive(tmp_path / split, "zip", data / split) for split in ("train", "test")]
    assert splits_of(tmp_path, *archives) == ["train", "test"]
    assert splits_of(tmp_path, data / "test") == ["test"]


def test_a_name_that_only_sounds_like_a_split_is_none(tmp_path):
    home = write_tables(tmp_path / "home", ["dev/a.jsonl", "test/test_data.jsonl", "other/train.jsonl"])
    assert splits_of(tmp_path, home / "dev") == [""]
    assert splits_of(tmp_path, home / "test/test_data.jsonl") == [""]
    assert splits_of(tmp_path, home / "dev/a.jsonl", home / "other") == ["", "train"]


@pytest.mark.parametrize("other", ["mined", "extra.jsonl", "partly.jsonl"])
def test_published_and_unpublished_rows_never_mix(tmp_path, other):
    data = write_tables(tmp_path / "data", ["bench/train.jsonl", "bench/test.jsonl", "extra.jsonl"])
    write_files(data, {"partly.jsonl": json_lines(pair(8), pair(9, split="train"))})
    write_corpus(data / "mined", files=1)
    with pytest.raises(SheError, match=f"bench/test.jsonl has a published split, but {other} has code without one"):
        corpus_of(tmp_path, data / "bench", data / other)
    assert len(corpus_of(tmp_path, data / "bench", data / other, excluded=True).units) == 3
    assert len(corpus_of(tmp_path, data / "bench/train.jsonl", data / other).units) == 2


def test_a_footer_is_no_unpublished_row(tmp_path):
    sheet = "code,nl,lang,split\nint f() {},Does.,java,train\nint g() {},Too.,java,test\n2 rows in all\n"
    records = records_of(tmp_path, write_files(tmp_path, {"a.csv": sheet}) / "a.csv")
    assert [record.split for record in records if record.language] == ["train", "test"]


def test_a_comma_after_a_json_line_loses_no_row(tmp_path):
    write_files(tmp_path, {"a.jsonl": json_lines(pair(0), pair(1)).replace("\n", ",\n")})
    assert [record.comment for record in records_of(tmp_path, tmp_path / "a.jsonl")] == [
        "Pairs x with 0.",
        "Pairs x with 1.",
    ]


def test_folders_of_code_named_as_splits_are_said_to_be_split_afresh(tmp_path, caplog):
    corpus_of(tmp_path, *(write_corpus(tmp_path / name, files=1) for name in ("training", "test")))
    assert "split afresh" in caplog.text


@pytest.mark.parametrize("source", ["data", "data/a.jsonl"])
@pytest.mark.parametrize("column", ["docstring", "language", "code", "repo"])
def test_the_order_of_rows_makes_no_difference(tmp_path, source, column):
    rows = [pair(n, repo="a/b") for n in range(3)]
    del rows[0][column]
    write_files(tmp_path, {"data/a.jsonl": json_lines(*rows)})
    forwards = records_of(tmp_path, tmp_path / source)
    write_files(tmp_path, {"data/a.jsonl": json_lines(*reversed(rows))})
    assert forwards == records_of(tmp_path, tmp_path / source)[::-1]
    assert (forwards[1].comment, forwards[1].language, forwards[1].repo) == ("Pairs x with 1.", "python", "a/b")


def test_a_split_column_counts_even_if_the_first_row_lacks_it(tmp_path):
    write_files(tmp_path, {"train.jsonl": json_lines(pair(0), pair(1, split="test_clean"))})
    assert splits_of(tmp_path, tmp_path / "train.jsonl") == ["train", "test"]


def test_the_stacks_columns_give_the_repository_and_the_file(tmp_path):
    row = {"content": python_function(0), "lang": "Python", "max_stars_repo_name": "a/b", "max_stars_repo_path": "c.py"}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "stack.parquet")
    (record,) = records_of(tmp_path, tmp_path / "stack.parquet")
    assert (record.repo, record.path, record.comment) == ("a/b", "c.py", None)


def test_a_row_that_is_a_file_is_one_file_wherever_it_stands(tmp_path):
    rows = [{"content": python_function(n) + python_function(n + 50), "lang": "python"} for n in range(4)]
    table = write_files(tmp_path, {"files.jsonl": json_lines(*rows)}) / "files.jsonl"
    paths = [record.path for record in records_of(tmp_path, table)]
    assert len(set(paths) - {""}) == 4
    table.write_text(json_lines(*rows[1:]))
    assert [record.path for record in records_of(tmp_path, table)] == paths[1:]


def test_one_of_our_datasets_is_read_back_whole(tmp_path):
    methods = ["    " + python_function(n).replace("\n    ", "\n        ") for n in range(40)]
    files = {f"m{n}.py": f"class C{n}:\n" + "".join(methods[n::10]) for n in range(10)}
    dataset = build(tmp_path, write_files(tmp_path / "code", files | {"bare.py": "def f(x):\n    return x\n"}))
    columns = ("repo", "path", "name", "class_name", "reference", "split", "holdout")
    expected = [tuple(row[column] for column in columns) for row in rows_of(dataset) if row["class_name"] != "C3"]
    for shard in dataset.path.glob("[tv]*/*.parquet"):
        pq.write_table(pq.read_table(shard).filter(pc.field("class_name") != "C3"), shard)
    records = records_of(tmp_path, dataset.path)
    assert sorted(tuple(getattr(record, column) for column in columns) for record in records) == sorted(expected)
    assert {record.holdout for record in records} == {True, False}


def test_our_own_column_names_mean_nothing_in_another_table(tmp_path):
    write_files(tmp_path, {"a.jsonl": json_lines(pair(0, name="a.py", reference="https://example.org", split="test"))})
    (record,) = records_of(tmp_path, tmp_path / "a.jsonl")
    assert (record.name, record.reference) == ("", "")


@pytest.mark.parametrize(
    ("name", "content", "source", "message"),
    [
        ("a.csv", "code,docstring,language\n", "a.csv", "a.csv has no rows"),
        ("a.jsonl", "\n", "a.jsonl", "a.jsonl has no rows"),
        ("more/a.csv", "code,docstring\n", "more", "a.csv in more has no rows"),
        ("test.jsonl", "", "*.jsonl", r"test.jsonl in \*.jsonl has no rows"),
        ("a.json", '{\n"code": "x"\n}', "a.json", "No row of data/a.json can be read"),
        ("more/skip.py", "x = 1", "more", r"more holds no code .* \(1 excluded\)"),
    ],
)
def test_a_source_with_nothing_in_it_is_named_even_beside_a_good_one(tmp_path, name, content, source, message):
    data = write_files(tmp_path / "data", {name: content, "good.jsonl": json_lines(pair(0))})
    for sources in ([data / source], [data / "good.jsonl", data / source]):
        with pytest.raises(SheError, match=message):
            corpus_of(tmp_path, *sources, exclude=("skip.py",))


def test_an_empty_part_of_a_corpus_is_named(tmp_path, caplog):
    data = write_files(tmp_path / "data", {"part-0.jsonl": "", "part-1.jsonl": json_lines(pair(0))})
    assert len(records_of(tmp_path, data)) == 1
    assert "part-0.jsonl in data has no rows" in caplog.text


@pytest.mark.parametrize(
    ("language", "code"), [("python", "def f(x):\n    return x  # As it is."), ("java", "int f() { return 1; }")]
)
def test_an_unknown_summary_column_names_its_option(tmp_path, language, code):
    write_files(tmp_path, {"a.jsonl": json_lines({"code": code, "gist": "Gives it back.", "language": language})})
    with pytest.raises(SheError, match="a.jsonl has no summary column .* --summary-column"):
        build(tmp_path, tmp_path / "a.jsonl")
    assert records_of(tmp_path, tmp_path / "a.jsonl", summary_column="gist")[0].comment == "Gives it back."


def test_one_late_comment_shows_that_rows_are_files(tmp_path):
    codes = [f"def f(x):\n    return {n}" for n in range(150)] + [python_function(n) for n in range(3)]
    write_files(tmp_path, {"a.jsonl": json_lines(*({"code": code} for code in codes))})
    assert build(tmp_path, tmp_path / "a.jsonl", language="python").manifest["counts"]["read"] == 153


@pytest.mark.parametrize("size", [7, 100, 333])
def test_a_table_gives_the_same_rows_however_it_is_cut(tmp_path, monkeypatch, size):
    rows = [pair(n, path=f"größe{n}.py") for n in range(5)]
    # Only the last row has a repository, and only a mark at the very start of the file is no part of its line.
    lines = [json.dumps(row, ensure_ascii=False) for row in (*rows, pair(5, repo="a/b"))]
    text = "\ufeff{}\r\n\n{}\r{}\n\ufeff{}\n{{\n{}\n{}".format(*lines)
    data = write_files(tmp_path / "data", {"a.jsonl": text})
    pq.write_table(pa.Table.from_pylist(rows), data / "b.parquet", row_group_size=2)
    whole = records_of(tmp_path, data)
    monkeypatch.setattr(cuts, "CUT_BYTES", size)
    assert len(corpus_of(tmp_path, data).units) > 3
    assert records_of(tmp_path, data) == whole


def test_the_lines_of_a_cut_table_count_from_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(cuts, "CUT_BYTES", 300)
    table = write_files(tmp_path, {"a.jsonl": json_lines(*map(pair, range(12)))}) / "a.jsonl"
    assert {row["name"]: row["line"] for row in rows_of(build(tmp_path, table))} == {f"f{n}": n + 1 for n in range(12)}
