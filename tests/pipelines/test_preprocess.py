"""The whole job: on each runner, after kills, and as other tools read its output."""

import json
import logging
import os
import signal
import subprocess
from contextlib import suppress

import duckdb
import psutil
import pytest

from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from schemas.dataset import ROW, Dataset
from schemas.errors import SheError
from tests.support import SHE, build, python_function, rejections_of, rows_of, she, wait_for, write_corpus, write_files


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Large enough for several work items and several shards."""
    folder = tmp_path_factory.mktemp("corpus")
    source = write_corpus(folder / "source", files=300, per_file=40)
    write_files(
        source,
        {
            "copy.py": python_function(1)
            + "def bare(): pass\n# größe 日本語\n"
            + python_function(-1).replace("Tell", "Größe")
        },
    )
    return source, build(folder, source)


def assert_same(dataset, expected):
    assert dataset.manifest == expected.manifest
    assert rejections_of(dataset) == rejections_of(expected)
    for split in ("train", "valid", "test"):
        assert [s.read_bytes() for s in dataset.shards(split)] == [s.read_bytes() for s in expected.shards(split)]


def staged(folder):
    return list(folder.glob("*workspace/series/*/stage/*/*.keys"))


def test_several_workers_give_the_same_rows_and_open_no_port(tmp_path, corpus):
    source, expected = corpus
    home = write_files(
        tmp_path / "my project",
        {f"{name}/__init__.py": "raise SystemExit(9)" for name in ("schemas", "pipelines", "flows")},
    )
    c_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    job = psutil.Popen(
        [SHE, "preprocess", source, "--out=the data", "--workers=3"], cwd=home, env=os.environ | c_locale
    )
    sockets, children = [], set()
    while job.poll() is None:
        with suppress(psutil.Error):
            children |= set(job.children(recursive=True))
            sockets += [each for process in (job, *job.children(recursive=True)) for each in process.net_connections()]
    assert (job.returncode, sockets) == (0, [])
    assert len(children) >= 3
    assert_same(Dataset.open(home / "the data"), expected)


def test_a_killed_job_goes_on_from_its_finished_shards(tmp_path, corpus):
    source, expected = corpus
    command = ["preprocess", str(source), "--out=out", "--workers=1"]
    job = subprocess.Popen([SHE, *command], cwd=tmp_path, start_new_session=True)
    wait_for(lambda: staged(tmp_path))
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    assert not (tmp_path / "out").exists()
    parsed = int(she(*command, cwd=tmp_path).stderr.split()[1])
    assert 0 < parsed < 301
    assert_same(Dataset.open(tmp_path / "out"), expected)


def test_only_changed_files_are_parsed_again(tmp_path, caplog):
    source = write_corpus(tmp_path / "source")
    build(tmp_path, source)
    before = (source / "module_3.py").stat()
    write_files(source, {"module_3.py": (source / "module_3.py").read_text().replace("Forget", "Remove")})
    os.utime(source / "module_3.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    (source / "module_4.py").unlink()
    with caplog.at_level(logging.INFO, "she"):
        rows = rows_of(build(tmp_path, source))
    assert "Parsing 1 of 29 " in caplog.text
    assert len(rows) == 145
    assert {row["path"] for row in rows if row["summary"].startswith("Remove")} == {"module_3.py"}


def test_load_dataset_and_duckdb_read_the_shards(corpus):
    os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
    import datasets

    dataset = corpus[1]
    loaded = datasets.load_dataset(str(dataset.path))
    assert loaded.num_rows == {
        "train": dataset.rows("train"),
        "validation": dataset.rows("valid"),
        "test": dataset.rows("test"),
    }
    assert loaded["test"].column_names == ROW.names
    assert loaded["test"][0] | {"split": "test"} == rows_of(dataset, "test")[0]
    query = f"select count(*), sum(len(edge_src)) from '{dataset.path}/train/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(dataset.rows("train"), dataset.manifest["splits"]["train"]["edges"])]


def test_the_card_gives_the_counts(corpus):
    card = (corpus[1].path / "README.md").read_text()
    assert "12,001 functions were kept of 12,003 read" in card
    assert "| python | 9,601 | 1,200 | 1,200 |" in card
    assert "| no comment | 1 |" in card


@pytest.mark.parametrize("files", [{"notes.txt": "Mine."}, {"manifest.json": json.dumps({"format_version": 1})}])
def test_out_replaces_only_our_own_datasets(tmp_path, files):
    source, out = write_corpus(tmp_path / "source", files=3), write_files(tmp_path / "dataset", files)
    with pytest.raises(SheError, match="not a SHE dataset"):
        build(tmp_path, source)
    assert [file.name for file in out.iterdir()] == list(files)
    write_files(build(tmp_path, source, out="ours").path, {"train/notes.txt": "Mine."})
    with pytest.raises(SheError, match="not a SHE dataset"):
        build(tmp_path, source, out="ours")


def test_a_run_joins_the_series_that_shares_a_source(tmp_path):
    a, b, c = (write_corpus(tmp_path / name / "src", files=30, start=30 * n) for n, name in enumerate("abc"))

    def series(*sources, name=None):
        return preprocess(Request([str(s) for s in sources], str(tmp_path / "workspace"), name)).manifest["series"]

    assert [series(a), series(b), series(c, a / ".." / "src"), series(c)] == ["src", "src-2", "src", "src"]
    with pytest.raises(SheError, match="src and src-2. Choose one with --name"):
        series(a, b)
    assert series(a, b, name="both") == "both"
