"""The flow against real Prefect servers and workers, all on loopback."""

import http.server
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from flows.jobs.history import history
from flows.jobs.workspace import Workspace
from flows.server import PRIVACY
from tests.support import SHE, TINY, TINY_ARGUMENTS, commit_all, she, wait_for, write_corpus, write_files

USERS_OWN_CODE = {f"{name}/__init__.py": "raise SystemExit(9)" for name in ("schemas", "pipelines", "flows", "uvicorn")}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user's folder, with a space in its name and packages named like ours. Without Java, runs are quicker."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return write_files(tmp_path / "my project", USERS_OWN_CODE)


@contextmanager
def background(*command, cwd, env=None):
    log = cwd / f"{len(list(cwd.glob('*.log')))}.log"
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, command)),
            cwd=cwd,
            env=os.environ | (env or {}),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process, log
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text()[-4000:])


def listening(process):
    found = set()
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            found |= {connection.laddr.ip for connection in each.net_connections() if connection.status == "LISTEN"}
    return found


def prefect_client(address, password=None):
    os.environ.update(PRIVACY)
    from prefect.client.orchestration import SyncPrefectClient

    return SyncPrefectClient(f"{address}/api", auth_string=password)


def test_two_runs_started_together_share_one_result(home):
    command = [SHE, "run", write_corpus(home / "src"), "--steps=5", "--json", *TINY_ARGUMENTS]
    jobs = [
        psutil.Popen(command, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(2)
    ]
    addresses = wait_for(lambda: listening(jobs[0]) | listening(jobs[1]))
    outputs = [job.communicate(timeout=240) for job in jobs]
    assert [job.returncode for job in jobs] == [0, 0], outputs
    assert addresses == {"127.0.0.1"}
    (run,) = Workspace(home / "she-workspace").runs()
    assert [json.loads(out) for out, _ in outputs] == [run.metrics()] * 2
    assert not any("Traceback" in errors or "Error" in errors for _, errors in outputs)
    wait_for(lambda: not (home / "she-workspace/prefect/address").exists())
    with sqlite3.connect(home / "she-workspace/prefect/prefect.db") as database:
        assert database.execute("select state_name, count(*) from task_run group by 1").fetchall() == [("Completed", 8)]


class Flaky(http.server.SimpleHTTPRequestHandler):
    failures = 0

    def do_GET(self):
        Flaky.failures -= 1
        self.send_error(503) if Flaky.failures >= 0 else super().do_GET()

    def log_message(self, *_):
        pass


def test_a_download_is_retried_and_its_credentials_reach_no_record(home, tmp_path, serve):
    with tarfile.open(tmp_path / "code.tar", "w") as archive:
        archive.add(write_corpus(tmp_path / "src"), "src")
    url, Flaky.failures = f"http://reader:s3cret@{serve(Flaky, directory=tmp_path)}/code.tar?key=s3cret", 1
    done = she("run", url, "--steps=2", f"--publish={tmp_path / 'published'}", *TINY_ARGUMENTS, cwd=home)
    assert Flaky.failures < 0
    assert len(list(tmp_path.glob("published/*/report.html"))) == 1
    with sqlite3.connect(home / "she-workspace/prefect/prefect.db") as database:
        attempts = dict(database.execute("select name, run_count from task_run"))
        logged = dict(
            database.execute("select message, task_run.name from log join task_run on task_run.id = task_run_id")
        )
    assert attempts == {"preprocess": 2, "train": 1, "evaluate": 1, "report": 1, "publish": 1}
    assert logged[f"Published to {next(tmp_path.glob('published/*'))}."] == "publish"
    assert "s3cret" not in done.stdout + done.stderr
    assert not [
        file
        for file in tmp_path.rglob("*")
        if file.is_file() and b"s3cret" in file.read_bytes() and "bin" not in file.parts
    ]


def test_a_schedule_follows_its_source_and_recovers_from_a_kill(home, tmp_path):
    origin, workspace = write_corpus(tmp_path / "origin"), Workspace(home / "she-workspace")
    commits = [commit_all(origin)]
    command = [SHE, "schedule", f"git+file://{origin}", "--interval=12", "--steps=200", *TINY_ARGUMENTS]

    def started(log):
        return wait_for(lambda: re.search(r"UI is at (\S+),", log.read_text()))[1]

    def signed_in(log):
        password_file = wait_for(lambda: re.search(r"paste the whole line in (.*)\.\n", log.read_text()))[1]
        return prefect_client(started(log), Path(password_file).read_text().strip())

    def finished_runs():
        return list(workspace.path.glob("runs/*/report.html"))

    with background(*command, cwd=home) as (scheduler, log):
        address = started(log)
        assert "Prefect" in httpx.get(address, headers={"Accept": "text/html"}, follow_redirects=True).text
        assert httpx.get(f"{address}/api/health", headers={"Host": "other.example"}).status_code == 400
        assert httpx.post(f"{address}/api/deployments/filter").status_code == 401
        assert "on a schedule already" in she(*command[1:], cwd=home, check=False).stderr
        wait_for(finished_runs)
        assert listening(scheduler) == {"127.0.0.1"}
        commits.append(commit_all(write_corpus(origin, files=5, start=30)))
        wait_for(lambda: list(workspace.path.glob("runs/*/checkpoint.safetensors")))
    assert len(finished_runs()) == 1

    with background(*command, cwd=home) as (scheduler, log), signed_in(log) as client:
        wait_for(lambda: len(finished_runs()) == 2)
        listed = json.loads(she("runs", "--json", cwd=home).stdout)
        assert [run.record["dataset"]["sources"][0]["revision"] for run in workspace.runs()] == commits
        for run, row in zip(workspace.runs(), listed, strict=True):

            def artifacts(run=run):
                found = {each.type: each.data for each in client.read_artifacts() if run.id in each.description}
                return len(found) == 2 and found

            assert json.loads(wait_for(artifacts)["table"])[0]["rouge_l"] == row["rouge_l"]
            assert artifacts()["markdown"] == (run.path / "report.md").read_text()
        assert (workspace.path / "prefect/password").read_text().strip() not in log.read_text()
        assert "Resuming at step" in log.read_text()
        assert {"Completed", "Crashed"} <= {flow_run.state_name for flow_run in client.read_flow_runs()}

        origin.rename(tmp_path / "moved")
        (failed, *_) = wait_for(lambda: [each for each in client.read_flow_runs() if each.state_name == "Failed"])
        assert "Cannot fetch" in failed.state.message
        assert len(workspace.runs()) == 2
        scheduler.terminate()
        scheduler.wait(60)
    wait_for(lambda: not (workspace.path / "prefect/address").exists())


class Announcements(http.server.BaseHTTPRequestHandler):
    received = ()

    def do_POST(self):
        Announcements.received += (self.rfile.read(int(self.headers["Content-Length"])).decode(),)
        self.send_response(200)
        self.end_headers()


def test_the_stages_run_on_two_work_pools_of_the_users_server(home, tmp_path, request, serve):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, prefect = f"http://127.0.0.1:{port}", [sys.executable, "-P", "-m", "prefect"]
    variables = PRIVACY | {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_WORKER_QUERY_SECONDS": "1",
        "SHE_SOURCE": str(write_corpus(tmp_path / "src")),
        "SHE_WORKSPACE": str(tmp_path / "shared"),
        "SHE_WEBHOOK": f"http://{serve(Announcements)}/",
    }
    assert "does not answer" in she("run", tmp_path / "src", cwd=home, env=variables, check=False).stderr

    def call(*command):
        done = subprocess.run(
            command, cwd=home, env=os.environ | variables, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{address}/api/health").is_success

    def worker(pool):
        return background(*prefect, "worker", "start", "--pool", pool, "--type", "process", cwd=home, env=variables)

    shutil.copy(request.config.rootpath / "prefect.yaml", home)
    (automation,) = re.findall(
        r"```python\n(.*?Automation.*?)```",
        (request.config.rootpath / "docs/schedules.md").read_text().split("## Announcing")[1],
        re.S,
    )[:1]
    with background(
        *prefect, "server", "start", "--host=127.0.0.1", f"--port={port}", "--no-ui", cwd=home, env=variables
    ):
        wait_for(answers)
        with worker("she-cpu"), worker("she-gpu"), prefect_client(address) as client:
            from prefect.client.schemas.actions import WorkPoolUpdate

            wait_for(lambda: len(client.read_work_pools()) == 2)
            client.update_work_pool("she-cpu", WorkPoolUpdate(concurrency_limit=2, is_paused=True))
            call(sys.executable, "-P", "-c", automation)
            shutil.copy(home / "prefect.yaml", tmp_path)
            subprocess.run(
                [*prefect, "--no-prompt", "deploy", "--all"], cwd=tmp_path, env=os.environ | variables, check=True
            )
            nightly = client.read_deployment_by_name("she/nightly").id
            settings = TINY | {"train.steps": 5}
            call(*prefect, "deployment", "run", "she/nightly", "--param", f"settings={json.dumps(settings)}")
            client.create_flow_run_from_deployment(nightly, parameters={"settings": settings})
            overlapping = [each.id for each in client.read_flow_runs() if not each.auto_scheduled]
            client.update_work_pool("she-cpu", WorkPoolUpdate(is_paused=False))

            def outcomes():
                states = [client.read_flow_run(each).state for each in overlapping]
                time.sleep(0.5)
                return all(state.is_final() for state in states) and sorted(state.name for state in states)

            assert wait_for(outcomes, 300) == ["Cancelled", "Completed"]
            done = {
                each.name: each.work_pool_name for each in client.read_flow_runs() if each.state_name == "Completed"
            }
            assert {
                "preprocess": "she-cpu",
                "train": "she-gpu",
                "evaluate": "she-gpu",
                "report": "she-cpu",
            }.items() <= done.items()
            assert "Completed" in wait_for(lambda: Announcements.received)[0]
    assert history(Workspace(tmp_path / "shared"))["champion"].to_pylist() == [True]
    assert not (tmp_path / "shared" / "prefect").exists()
