"""The whole of `she preprocess`, start-up included, against a bare parse and walk of the same files.

    python benchmarks/preprocess.py FOLDER

It works on a copy of the folder's source files. Files that SHE skips are left out of both sides.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from pipelines.languages.catalogue import language_of_file
from pipelines.languages.grammars import parse
from pipelines.parsing.rows import decode_source, is_generated
from pipelines.rejection import Rejected
from pipelines.sources.folders import walk


def readable_files(folder: Path) -> list[Path]:
    files = []
    for found in walk(folder, folder.name, []):
        with suppress(Rejected):
            if not found.reason and language_of_file(found.path):
                files += (
                    [] if is_generated(decode_source(Path(found.location).read_bytes())) else [Path(found.location)]
                )
    return sorted(files)


def bare_parse(files: list[Path]) -> float:
    """The loop of the `parse` yardstick, without the time to read the files."""
    seconds = 0.0
    for file in files:
        source, language = file.read_bytes(), language_of_file(file.name)
        started = time.perf_counter()
        cursor, more = parse(source, language).walk(), True
        while more:
            _ = cursor.node.kind_id
            if not cursor.goto_first_child():
                while more and not cursor.goto_next_sibling():
                    more = cursor.goto_parent()
        del cursor
        seconds += time.perf_counter() - started
    return seconds


def she(source: Path, workspace: Path, workers: int) -> dict[str, float]:
    """Pinned to as many cores as it has workers."""
    command = [Path(sys.executable).with_name("she"), "preprocess", source, "--json", f"--workers={workers}"]
    command += ["--workspace", workspace, "--out", workspace.with_suffix(".data")]
    cores, started, peak = sorted(os.sched_getaffinity(0))[:workers], time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        job = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        job.cpu_affinity(cores)
        while job.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(process.memory_info().rss for process in (job, *job.children())))
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        output.seek(0)
        counts = json.load(output)["counts"]
    return {"seconds": seconds, "largest_process_mb": peak / 1e6, "read": counts["read"], "kept": counts["kept"]}


def copy(files: list[Path], origin: Path, target: Path) -> list[Path]:
    copies = [target / file.relative_to(origin) for file in files]
    for file, copied in zip(files, copies, strict=True):
        copied.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copied)
    return copies


def main(origin: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, originals = Path(name), readable_files(origin)
        files = copy(originals, origin, folder / "whole")
        copy(originals[::10], origin, folder / "tenth")
        os.sync()
        bare = bare_parse(files)
        one, two = she(folder / "whole", folder / "one", 1), she(folder / "whole", folder / "two", 2)
        tenth = she(folder / "tenth", folder / "small", 2)
        for file in files[::100]:
            file.write_bytes(file.read_bytes() + b"\n")
        rerun = she(folder / "whole", folder / "two", 2)
    runs = {"files": len(files), "bare_seconds": bare, "one": one, "two": two, "tenth": tenth, "rerun": rerun}
    ratios = {
        "cost_over_bare_parse": one["seconds"] / bare,
        "two_workers_speed_up": one["seconds"] / two["seconds"],
        "rerun_share": rerun["seconds"] / two["seconds"],
        "ten_times_the_corpus": two["seconds"] / tenth["seconds"],
    }
    print(json.dumps(runs | ratios, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
