"""A schedule from `she.toml`, night after night, against a real Prefect server."""

import json
import re
import shutil
from pathlib import Path

from flows.jobs.workspace import Run, Workspace
from tests.flows.test_journal import start_webhook
from tests.flows.test_prefect import background, home, prefect_client  # noqa: F401
from tests.flows.test_project_file import tiny_project
from tests.support import SHE, commit_all, she_in_process, wait_for, write_corpus


def test_six_nights(home, serve):  # noqa: F811
    alpha = write_corpus(home / "alpha", files=20)
    beta = write_corpus(home / "beta", files=20, start=100)
    revisions = [commit_all(alpha), commit_all(beta)]
    url, messages = start_webhook(serve)
    workspace = Workspace(home / "she-workspace")

    def write_job(*sources):
        schedule = "[schedule]\ncron = '0 2 29 2 *'\ntimezone = 'Asia/Tokyo'\nkeep = 2\nnotify = 'env:HOOK'\n"
        (home / "she.toml").write_text(tiny_project(name="job", sources=sources, workers=1) + schedule)

    def gate():
        done = she_in_process("check", "--min=rouge_l=0", "--max-age=1h", "--json", cwd=home, check=False)
        failed = [check["check"] for check in json.loads(done.stdout)["checks"] if not check["passed"]]
        assert done.returncode == bool(failed)
        return failed

    def report_of(row):
        return Run(workspace, row["run_id"]).results().markdown_path.read_text()

    write_job("alpha", "beta")
    with background(SHE, "schedule", "--config=she.toml", cwd=home, env={"HOOK": url}) as (scheduler, log):
        address = wait_for(lambda: re.search(r"UI is at (\S+),", log.read_text()), 300)[1]
        client = prefect_client(address, (workspace.server_path / "password").read_text().strip()).__enter__()
        deployment = client.read_deployment_by_name("she/job")
        assert deployment.schedules[0].schedule.timezone == "Asia/Tokyo"

        def night():
            """Returns the journal's new row, and the text of the message."""
            told = len(messages)
            flow_run_id = client.create_flow_run_from_deployment(deployment.id).id
            wait_for(lambda: messages[told:], 300)
            wait_for(lambda: client.read_flow_run(flow_run_id).state.is_final())
            rows = json.loads(she_in_process("runs", "--all", "--json", cwd=home).stdout)
            (message,) = messages[told:]
            row = rows[-1]
            assert len(rows) == len(messages) and row["flow_run_id"] == str(flow_run_id)
            assert message["title"].startswith(f"SHE job: {row['outcome']}") and row["reason"] in message["message"]
            assert row["reason"] in Path(row["log"]).read_text()
            tags = client.read_flow_run(flow_run_id).tags
            assert "series:job" in tags
            if row["run_id"]:
                assert f"run:{row['run_id']}" in tags
                assert f"{row['rouge_l']:.1f} ROUGE-L" in message["message"]
                assert Path(row["report"]).as_uri() in message["message"]
                assert row["run_id"] in report_of(row)
            return row, f"{message['type']} {message['title']} {message['message']}"

        first, told = night()
        assert (first["outcome"], first["champion"], gate()) == ("finished", True, [])
        assert first["revisions"] == f"alpha@{revisions[0]} beta@{revisions[1]}"
        assert "first run of its series" in told and "Since the previous run" not in report_of(first)

        commit = commit_all(write_corpus(alpha, files=3, start=20))
        second, told = night()
        assert (second["outcome"], gate()) == ("finished", [])
        assert commit in second["revisions"] and second["train_rows"] > first["train_rows"]
        report = report_of(second)
        assert "## Since the previous run" in report and "Sources at another revision: alpha." in report
        assert "is gone" not in report + told

        third, told = night()
        assert (third["outcome"], third["run_id"], gate()) == ("unchanged", second["run_id"], [])
        assert report_of(third) == report

        write_job("alpha")
        wait_for(lambda: "The next run follows it" in log.read_text())
        fourth, told = night()
        assert (fourth["outcome"], fourth["promotion"], gate()) == ("finished", "held", [])
        assert "beta" not in fourth["revisions"] and "The corpus has shrunk" in told
        assert told.startswith("warning")
        assert all("The source beta is gone." in text for text in (fourth["warnings"], told, report_of(fourth)))

        shutil.move(alpha, home / "moved")
        fifth, told = night()
        assert (fifth["outcome"], fifth["run_id"], gate()) == ("failed", None, ["attempt"])
        assert told.startswith("failure") and "alpha does not exist" in told and Path(fifth["log"]).as_uri() in told

        shutil.move(home / "moved", alpha)
        commit_all(write_corpus(alpha, files=1, start=23))
        sixth, told = night()
        assert (sixth["outcome"], gate()) == ("finished", [])
        assert "after a failure" in told and "is gone" not in told
        assert fourth["run_id"] in report_of(sixth) and "Sources at another revision: alpha." in report_of(sixth)

        kept = json.loads(she_in_process("runs", "--json", cwd=home).stdout)
        assert [row["run_id"] for row in kept if not row["champion"]] == [fourth["run_id"], sixth["run_id"]]
        scheduler.terminate()
        scheduler.wait(60)
    wait_for(lambda: not (workspace.server_path / "address").exists())
    assert not [file for file in home.rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]
