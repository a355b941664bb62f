"""Workspaces, datasets and models in a bucket. Each cache folder stands for a machine."""

import os
import subprocess
import threading
import uuid

import pytest
import torch

from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from flows.jobs.stages import run_job
from flows.jobs.storage.remote import bucket, leases
from flows.jobs.storage.remote.bucket import Conflict
from flows.jobs.storage.series import Series, join_series
from flows.jobs.workspace import Workspace
from pipelines import store as stored_paths
from pipelines.dataset.splitting.ledger import Ledger
from schemas.dataset import Dataset
from schemas.errors import SheError, TransientError
from schemas.io.files import write_text
from she_model.data.streaming import read_split
from she_model.metrics import meteor_jar
from tests.flows.s3_server import KEY, SECRET, error, serving
from tests.support import SHE, TINY, TINY_ARGUMENTS, wait_for, write_corpus

STEPS = 6
TRAINING = [*TINY_ARGUMENTS, f"--steps={STEPS}"]


@pytest.fixture(scope="module")
def served():
    with serving() as (store, s3):
        s3.mkdir("team")
        yield store, s3


@pytest.fixture
def store(served):
    served[0].behave()
    yield served[0]
    served[0].behave()


@pytest.fixture
def s3(served):
    return served[1]


@pytest.fixture
def url(served):
    return f"s3://team/{uuid.uuid4().hex}"


@pytest.fixture(autouse=True)
def move_to(tmp_path, monkeypatch):
    """What follows happens on the machine of this name."""

    def move(machine):
        (tmp_path / machine).mkdir(exist_ok=True)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / machine))
        monkeypatch.chdir(tmp_path / machine)

    move("first")
    return move


def request_for(source, workspace):
    settings = TINY | {"train.steps": STEPS}
    return Request([str(source)], str(workspace), settings=settings, workers=1)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus") / "src")


@pytest.fixture(scope="module")
def jobs(served, source, tmp_path_factory):
    """One job in a folder, and the same in a store that fails one request in twenty."""
    store, _ = served
    folder = tmp_path_factory.mktemp("jobs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        local = run_job(request_for(source, folder / "workspace"))
        store.fails_every = 20
        remote = run_job(request_for(source, "s3://team/she"))
    assert store.failures >= 10
    store.behave()
    return local, remote


def weights_of(run):
    return (run.model_path / "model.safetensors").read_bytes()


def names_below(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def test_a_store_that_fails_one_request_in_twenty_loses_nothing(jobs):
    local, _ = jobs
    workspace = Workspace("s3://team/she")
    (run,) = workspace.runs()
    assert Series(workspace, "src").champion() == run
    assert run.record["dataset_path"] == local.record["dataset_path"]
    assert weights_of(run) == weights_of(local)
    assert run.predictions() == local.predictions()
    run.fetch()
    without_times = [{name.partition(".tfevents")[0] for name in names_below(each.path)} for each in (run, local)]
    assert without_times[0] == without_times[1]
    ledger = workspace.fetch(workspace.series_path("src") / "ledger")
    assert names_below(ledger) == {"000000.parquet"}
    assert not any(map(workspace.is_locked, ["series", "runs", "index", "data-src", f"run-{run.id}"]))


def test_the_bucket_holds_no_credentials_and_no_scratch_files_and_the_machine_no_shards(jobs, s3):
    _, run = jobs
    for name, content in s3.cat(s3.find("team/she")).items():
        assert not any(secret.encode() in content for secret in (KEY, SECRET, str(run.workspace.path))), name
        assert not any(part in name for part in ("scratch", "partial", "checkpoint"))
    assert not list(run.workspace.path.rglob("part-*.parquet"))
    assert not list(run.workspace.path.glob("series/*/stage"))


def test_another_machine_lists_the_runs_and_pulls_a_report_without_a_write_or_a_model(jobs, store, cli, tmp_path):
    _, run = jobs
    (row,) = cli("runs", "--workspace=s3://team/she", "--json")
    assert row["report"] == f"s3://team/she/runs/{run.id}/report.html"
    assert cli("report", "--workspace=s3://team/she", "--out=pulled") == f"{tmp_path}/first/pulled/report.html\n"
    assert (tmp_path / "first/pulled/report.html").read_bytes() == run.results().page_path.read_bytes()
    assert not [path for method, path in store.requests if method not in ("GET", "HEAD") or "safetensors" in path]


def test_exports_and_reports_go_to_a_url_and_never_over_other_files(jobs, store, s3, cli, url):
    local, _ = jobs
    place = f"--workspace={local.workspace.path}"
    assert cli("export", place, f"--out={url}/model", "--with-training-text") == f"{url}/model\n"
    assert [path for method, path in store.requests if method == "PUT"][-1].endswith("/model/config.json")
    assert s3.cat(f"{url}/model/model.safetensors") == weights_of(local)
    s3.pipe(f"{url}/model/notes.txt", b"mine")
    assert "holds other files" in cli("export", place, f"--out={url}/model", status=1)
    cli("report", place, f"--out={url}/report")
    assert s3.cat(f"{url}/report/report.md") == local.results().markdown_path.read_bytes()


def test_a_killed_training_goes_on_elsewhere_to_the_same_weights(jobs, store, cli, url, move_to, monkeypatch, caplog):
    local, remote = jobs
    command = ["train", remote.dataset().path, f"--workspace={url}", *TRAINING]

    def kill_at_third_checkpoint(request):
        if sum(method == "PUT" and "checkpoint" in path for method, path in store.requests) == 3:
            worker.kill()
            store.intercept = lambda _: None
            return error(500, "InternalError")
        return None

    store.intercept = kill_at_third_checkpoint
    with subprocess.Popen(
        [SHE, *command], env=os.environ | {"PATH": "", "OMP_NUM_THREADS": str(torch.get_num_threads())}
    ) as worker:
        assert worker.wait(400) == -9

    move_to("second")
    (run,) = Workspace(url).runs()
    assert run.is_locked and not run.is_trained
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1)
    with caplog.at_level("INFO", "she"):
        assert cli(*command) == f"{run.id}\n"
    assert "Resuming at step 2." in caplog.text

    move_to("first")  # Its own, later checkpoint was never stored, and goes.
    (run,) = Workspace(url).runs()
    assert weights_of(run) == weights_of(local)
    run.fetch()
    assert not list(run.path.glob("checkpoint*"))


def test_a_dataset_at_a_url_is_scored_on_and_its_damage_is_named(jobs, s3, cli, url):
    local, _ = jobs
    s3.put(f"{local.dataset_path}/", url, recursive=True)
    scores = cli("evaluate", f"--on={url}", "--split=valid", f"--workspace={local.workspace.path}", "--json")
    assert scores["rows"] == local.dataset().rows("valid")
    (shard,) = Dataset.open(url).shard_addresses("test")
    content = s3.cat(shard)
    s3.pipe(shard, content[:60] + bytes(20) + content[80:])
    with pytest.raises(SheError, match=f"{shard} is missing or damaged"):
        list(read_split(Dataset.open(url), "test", ["id"]))
    s3.rm(f"{url}/manifest.json")
    assert "is not a dataset" in cli("train", url, status=1)


def test_of_two_jobs_that_race_for_a_ledger_one_stops_and_then_builds_on_the_other(url, tmp_path, move_to, monkeypatch):
    requests = [
        Request([str(write_corpus(tmp_path / name, files=10, start=start))], url, "both", workers=1)
        for name, start in (("slow", 0), ("quick", 10))
    ]
    append = Ledger.append
    winner = []

    def be_overtaken(ledger, entries):
        append(ledger, entries)
        monkeypatch.setattr(Ledger, "append", append)
        with monkeypatch.context() as patch:
            patch.setattr(leases, "LEASE_SECONDS", -1)  # The first job seems dead.
            move_to("second")
            winner.append(preprocess(requests[1]))
        move_to("first")

    def pages():
        workspace = Workspace(url)
        workspace.fetch(workspace.series_path("both") / "ledger")
        return [page.read_bytes() for page in Ledger(workspace.series_path("both")).pages()]

    monkeypatch.setattr(Ledger, "append", be_overtaken)
    with pytest.raises(TransientError, match="Another job has taken over"):
        preprocess(requests[0])
    (winners_page,) = pages()
    assert Dataset.open(winner[0].path).checked_shards("train")
    preprocess(requests[0])
    move_to("third")
    assert len(pages()) == 2 and pages()[0] == winners_page


def crown(workspace, name):
    series = Series(workspace, "app")
    record = series.record()
    record["champions"].append(name)
    series.save(record)


@pytest.mark.parametrize("before", [[], ["earlier"]], ids=["first champion", "later champion"])
def test_the_condition_alone_guards_the_champion(url, move_to, before):
    first = Workspace(url)
    move_to("second")
    second = Workspace(url)
    with first.lock("champion-app"):
        for name in before:
            crown(first, name)
    with pytest.raises(Conflict, match="champion.json"), first.lock("one lock"):
        crown(first, "loser")
        with second.lock("another lock"):
            crown(second, "winner")
        first.refresh()
    assert Series(first, "app").record()["champions"] == [*before, "winner"]


def test_writers_on_several_machines_take_turns(url, move_to, monkeypatch):
    monkeypatch.setattr(leases, "_WAITING_SECONDS", 0.1)

    def crown_twice(workspace, machine):
        for turn in "12":
            with workspace.lock("champion-app"):
                crown(workspace, machine + turn)

    writers = []
    for machine in "abc":
        move_to(machine)
        writers.append(threading.Thread(target=crown_twice, args=(Workspace(url), machine)))
        writers[-1].start()
    for writer in writers:
        writer.join()
    assert sorted(Series(Workspace(url), "app").record()["champions"]) == ["a1", "a2", "b1", "b2", "c1", "c2"]


def test_a_living_holder_renews_its_lease(url, store, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWAL_SECONDS", 0.05)
    workspace = Workspace(url)
    with workspace.lock("long"):
        wait_for(lambda: sum(method == "PUT" and "long.lock" in path for method, path in store.requests) > 3)
        assert workspace.is_locked("long")
    assert not workspace.is_locked("long")


def test_the_journal_of_a_failed_job_is_stored_and_its_other_files_are_not(url, move_to):
    workspace = Workspace(url)
    journal = join_series(workspace, ["app"], None).path / "journal"
    with pytest.raises(SheError), workspace.lock("flow-app"):
        write_text(journal / "1.log", "Began.\n")
        workspace.commit(journal)
        write_text(journal / "1.log", "Began.\nFailed.\n")
        write_text(journal / "1.json", "{}")
        crown(workspace, "half done")
        raise SheError("The source is gone.")
    move_to("second")
    series = Series(Workspace(url), "app")
    assert names_below(series.path) == {"series.json", "journal/1.json", "journal/1.log"}
    assert (series.path / "journal/1.log").read_text() == "Began.\nFailed.\n"
    series.workspace.remove(series.path / "journal/1.log")
    workspace.refresh()
    assert names_below(journal) == {"1.json"}


def test_a_model_that_is_stored_in_part_is_no_model(jobs, store, s3, url, move_to, monkeypatch):
    local, _ = jobs
    monkeypatch.setattr(stored_paths, "_PAUSES", ())
    workspace = Workspace(url)
    run = type(local)(workspace, local.id)
    with workspace.lock("runs"):
        run.create(local.record, local.settings)
    store.intercept = lambda request: error(400, "BadDigest") if request.path.endswith("training.json") else None
    with pytest.raises(TransientError), run.lock(), run.saving_model(local.training()) as folder:
        (folder / "model.safetensors").write_bytes(b"first")
    assert s3.exists(f"{url}/runs/{run.id}/model/model.safetensors")
    assert not run.is_trained

    store.behave()
    monkeypatch.setattr(bucket, "_ONE_REQUEST_BYTES", 4)  # As for a large file.
    move_to("second")
    (run,) = Workspace(url).runs()
    with run.lock():
        assert not run.is_trained
        with run.saving_model(local.training()) as folder:
            (folder / "model.safetensors").write_bytes(b"second")
    move_to("third")
    assert weights_of(*Workspace(url).runs()) == b"second"


def test_pruning_removes_a_run_from_the_bucket_and_a_cleared_cache_removes_nothing(jobs, s3, cli, url, move_to):
    _, remote = jobs
    s3.copy("team/she/", url, recursive=True)
    workspace = Workspace(url)
    (run,) = workspace.runs()
    later = type(run)(workspace, "20990101-000000-abcdef")
    with workspace.lock("runs"):
        later.create(run.record | {"id": later.id, "created": "2099-01-01T00:00:00+00:00"}, run.settings, run)
        run.record_path.unlink()
    move_to("second")
    cli("promote", later.id, f"--workspace={url}")
    assert s3.exists(f"{url}/runs/{remote.id}/run.json")
    cli("prune", "--keep=1", f"--workspace={url}")
    assert not s3.find(f"{url}/runs/{remote.id}")
    workspace.refresh()
    assert workspace.runs() == [later]
    assert later.dataset().checked_shards("train")


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
def test_a_store_that_ignores_a_condition_is_refused(store, s3, cli, source, url, header):
    store.ignored_headers = [header]
    (line,) = cli("preprocess", source, "--out=data", f"--workspace={url}", status=1).splitlines()
    assert "does not honour conditional writes" in line
    assert [name.rpartition("/")[2] for name in s3.find(url)] == [".she-workspace"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("runs --workspace=memory://she", "conditional writes only over S3's API"),
        ("runs --workspace=s3://typo/she", "there is no bucket typo"),
        ("runs --workspace=s3://team", "holds other files"),
        ("runs --workspace=s3://key:s3cret@team/she", "takes no credentials"),
        ("train s3://key:s3cret@team/data", "takes no credentials"),
        ("export --workspace=s3://team/she --out=s3://key:s3cret@team/model", "takes no credentials"),
        ("report --workspace=s3://team/she --out=s3://typo/report", "its bucket does not exist"),
    ],
)
def test_a_place_that_will_not_do_gets_one_line(jobs, s3, cli, arguments, expected):
    (line,) = cli(*arguments.split(), status=1).splitlines()
    assert expected in line
    assert "s3cret" not in line
    assert not s3.exists("typo")
    assert set(os.listdir()) <= {"she"}  # The cache.


def test_a_model_at_a_url_describes_as_it_does_in_a_folder(jobs, cli, source):
    local, remote = jobs
    command = ["describe", source / "module_0.py", "--json"]
    expected = cli(*command, f"--run={local.path}")
    assert cli(*command, f"--run=s3://team/she/runs/{remote.id}") == expected
    assert cli(*command, "--workspace=s3://team/she") == expected
    assert "holds no model" in cli(*command, "--run=s3://team/nothing", status=1)
