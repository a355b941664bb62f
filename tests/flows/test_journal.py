"""The journal, the gate, the messages and the retention, around the stages and without Prefect."""

import http.server
import json
import logging
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from flows.jobs.request import Request
from flows.jobs.stages import run_job
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from flows.nightly import journal as journal_module
from flows.nightly.attempts import Witness, attempt_job
from flows.nightly.duties import Duties
from flows.nightly.journal import KILLED, Journal, now
from flows.nightly.tracking import log_to_mlflow
from schemas.errors import SheError
from tests.flows.s3_server import serving
from tests.support import TINY, write_corpus

EVERY_OUTCOME = ["finished", "unchanged", "failed", "cancelled"]


def start_webhook(serve, status=200):
    """Returns its Apprise URL, which holds a secret, and the list of the messages that it gets."""
    messages = []

    class Webhook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    return f"json://{serve(Webhook)}/hooks/s3cret", messages


@pytest.fixture(scope="module")
def original(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("journal")
    return run_stages(folder, write_corpus(folder / "src"), train__steps=4)


@pytest.fixture
def run(original, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    return Run(Workspace(shutil.copytree(original.workspace.path, tmp_path / "she-workspace")), original.id)


@pytest.fixture
def job(original, run):
    source = original.workspace.path.with_name("src")
    return Request([source], run.workspace.path, "src", settings=TINY | {"train.steps": 4}, workers=1)


def attempt(job, work=run_job, **duties):
    return attempt_job(job, work, Duties(notify_on=EVERY_OUTCOME, **duties), Witness())


def fail(job, error, **duties):
    def work(_):
        raise error

    with pytest.raises(type(error)):
        attempt(job, work, **duties)


def failed_checks(cli, *options):
    return cli("check", *options, status=1).rpartition("checks: ")[2].strip(".\n")


def test_a_killed_attempt_reads_as_failed_and_is_told_once(job, run, cli, serve):
    program = (
        "from flows.jobs.workspace import Workspace; from flows.nightly.journal import Journal\n"
        "journal = Journal(Workspace(), 'src')\n"
        "with journal.lock(): journal.begin(); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert cli("runs", "--all", "--json")[-1]["outcome"] == "running"
        assert cli("check", "--json")["passed"]
        process.kill()
    killed = cli("runs", "--all", "--json")[-1]
    assert (killed["outcome"], killed["reason"], killed["ended"]) == ("failed", KILLED, None)
    assert failed_checks(cli) == "attempt"

    url, messages = start_webhook(serve)
    for _ in range(2):
        attempt(job, lambda _: run, notify=[url])
    titles = ["SHE src: failed", "SHE src: unchanged, after a failure", "SHE src: unchanged"]
    assert [message["title"] for message in messages] == titles


def test_a_cancelled_attempt_hides_no_failure_and_a_fault_leaves_its_traceback(job, cli):
    fail(job, ValueError("https://reader:s3cret@example.invalid/a\nis odd"))
    fail(job, KeyboardInterrupt())
    _, failed, cancelled = cli("runs", "--all", "--json")
    assert failed["reason"] == "Unexpected ValueError: https://example.invalid/a is odd"
    log = Path(failed["log"]).read_text()
    assert "Traceback" in log and "s3cret" not in log
    assert cancelled["outcome"] == "cancelled"
    assert failed_checks(cli) == "attempt"
    assert failed["reason"] in cli("runs", "--all")
    assert cli("runs", "--all", "--csv").startswith("attempt_id,started,ended,outcome,reason,")


def test_a_job_that_is_refused_at_once_is_in_the_journal(job, cli):
    assert "Unknown preset" in cli("run", *job.sources, "--preset=slow", status=1)
    assert "does not exist" in cli("run", "gone", "--name=src", status=1)
    assert "does not exist" in cli("run", "of-no-series", status=1)
    assert [row["outcome"] for row in cli("runs", "--all", "--json")] == [None, "failed", "failed"]


def test_a_named_series_keeps_the_failures_before_its_first_run(job, tmp_path, cli):
    (tmp_path / "bare").mkdir()
    for _ in range(2):
        with pytest.raises(SheError, match="holds no code"):
            attempt(replace(job, sources=[tmp_path / "bare"], name="new"))
    assert [row["outcome"] for row in cli("runs", "--all", "--json", "--name=new")] == ["failed"] * 2
    assert failed_checks(cli, "--name=new") == "attempt, result"
    assert "Choose one with --name" in cli("check", status=1)


def test_the_gate_reads_scores_and_age(job, run, cli, monkeypatch):
    score = run.metrics()["systems"]["she"]["rouge_l"]
    assert cli("check", f"--min=rouge_l={score}", "--max-age=1h", "--json")["passed"]
    assert failed_checks(cli, f"--min=rouge_l={score + 0.01}", "--min=bleu=0", "--min=rouge=0") == "rouge_l, rouge"
    later = now() + timedelta(hours=37)
    monkeypatch.setattr(journal_module, "now", lambda: later)
    monkeypatch.setattr("flows.nightly.gate.now", lambda: later)
    assert failed_checks(cli, "--max-age=36h") == "age"
    attempt(job, lambda _: run)
    assert cli("check", "--max-age=1m", "--json")["passed"]
    assert "as in 36h" in cli("check", "--max-age=36", status=2)
    assert "as in rouge_l=30" in cli("check", "--min=rouge_l=nan", status=2)


def test_the_gate_fails_a_run_that_is_worse_than_the_champion(job, run, cli):
    good = attempt(replace(job, settings=job.settings | {"train.steps": 120}))
    cli("promote", good.id)
    assert cli("check", "--json")["passed"]
    assert attempt(job, keep=1) == run  # The job goes back to the older and poorer run, which pruning must spare.
    assert failed_checks(cli) == "champion"
    cli("promote", run.id)
    assert cli("prune", "--keep=1", "--json") == []

    rows = cli("runs", "--json")
    assert [row["settings"] for row in rows] == ["train.steps=4", "train.steps=120"]
    assert [rows[1]["rouge_l_low"], rows[1]["rouge_l_high"]] == good.metrics()["intervals"]["she"]["rouge_l"]
    assert rows[1]["valid_bleu"] == max(point["valid_bleu"] or 0 for point in good.training()["curve"])


def test_a_lost_message_is_a_warning_without_its_url(job, run, serve, caplog):
    caplog.set_level(logging.DEBUG)
    refusing, _ = start_webhook(serve, status=403)
    url, messages = start_webhook(serve)
    attempt(job, lambda _: run, notify=[refusing, url], workspace_url="https://example.invalid/she/")
    assert f"Report: https://example.invalid/she/runs/{run.id}/report.html" in messages[0]["message"]
    (record,) = Journal(run.workspace, "src").newest_first()
    assert record["outcome"] == "unchanged"
    assert record["warnings"] == ["The message to entry 1 of schedule.notify was not delivered. Check that URL."]
    assert "s3cret" not in caplog.text


def test_those_who_hear_only_of_failures_hear_of_the_recovery(job, run, serve):
    url, messages = start_webhook(serve)
    duties = Duties(notify=[url], notify_on=["failed"])
    fail(job, SheError("It broke."))
    for _ in range(2):
        attempt_job(job, lambda _: run, duties, Witness())
    assert [message["title"] for message in messages] == ["SHE src: unchanged, after a failure"]


def test_equal_shards_and_weights_are_stored_once_and_outlast_their_first_run(job, run, tmp_path, cli):
    source = shutil.copytree(job.sources[0], tmp_path / "src")
    with (source / "module_0.py").open("a") as file:
        file.write("def undocumented(a):\n    return a\n")
    second = attempt(replace(job, sources=[source]))
    assert second.dataset_path != run.dataset_path
    weights = second.model_path / "model.safetensors"
    assert weights.samefile(run.model_path / weights.name)
    assert {shard.stat().st_nlink for shard in second.dataset_path.glob("[tv]*/*.parquet")} == {2}
    assert [file.stat().st_nlink for file in second.dataset_path.glob("rejected/*")] == [1]
    cli("prune", "--keep=1")
    assert run.workspace.runs() == [second] and weights.stat().st_nlink == 1
    assert cli("evaluate", "--set=search.beam=1", "--json")["rows"] == second.metrics()["rows"]


def test_old_attempts_go_but_the_last_good_one_stays(job, run, monkeypatch):
    start = now()
    for day in range(6):
        for module in ("journal", "retention", "attempts"):
            monkeypatch.setattr(f"flows.nightly.{module}.now", lambda day=day: start + timedelta(hours=25 * day))
        if day < 2:
            attempt(job, lambda _: run, journal_days=2)
        else:
            fail(job, SheError(f"Day {day}"), journal_days=2)
    journal = Journal(run.workspace, "src")
    assert [each["reason"][:5] for each in journal.newest_first()] == ["Day 5", "Day 4", "The d"]
    assert len(list(journal.path.iterdir())) == 6
    assert Series(run.workspace, "src").champion() == run


@pytest.mark.skipif("SHE_TEST_MLFLOW" not in os.environ, reason="SHE_TEST_MLFLOW does not name an MLflow server")
def test_mlflow_shows_a_run_once(run):
    url = os.environ["SHE_TEST_MLFLOW"]
    for _ in range(2):
        log_to_mlflow(run, url)
    from mlflow import MlflowClient

    client = MlflowClient(url)
    (logged,) = client.search_runs([client.get_experiment_by_name("src").experiment_id], f"run_name = '{run.id}'")
    assert logged.data.metrics["rouge_l"] == run.metrics()["systems"]["she"]["rouge_l"]
    assert logged.data.params["train.steps"] == "4"
    assert len(client.get_metric_history(logged.info.run_id, "loss")) == len(run.training()["curve"])


def test_another_machine_reads_the_journal_in_a_bucket(tmp_path, monkeypatch, cli):
    with serving() as (_, s3):
        s3.mkdir("team")
        job = Request([write_corpus(tmp_path / "src", files=1)], "s3://team/she", "src")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
        fail(job, SheError("It broke."))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "second"))
        (row,) = cli("runs", "--all", "--json", "--workspace=s3://team/she")
        assert (row["outcome"], row["reason"]) == ("failed", "It broke.")
        assert b"It broke." in s3.cat(row["log"])
        assert failed_checks(cli, "--workspace=s3://team/she") == "attempt, result"
