import json
import random
import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest

from pipelines.dataset.splitting.allocation import MAX_HELD_OUT_ROWS, Parts, allocate_files
from schemas.errors import SheError
from tests.support import build, noun, python_function, rejections_of, rows_of, write_corpus, write_files


def splits_by(rows, column):
    found = defaultdict(set)
    for row in rows:
        found[row[column]].add(row["split"])
    return found


def write_repositories(root, count, start=0):
    for number in range(start, start + count):
        write_files(write_corpus(root / f"repo{number}", files=2, per_file=3, start=2 * number), {".git/HEAD": ""})
    return root


def test_repositories_stay_whole_and_a_large_one_trains(tmp_path):
    source = write_repositories(tmp_path / "source", 40)
    write_files(write_corpus(source / "large", files=12, start=500), {".git/HEAD": ""})
    dataset = build(tmp_path, source)
    by_repository = splits_by(rows_of(dataset), "repo")
    assert dataset.manifest["split_by"] == "repository"
    assert all(len(splits) == 1 for splits in by_repository.values())
    assert by_repository["large"] == {"train"}
    assert [dataset.rows(split) for split in ("train", "valid", "test")] == [240, 30, 30]
    assert 0 < sum(row["holdout"] for row in rows_of(dataset)) == dataset.manifest["splits"]["valid"]["holdout"] < 30


def test_few_repositories_are_split_by_file_for_good(tmp_path):
    source = write_repositories(tmp_path / "source", 5)
    first = build(tmp_path, source)
    before = splits_by(rows_of(first), "id")
    assert first.manifest["split_by"] == "file"
    grown = build(tmp_path, write_repositories(source, 40))
    assert grown.manifest["split_by"] == "file"
    assert before.items() <= splits_by(rows_of(grown), "id").items()
    assert [grown.rows(split) for split in ("train", "valid", "test")] == [192, 24, 24]


@pytest.mark.parametrize(("files", "per_file"), [(1, 3), (1, 20), (2, 10), (3, 7), (5, 30)])
def test_no_split_is_empty(tmp_path, files, per_file):
    dataset = build(tmp_path, write_corpus(tmp_path / "source", files, per_file))
    assert min(dataset.rows(split) for split in ("train", "valid", "test")) > 0
    assert files < 3 or all(len(splits) == 1 for splits in splits_by(rows_of(dataset), "path").values())


def test_held_out_splits_are_capped():
    parts = Parts(np.arange(50_000), np.full(50_000, 100), np.full(50_000, "python", object))
    chosen = allocate_files(parts, Counter(python=5_000_000), {})
    assert list(chosen.values()).count("test") * 100 == MAX_HELD_OUT_ROWS


def function(number, variable="value", spacing=" "):
    body = f"{variable}{spacing}={spacing}source.{noun(number)}()\n    return {variable}"
    return f'def read_{noun(number)}(source):\n    """Reads number {number}."""\n    {body}\n\n'


def test_the_oldest_copy_wins(tmp_path):
    source = write_files(tmp_path / "source", {f"m{n}.py": function(n) for n in range(20)})
    before = {row["id"]: (row["path"], row["split"]) for row in rows_of(build(tmp_path, source))}
    write_files(source, {f"copy{n}.py": function(n, spacing="") + function(n + 10, "renamed") for n in range(10)})
    dataset = build(tmp_path, source)
    assert {row["id"]: (row["path"], row["split"]) for row in rows_of(dataset)} == before
    assert dataset.manifest["counts"]["rejected"] == {"duplicate": 10, "near_duplicate": 10}


@pytest.mark.parametrize("seed", range(4))
def test_nothing_that_was_trained_on_reaches_valid_or_test(tmp_path, seed):
    generator, source, numbers = random.Random(seed), tmp_path / "source", iter(range(10_000))
    repositories = [f"repo{n}" for n in range(40 if seed % 2 else 2)]

    def new_path():
        return f"{generator.choice(repositories)}/m{next(numbers)}.py"

    def disguised(number):
        return number, generator.choice(["value", "result", "x"]), generator.choice(["", " "])

    files = {new_path(): [disguised(next(numbers)) for _ in range(3)] for _ in range(60)}
    trained = set()
    for _ in range(6):
        shutil.rmtree(source, ignore_errors=True)
        write_files(source, {f"{name}/.git/HEAD": "" for name in repositories})
        write_files(source, {path: "".join(function(*each) for each in held) for path, held in files.items()})
        dataset = build(tmp_path, source)
        by_name = splits_by(rows_of(dataset), "name")
        assert dataset.manifest["split_by"] == ("repository" if seed % 2 else "file")
        assert by_name.keys() == {f"read_{noun(each[0])}" for held in files.values() for each in held}
        trained |= {name for name, splits in by_name.items() if "train" in splits}
        assert all(by_name.get(name, {"train"}) == {"train"} for name in trained)
        assert all(len(splits) == 1 for splits in by_name.values())
        repositories.append(f"repo{next(numbers)}")
        for _ in range(25):
            path, other = generator.sample(sorted(files), 2)
            match generator.choice(["add", "move", "copy", "move one", "edit", "delete"]):
                case "add":
                    files[new_path()] = [disguised(next(numbers)), disguised(generator.choice(files[path])[0])]
                case "move":
                    files[new_path()] = files.pop(path)
                case "copy":
                    files[new_path()] = [disguised(each[0]) for each in files[path]]
                case "move one":
                    files[other].append(disguised(files[path][0][0]))
                    files[path][0] = disguised(next(numbers))
                case "edit":
                    files[path] = [disguised(each[0]) for each in files[path]]
                case "delete":
                    del files[path]


def test_a_series_never_refills_its_test_split_from_train(tmp_path):
    source = write_corpus(tmp_path / "source")
    for row in rows_of(build(tmp_path, source), "test"):
        (source / row["path"]).unlink(missing_ok=True)
    with pytest.raises(SheError, match="no function left for its test split"):
        build(tmp_path, source)


def write_table(path, rows):
    return (
        write_files(path.parent, {path.name: "\n".join(json.dumps(row | {"language": "python"}) for row in rows)})
        / path.name
    )


def test_published_splits_are_kept_and_their_duplicates_marked(tmp_path):
    layout = [(1, "test"), (2, "test"), (1, "train"), (1, "train"), (3, "dev")]
    table = write_table(
        tmp_path / "t.jsonl", [{"code": function(n), "docstring": f"TODO {n}", "split": s} for n, s in layout]
    )
    rows = rows_of(build(tmp_path, table))
    assert [(row["split"], row["line"], row["duplicate"], row["holdout"]) for row in rows] == [
        ("train", 3, False, False),
        ("train", 4, True, False),
        ("valid", 5, False, False),
        ("test", 1, True, False),
        ("test", 2, False, False),
    ]
    assert len({row["id"] for row in rows}) == 5


def test_an_excluded_corpus_takes_its_repositories_and_duplicates_with_it(tmp_path):
    source = write_files(write_repositories(tmp_path / "source", 8), {"repo0/copy.py": function(900, "renamed")})
    table = write_table(
        tmp_path / "test.jsonl", [{"code": function(900), "docstring": "Reads.", "repo": "Owner/Repo3"}]
    )
    dataset = build(tmp_path, source, exclude_corpus=[str(table)])
    rejected = rejections_of(dataset)
    assert {(row["repo"], row["reason"]) for row in rejected} == {
        ("repo0", "excluded_corpus"),
        ("repo3", "excluded_corpus"),
    }
    assert (len(rejected), dataset.manifest["counts"]["kept"]) == (7, 42)
    assert str(tmp_path) not in json.dumps(dataset.manifest)


def test_an_id_survives_a_move_and_another_machine(tmp_path):
    here = build(tmp_path / "a", write_corpus(tmp_path / "a" / "one", files=3))
    there = build(
        tmp_path / "b", write_files(tmp_path / "b" / "two", {"x/y.py": "".join(map(python_function, range(20)))})
    )
    assert {row["id"] for row in rows_of(here)} < {row["id"] for row in rows_of(there)}


def go_file(numbers):
    template = "// Read{0} reads {0}.\nfunc Read{0}(s Store) int {{ return s.{0}() }}\n"
    return "package p\n" + "".join(template.format(noun(number)) for number in numbers)


@pytest.mark.parametrize("seed", range(3))
def test_held_out_splits_resemble_the_corpus_and_no_file_dominates(tmp_path, seed):
    generator, numbers = random.Random(seed), iter(range(10_000))
    files = {}
    for number in range(90):
        files[f"m{seed}_{number}.py"] = "".join(python_function(next(numbers)) for _ in range(generator.randint(2, 10)))
    for number, size in enumerate([70] * 4 + [5] * 30):
        files[f"g{seed}_{number}.go"] = go_file(next(numbers) for _ in range(size))
    dataset = build(tmp_path, write_files(tmp_path / "source", files))
    everything = Counter(row["language"] for row in rows_of(dataset))
    for split in ("valid", "test"):
        rows = rows_of(dataset, split)
        python_share = sum(row["language"] == "python" for row in rows) / len(rows)
        assert python_share == pytest.approx(everything["python"] / everything.total(), abs=0.07)
        assert max(Counter(row["path"] for row in rows).values()) <= 0.12 * len(rows)


def test_a_language_of_one_repository_is_not_left_out_of_the_test_split(tmp_path):
    source = write_repositories(tmp_path / "source", 40)
    files = {f"g{n}.go": go_file(range(1000 + 4 * n, 1004 + 4 * n)) for n in range(60)}
    write_files(source / "service", files | {".git/HEAD": ""})
    manifest = build(tmp_path, source).manifest
    assert manifest["split_by"] == "file"
    assert manifest["splits"]["test"]["languages"] == {"go": 24, "python": 24}


@pytest.mark.parametrize(("name", "kept"), [("src", 150), ("python", 150), ("parcels", 0)])
def test_a_generic_folder_name_identifies_no_repository(tmp_path, name, kept):
    mine = write_corpus(tmp_path / "mine" / name)
    other = write_corpus(tmp_path / "other", files=3, start=200)
    benchmark = write_corpus(tmp_path / "bench" / name, files=2, start=100)
    rows = rows_of(build(tmp_path, mine, other, exclude_corpus=[str(benchmark)]))
    assert sum(row["repo"] == name for row in rows) == kept


@pytest.mark.parametrize("lost", ["ledger/000000.parquet", "ledger/000002.parquet", "ledger"])
def test_a_ledger_with_a_page_missing_is_refused(tmp_path, lost):
    for files in (10, 20, 30):
        build(tmp_path, write_corpus(tmp_path / "source", files))
    series = tmp_path / "workspace/series/source"
    (series / lost).rename(tmp_path / "lost")
    pages = {page: page.read_bytes() for page in series.glob("ledger/*")}
    with pytest.raises(SheError, match=r"00000\d.parquet is missing.*Restore it from a backup"):
        build(tmp_path, write_corpus(tmp_path / "source", 40))
    assert {page: page.read_bytes() for page in series.glob("ledger/*")} == pages
