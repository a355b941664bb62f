"""Jobs on object storage and on other runners, and the transforms for a user's own pipeline."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flows.cli.main import main
from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from pipelines import store
from pipelines.beam.transforms import ExtractGraphs, SourceFile
from pipelines.dataset import job
from pipelines.sources.corpora import cuts
from schemas.dataset import ROW, Dataset
from schemas.errors import SheError, TransientError
from tests.pipelines.reading import json_lines, pair
from tests.support import (
    SHE,
    build,
    needs_namespaces,
    python_function,
    rows_of,
    wait_for,
    with_mount,
    write_corpus,
    write_files,
)

SOURCES = ["repos/*", "pairs.parquet", "packed.zip"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Folders, an archive, a table of several row groups and a table in an archive, with their local dataset."""
    folder = tmp_path_factory.mktemp("corpus")
    data = folder / "data"
    for number in range(3):
        write_corpus(data / f"repos/r{number}", files=4, start=4 * number)
    shutil.make_archive(data / "repos/r3", "gztar", write_corpus(folder / "r3", files=4, start=12))
    # Comments make these large enough for several batches.
    rows = [pair(n) | {"code": f"{python_function(1000 + n)}    # {'x' * 1000}"} for n in range(1500)]
    pq.write_table(pa.Table.from_pylist(rows), data / "pairs.parquet", row_group_size=500)
    shutil.make_archive(data / "packed", "zip", write_files(folder / "packed", {"a.jsonl": json_lines(pair(1))}))
    return data, build(folder, *(data / source for source in SOURCES))


def stored_rows(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.glob("[tv]*/*.parquet")}


def fetched(bucket, url, folder):
    bucket.files.get(url, str(folder), recursive=True)
    return Dataset.open(folder)


def assert_same_rows(dataset, expected):
    assert dataset.manifest["rows_digest"] == expected.manifest["rows_digest"]
    assert dataset.manifest["counts"] == expected.manifest["counts"]
    assert stored_rows(dataset.path) == stored_rows(expected.path)


@contextmanager
def dask_cluster(folder, hidden):
    """Yields the scheduler's address and the workers. Each has an empty disk of its own in place of `hidden`."""
    dask = [sys.executable, "-m", "dask"]
    on_loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    contact = folder / "scheduler.json"
    command = [*dask, "scheduler", "--port=0", f"--scheduler-file={contact}", *on_loopback]
    processes = [subprocess.Popen(command, cwd=folder, start_new_session=True)]
    try:
        address = json.loads(wait_for(lambda: contact.exists() and contact.read_text()))["address"]
        worker = [*dask, "worker", address, "--nthreads=1", "--no-nanny", *on_loopback]
        isolated = with_mount(f"mount -t tmpfs none {hidden}", worker)
        variables = os.environ | {"TMPDIR": str(hidden)}
        processes += [subprocess.Popen(isolated, cwd="/", env=variables, start_new_session=True) for _ in range(2)]
        yield address, processes[1:]
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@needs_namespaces
def test_dask_needs_no_shared_disk_and_bears_a_killed_worker_and_a_failing_store(
    tmp_path, tmp_path_factory, corpus, bucket, monkeypatch
):
    data, expected = corpus
    url = bucket.put(data, "data")
    bucket.failing_share = 1 / 20
    with dask_cluster(tmp_path, hidden=tmp_path_factory.getbasetemp()) as (address, workers):

        def kill_while_parsing(method, path):
            if method == "PUT" and path.endswith(".keys") and workers[0].poll() is None:
                os.killpg(workers[0].pid, signal.SIGKILL)

        bucket.before_request = kill_while_parsing
        monkeypatch.chdir(tmp_path)
        places = [f"--out={bucket.url}/out", f"--stage={bucket.url}/stage"]
        runner = ["--runner=DaskRunner", f"--runner-option=--dask_client_address={address}"]
        assert main(["preprocess", *(f"{url}/{source}" for source in SOURCES), *places, *runner]) == 0
        assert [worker.poll() for worker in workers] == [-signal.SIGKILL, None]

        with pytest.raises(SheError, match="Give --stage a URL"):
            options = [f"--dask_client_address={address}"]
            preprocess(Request([f"{url}/repos/r0"], "other", runner="DaskRunner", runner_options=options))
    assert bucket.failures >= 5
    bucket.failing_share = 0
    assert_same_rows(fetched(bucket, f"{bucket.url}/out", tmp_path / "out"), expected)
    assert not [name for name in bucket.files.find("bucket/stage") if "/jobs/" in name]


@needs_namespaces
@pytest.mark.skipif(not shutil.which("ip"), reason="It needs ip")
def test_the_portable_runner_gives_the_same_rows(tmp_path, corpus):
    """Beam's own job service listens on every interface, so it gets a network with only loopback."""
    data, expected = corpus
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    options = [f"--runner-option={option}" for option in ("--job_endpoint=embed", "--environment_type=LOOPBACK")]
    command = [SHE, "preprocess", *(data / source for source in SOURCES), "--out=out", "--runner=PortableRunner"]
    done = subprocess.run([*isolated, *command, *options], cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert_same_rows(Dataset.open(tmp_path / "out"), expected)


def test_a_rerun_reads_no_unchanged_object_and_misses_no_changed_one(tmp_path, corpus, bucket, monkeypatch):
    data, expected = corpus
    monkeypatch.setattr(cuts, "CUT_BYTES", 100_000)
    url = bucket.put(data, "data")
    request = Request([f"{url}/{source}" for source in SOURCES], tmp_path / "workspace", workers=1)

    def rerun():
        bucket.requests.clear()
        dataset = preprocess(request, tmp_path / "out", f"{bucket.url}/stage")
        return dataset, {path for method, path in bucket.requests if method == "GET" and "/data/" in path}

    assert_same_rows(rerun()[0], expected)
    assert rerun()[1] == set()
    changed = (data / "repos/r1/module_4.py").read_bytes().replace(b"Forget", b"Remove")
    bucket.files.pipe_file("bucket/data/repos/r1/module_4.py", changed)
    dataset, read = rerun()
    assert {path.rpartition("/")[0] for path in read} == {"/bucket/data/repos/r1"}
    assert {row["path"] for row in rows_of(dataset) if row["summary"].startswith("Remove")} == {"module_4.py"}


def test_a_url_is_replaced_only_if_it_is_ours_and_only_by_a_whole_dataset(tmp_path, bucket, monkeypatch):
    def write(files, out="out"):
        source = write_corpus(tmp_path / "source", files)
        return preprocess(Request([source], tmp_path / "workspace", workers=1), f"{bucket.url}/{out}")

    bucket.files.pipe_file("bucket/mine/train/part-0.parquet", b"Mine.")
    with pytest.raises(SheError, match="not a SHE dataset"):
        write(3, "mine")
    first = write(3)
    assert first.path == "s3://bucket/out"

    def refuse_the_card(method, path):
        assert not path.endswith("README.md")

    with monkeypatch.context() as patch, pytest.raises(TransientError, match="Cannot reach s3://bucket/out/"):
        patch.setattr(store, "_PAUSES", ())
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        patch.setattr("s3fs.S3FileSystem.retries", 1)
        patch.setattr(bucket, "before_request", refuse_the_card)
        write(4)
    assert len(rows_of(fetched(bucket, first.path, tmp_path / "kept"))) == 15
    second = fetched(bucket, write(4).path, tmp_path / "second")
    assert len(rows_of(second)) == 20
    assert {entry.name for entry in second.path.iterdir()} == {
        *("README.md", "manifest.json", "rejected", "train", "valid", "test")
    }


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--out=s3://typo/data", "its bucket does not exist"),
        ("--stage=s3://typo/stage", "its bucket does not exist"),
        ("--out=s3://key:s3cret@bucket/data", "--out takes no credentials"),
        ("--stage=nothing://bucket", "Cannot use nothing://bucket"),
        ("--stage=data/stage", "lies in --out"),
    ],
)
def test_a_place_that_will_not_do_gets_one_line(tmp_path, bucket, monkeypatch, capsys, option, message):
    monkeypatch.chdir(write_corpus(tmp_path / "source", files=3).parent)
    places = [option] if option.startswith("--out") else ["--out=data", option]
    assert main(["preprocess", "source", *places]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and "s3cret" not in line
    assert not bucket.files.exists("typo")


def test_a_worker_with_other_code_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "installed_code", lambda: "another")
    with pytest.raises(SheError, match="another release of SHE"):
        build(tmp_path, write_corpus(tmp_path / "source", files=3))


def test_the_manual_s_pipeline_gives_a_dataset_s_rows(tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/clusters.md").read_text(), re.S)
    expected = rows_of(build(tmp_path, write_corpus(tmp_path / "src", files=4)))
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    table = pq.read_table(list(tmp_path.glob("graphs*.parquet")))
    assert table.schema == ROW
    undecided = {"split": None, "holdout": False}
    assert {row["id"]: row | undecided for row in table.to_pylist()} == {row["id"]: row | undecided for row in expected}


def test_extract_graphs_counts_what_it_leaves_out():
    files = {"a.py": python_function(0).encode() + b"def bare(): pass\n", "b.py": b"\0", "notes.txt": b"Words."}
    pipeline = beam.Pipeline("FnApiRunner")
    pipeline | beam.Create([SourceFile("shop", path, content) for path, content in files.items()]) | ExtractGraphs()
    counters = pipeline.run().metrics().query()["counters"]
    counts = {each.key.metric.name: each.committed for each in counters if each.key.metric.namespace == "she"}
    assert counts == {"kept": 1, "no_comment": 1, "binary": 1, "other_language": 1}
