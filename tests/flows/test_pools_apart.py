"""Work pools that have nothing in common but a bucket and a Prefect server, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pytest

from flows.server import PRIVACY
from tests.flows.s3_server import KEY, SECRET, serving
from tests.flows.test_prefect import background, prefect_client
from tests.support import TINY, she, wait_for, write_corpus

PREFECT = [sys.executable, "-P", "-m", "prefect"]
WORKSPACE = "s3://pools/she"


@pytest.mark.skipif(not os.environ.get("SHE_SLOW_TESTS"), reason="It takes minutes. SHE_SLOW_TESTS=1 runs it")
def test_the_flow_runs_twice_on_two_workers_and_a_third_machine_pulls_both_reports(tmp_path, request):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"

    def machine(name):
        """Its folder and its variables. It has no Java, which makes scoring quicker."""
        home = tmp_path / name
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        folders = {"HOME": "", "XDG_CACHE_HOME": "cache", "PREFECT_HOME": "prefect", "HF_HOME": "hf", "TMPDIR": "tmp"}
        variables = {variable: str(home / folder) for variable, folder in folders.items()}
        variables |= {"PATH": "", "PREFECT_API_URL": f"{address}/api", "PREFECT_WORKER_QUERY_SECONDS": "2"}
        return {"cwd": home, "env": PRIVACY | variables}

    def answers():
        time.sleep(0.5)
        with suppress(httpx.TransportError):
            return httpx.get(f"{address}/api/health").is_success

    def worker(pool):
        return background(*PREFECT, "worker", "start", "--pool", pool, "--type", "process", **machine(pool))

    def night(client, **corpus):
        s3.put(f"{write_corpus(tmp_path / 'src', **corpus)}/", "pools/src", recursive=True)
        shutil.rmtree(tmp_path / "src")
        parameters = {"settings": TINY | {"train.steps": 3, "train.warm_start": True}, "workers": 1}
        nightly = client.read_deployment_by_name("she/nightly").id
        started = client.create_flow_run_from_deployment(nightly, parameters=parameters).id
        wait_for(lambda: time.sleep(1) or client.read_flow_run(started).state.is_final(), 900)
        assert client.read_flow_run(started).state_name == "Completed"

    server = background(
        *PREFECT, "server", "start", "--host=127.0.0.1", f"--port={port}", "--no-ui", **machine("server")
    )
    with serving() as (_, s3), server:
        s3.mkdir("pools")
        wait_for(answers, 300)
        with worker("she-cpu"), worker("she-gpu"), prefect_client(address) as client:
            wait_for(lambda: time.sleep(0.5) or len(client.read_work_pools()) == 2, 300)
            laptop = machine("laptop")
            shutil.copy(request.config.rootpath / "prefect.yaml", laptop["cwd"])
            variables = os.environ | laptop["env"] | {"SHE_SOURCE": "s3://pools/src", "SHE_WORKSPACE": WORKSPACE}
            subprocess.run([*PREFECT, "--no-prompt", "deploy", "--all"], cwd=laptop["cwd"], env=variables, check=True)
            night(client)
            night(client, files=10, start=30)
            recorded = str([client.read_flow_runs(), client.read_logs(), client.read_artifacts()])

        first, second = json.loads(she("runs", f"--workspace={WORKSPACE}", "--json", **laptop).stdout)
        for run in (first["run_id"], second["run_id"]):
            she("report", run, f"--workspace={WORKSPACE}", f"--out={run}", **laptop)
            assert run in (laptop["cwd"] / run / "report.html").read_text()
        assert json.loads(s3.cat(f"{WORKSPACE}/runs/{second['run_id']}/run.json"))["parent"] == first["run_id"]

    assert first["train_rows"] < second["train_rows"]
    assert f"Report on run {second['run_id']}" in recorded
    assert KEY not in recorded and SECRET not in recorded
    assert not list((tmp_path / "she-cpu").rglob("model.safetensors"))
    assert not list((tmp_path / "she-gpu").rglob("ledger/*"))
    assert not list(tmp_path.rglob("part-*.parquet"))
