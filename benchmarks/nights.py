"""The disk that a year of nights takes under a retention, and how long `she runs` takes afterwards.

    python benchmarks/nights.py [--nights 365] [--keep 14] [--journal-days 90]

One small run is trained for real. Each later night goes through the real journal, sharing of files and pruning, on a
clock that is moved on by a day. Its job is simulated: it copies that run and its dataset, and changes the weights and
the training shards. Every tenth night fails, and the two after every fifth change nothing. Prefect takes no part.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from flows.jobs.request import Request
from flows.jobs.stages import run_job
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from flows.nightly.attempts import Witness, attempt_job
from flows.nightly.duties import Duties
from schemas.errors import SheError
from schemas.io.files import write_record


def megabytes(folder: Path) -> float:
    """A file with several names counts once."""
    statuses = (path.lstat() for path in folder.rglob("*"))
    return sum({status.st_ino: status.st_blocks * 512 for status in statuses}.values()) / 1e6


def copy_of(first: Run, moment: datetime) -> Run:
    run = Run(first.workspace, f"{moment:%Y%m%d-%H%M%S}-000000")
    dataset = first.dataset_path.with_name(run.id)
    shutil.copytree(first.path, run.path)
    shutil.copytree(first.dataset_path, dataset)
    for file in [run.model_path / "model.safetensors", *dataset.glob("train/*")]:
        with file.open("r+b") as content:
            content.seek(file.stat().st_size // 2)
            content.write(os.urandom(8))
    stored_path = str(dataset.relative_to(first.workspace.path))
    own = {"id": run.id, "created": moment.isoformat(timespec="microseconds"), "dataset_path": stored_path}
    write_record(run.record_path, first.record | own)
    series = Series(run.workspace, run.series)
    record = series.record()
    record["decisions"][run.id] = record["decisions"][first.id] | {"outcome": "not promoted"}
    series.save(record)
    return run


def play_night(request: Request, first: Run, night: int, duties: Duties) -> None:
    moment = datetime.now(UTC) + timedelta(days=night)

    def work(_: Request) -> Run:
        if night % 10 == 0:
            raise SheError("A source is missing.")
        return first.workspace.runs()[-1] if night % 5 in (1, 2) else copy_of(first, moment)

    with (
        patch("flows.nightly.journal.now", lambda: moment),
        patch("flows.nightly.retention.now", lambda: moment),
        suppress(SheError),
    ):
        attempt_job(request, work, duties, Witness())


def time_command(workspace: Workspace, *arguments: str) -> dict[str, float]:
    """The best of five."""
    command = [Path(sys.executable).with_name("she"), *arguments, f"--workspace={workspace.path}"]
    seconds, processor_seconds = [], []
    for _ in range(5):
        started, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
        processor_seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used)
    return {"seconds": round(min(seconds), 2), "processor_seconds": round(min(processor_seconds), 2)}


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("--nights", type=int, default=365)
    cli.add_argument("--keep", type=int, default=14, help="0 prunes no run")
    cli.add_argument("--journal-days", type=int, default=90, help="0 keeps every attempt")
    arguments = cli.parse_args()
    duties = Duties(keep=arguments.keep, journal_days=arguments.journal_days)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder, "workspace"))
        source = Path(sysconfig.get_path("stdlib"), "email")
        request = Request([str(source)], str(workspace.path), "year", settings={"train.steps": 2})
        first = run_job(request)
        sizes = {0: megabytes(workspace.path)}
        for night in range(1, arguments.nights + 1):
            play_night(request, first, night, duties)
            if night % 30 == 0 or night == arguments.nights:
                sizes[night] = megabytes(workspace.path)
        figures = {
            "megabytes_by_night": {night: round(size, 1) for night, size in sizes.items()},
            "runs": len(workspace.runs()),
            "attempts": len(list(workspace.path.glob("series/*/journal/*.json"))),
            "she runs": time_command(workspace, "runs"),
            "she runs --all": time_command(workspace, "runs", "--all"),
        }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
