"""One workspace's Prefect server: who may use it, and how other workspaces fare when they are pointed at it."""

import base64
import errno
import fcntl
import http.server
import os
import re
import stat
import subprocess
import sys
import tarfile
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import psutil
import pytest

from flows.jobs.workspace import Workspace
from flows.server import PRIVACY, local_server, wait_until_ready
from schemas.errors import SheError
from schemas.io.credentials import hide
from tests.flows.test_prefect import background, prefect_client
from tests.support import SHE, TINY_ARGUMENTS, wait_for, write_corpus, write_files


def flock_as_on_nfs(file, operation, flock=fcntl.flock):
    """NFS turns `flock` into a lock on a range of bytes, which depends on how the file was opened."""
    access = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
    if (operation & fcntl.LOCK_SH and access == os.O_WRONLY) or (operation & fcntl.LOCK_EX and access == os.O_RDONLY):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    flock(file, operation)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It starts in a folder that holds an old password, which anyone can read."""
    folder = write_files(tmp_path_factory.mktemp("prefect"), {"password": "she:old"})
    hide("https://reader:s3cret@example.invalid/code.tar")
    with local_server(folder, [0]):
        address = (folder / "address").read_text()
        wait_until_ready(address, folder)
        password = (folder / "password").read_text().strip()
        variables = PRIVACY | {"PREFECT_API_URL": f"{address}/api", "PREFECT_API_AUTH_STRING": password}
        yield SimpleNamespace(folder=folder, address=address, password=password, variables=variables)


def test_the_server_admits_only_those_who_can_read_its_password(server):
    def status(password):
        auth = password and tuple(password.split(":"))
        return httpx.post(f"{server.address}/api/flows/", json={"name": "mine"}, auth=auth).status_code

    assert [status(None), status("she:old"), status(server.password)] == [401, 401, 201]
    assert stat.S_IMODE((server.folder / "password").stat().st_mode) == 0o600


def test_the_server_inherits_no_credentials_of_a_url(server):
    (process,) = [each for each in psutil.Process().children() if each.is_running() and is_in(each, server.folder)]
    assert "s3cret" not in str(process.environ())


def is_in(process, folder):
    return process.status() != psutil.STATUS_ZOMBIE and process.cwd() == str(folder)


def test_the_locks_work_on_nfs(server, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", flock_as_on_nfs)
    with local_server(server.folder, [0]) as joined:
        assert joined.address == server.address


def test_a_running_server_without_a_password_is_not_joined(tmp_path):
    write_files(tmp_path, {"address": "http://127.0.0.1:0"})
    with (tmp_path / "server.lock").open("a") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX)
        with pytest.raises(SheError, match="without a password"), local_server(tmp_path, [0]):
            pass


def test_the_doctor_names_the_variable_for_a_wrong_password(server):
    variables = os.environ | server.variables | {"PREFECT_API_AUTH_STRING": "she:wrong"}
    check = [sys.executable, "-c", "from flows.cli import doctor; doctor._server()"]
    errors = subprocess.run(check, env=variables, capture_output=True, text=True).stderr
    assert re.search("SheError: .* Set PREFECT_API_AUTH_STRING", errors)
    assert "she:wrong" not in errors


class Guarded(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers["Authorization"] == "Basic " + base64.b64encode(b"reader:s3cret").decode():
            return super().send_head()
        return self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.fixture
def client(server):
    with prefect_client(server.address, server.password) as client:
        yield client


def schedule(server, workspace, source, *options, env=None):
    command = [SHE, "schedule", source, "--name=src", f"--workspace={workspace.path}", *options]
    return background(*command, cwd=workspace.path.parent, env=server.variables | (env or {}))


def test_each_workspace_has_its_own_deployment_and_keeps_an_old_one(server, client, tmp_path):
    source = write_corpus(tmp_path / "src", files=1)
    old = Workspace(tmp_path / "old")
    new = Workspace(tmp_path / "new")
    old_id = client.create_deployment(
        client.create_flow_from_name("she"), "src", parameters={"workspace": str(old.path)}
    )
    with (
        schedule(server, old, source, "--interval=1e8") as (_, old_log),
        schedule(server, new, source, "--interval=1e8") as (_, new_log),
    ):
        wait_for(lambda: "Serving" in old_log.read_text() and "Serving" in new_log.read_text())
    deployments = {each.parameters["workspace"]: each for each in client.read_deployments()}
    assert deployments[str(old.path)].id == old_id
    assert deployments[str(old.path)].parameters["sources"] == [str(source)]
    assert f"as she/{deployments[str(new.path)].name} until" in new_log.read_text()


def test_one_scheduled_run_waits_and_only_its_download_gets_the_credentials(server, client, tmp_path, serve):
    from prefect.client.schemas.filters import FlowRunFilter

    with tarfile.open(tmp_path / "code.tar", "w") as archive:
        archive.add(write_corpus(tmp_path / "src"), "src")
    url = f"http://reader:s3cret@{serve(Guarded, directory=tmp_path)}/code.tar"
    tools = write_files(tmp_path / "bin", {"java": f"#!/bin/sh\nexport -p >> '{tmp_path}/java.env'\nexit 1\n"})
    (tools / "java").chmod(0o755)
    workspace = Workspace(tmp_path / "workspace")
    workspace.create()

    def has_cancelled_all_but_one():
        time.sleep(0.3)  # Leaves the server time for its own work.
        due = client.read_flow_runs(flow_run_filter=FlowRunFilter(expected_start_time={"before_": datetime.now(UTC)}))
        states = [each.state_type.name for each in due if each.parameters["workspace"] == str(workspace.path)]
        return "CANCELLED" in states and states.count("RUNNING") == states.count("SCHEDULED") == 1

    options = ["--interval=2", "--steps=2", *TINY_ARGUMENTS]
    with schedule(server, workspace, url, *options, env={"PATH": str(tools)}) as (_, log):
        with workspace.lock("flow-src"):  # It holds up the first run.
            wait_for(has_cancelled_all_but_one)
        wait_for(lambda: list(workspace.path.glob("runs/*/report.html")))
        keys = {"she-scores-src", "she-report-src"}
        keys |= {f"{key}-{workspace.key()}" for key in keys}
        wait_for(lambda: keys <= {artifact.key for artifact in client.read_artifacts()})
    assert "at capacity" not in log.read_text()
    assert "PREFECT__FLOW_RUN_ID" in (tmp_path / "java.env").read_text()
    for file in [*tmp_path.rglob("*"), *server.folder.glob("*")]:
        if file.is_file() and file.name != "password":
            assert b"s3cret" not in file.read_bytes(), file
            assert server.password.encode() not in file.read_bytes(), file
