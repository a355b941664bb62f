"""Preprocessing on a Dask cluster of this machine: each process's time and memory, and an unchanged rerun."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.store import SETTLING_SECONDS, StoredPath

WORKERS = 2
ROW_GROUP = 20_000
ON_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("A server did not start.")
        time.sleep(0.5)


@contextmanager
def running(command: list[str], folder: Path) -> Iterator[psutil.Process]:
    with (folder / "servers.log").open("a") as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        yield process
    finally:
        for each in (*process.children(recursive=True), process):
            each.kill()
        process.wait()


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def seaweed(weed: Path, folder: Path) -> Iterator[str]:
    """Yields the URL of a bucket in SeaweedFS, which listens on loopback and sends no telemetry."""
    import s3fs

    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [str(weed), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-s3", "-s3.port.iceberg=0", "-volume.max=0", "-master.volumeSizeLimitMB=1000"]
    command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("s3", "filer")]
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        del os.environ[name]
    # The server takes the same keys as its only user's.
    os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY=os.urandom(16).hex())
    os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{ports['s3.port']}", AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull, no_proxy="127.0.0.1")

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    with running(command + [f"-{name}={port}" for name, port in ports.items()], folder):
        wait_for(is_listening)
        s3fs.S3FileSystem().mkdir("benchmark")
        yield "s3://benchmark"


@contextmanager
def dask(folder: Path) -> Iterator[tuple[Path, list[psutil.Process]]]:
    """Yields the scheduler's file, and the workers."""
    contact = folder / "scheduler.json"
    command = [sys.executable, "-m", "dask"]
    options = [f"--scheduler-file={contact}", *ON_LOOPBACK]
    with ExitStack() as stack:
        stack.enter_context(running([*command, "scheduler", "--port=0", *options], folder))
        wait_for(contact.exists)
        worker = [*command, "worker", "--nthreads=1", "--no-nanny", *options]
        yield contact, [stack.enter_context(running(worker, folder)) for _ in range(WORKERS)]


def write_table(file: Path, rows: int) -> None:
    """Tiny functions, no two of which are copies, in a thousand repositories."""

    def row(number: int) -> dict[str, str]:
        word = f"{number * 7919:x}".translate(str.maketrans("0123456789", "ghijklmnop"))
        code = f"def get_{word}(self):\n    return self.{word}"
        return {"code": code, "docstring": f"Returns the {word}.", "language": "python", "repo": f"r{number % 1000}"}

    with pq.ParquetWriter(file, pa.Table.from_pylist([row(0)]).schema) as writer:
        for first in range(0, rows, ROW_GROUP):
            writer.write_table(pa.Table.from_pylist([row(n) for n in range(first, min(rows, first + ROW_GROUP))]))


def processor_seconds(process: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def measure(command: list[str], workers: list[psutil.Process]) -> dict[str, float]:
    before = sum(map(processor_seconds, workers))
    started = time.perf_counter()
    peaks = {"worker": 0, "parser": 0}
    with tempfile.TemporaryFile() as output:
        caller = subprocess.Popen(command, stdout=output)
        while not (ended := os.wait4(caller.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                parsers = itertools.chain.from_iterable(worker.children() for worker in workers)
                for role, processes in (("worker", workers), ("parser", parsers)):
                    peaks[role] = max([peaks[role], *(process.memory_info().rss for process in processes)])
            time.sleep(0.5)
        _, caller.returncode, usage = ended
        if caller.returncode:
            raise SystemExit("The job failed.")
        output.seek(0)
        kept = json.load(output)["counts"]["kept"]
    in_caller = usage.ru_utime + usage.ru_stime
    in_all = in_caller + sum(map(processor_seconds, workers)) - before
    times = {"seconds": time.perf_counter() - started, "processor_seconds": in_all, "caller_seconds": in_caller}
    memory = {"caller_mb": usage.ru_maxrss / 1e3} | {f"{role}_mb": peak / 1e6 for role, peak in peaks.items()}
    return {"kept": kept, **times, "caller_share": in_caller / in_all, **memory}


def main(rows: int, trees: list[Path], weed: Path | None) -> None:
    """A table of `rows`, one of ten times as many, and the source trees, each of them twice."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = stack.enter_context(seaweed(weed, folder)) if weed else str(folder / "store")
        contact, workers = stack.enter_context(dask(folder))

        def place(file: Path, name: str) -> None:
            StoredPath.at(f"{store}/sources/{name}").upload(file)
            file.unlink()

        def run_twice(name: str) -> dict[str, float]:
            time.sleep(SETTLING_SECONDS)
            command = [str(Path(sys.executable).with_name("she")), "preprocess", f"{store}/sources/{name}/*", "--json"]
            command += [f"--out={store}/{name}", f"--stage={store}/stage", f"--workspace={folder}/workspace"]
            command += ["--runner=DaskRunner", f"--runner-option=--dask_scheduler_file={contact}", f"--name={name}"]
            first = measure(command, workers)
            rerun = measure(command, workers)
            share = rerun["processor_seconds"] / first["processor_seconds"]
            print(json.dumps({"job": name, "first": first, "rerun": rerun, "rerun_share": share}), flush=True)
            return first

        seconds = []
        for size in (rows, 10 * rows) if rows else ():
            write_table(folder / "table", size)
            place(folder / "table", f"rows-{size}/table.parquet")
            seconds.append(run_twice(f"rows-{size}")["processor_seconds"])
        if seconds:
            print(json.dumps({"ten_times_the_rows": seconds[1] / seconds[0]}), flush=True)
        for tree in trees:
            place(Path(shutil.make_archive(str(folder / "tree"), "tar", tree)), f"trees/{tree.name}.tar")
        if trees:
            run_twice("trees")
