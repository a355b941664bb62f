"""The seconds of every command on one corpus: from the shell, from Python, and through its flow where it has one.

    python benchmarks/commands.py CORPUS CODE [--steps N] [--all-flows] [--only shell|python|flow]

CORPUS is any source. CODE is a folder to describe and annotate, which is not changed. Training has few steps, so that
what surrounds it shows. Each interface has a fresh workspace. The Python calls share a process, and most imports
are not in their times.
"""

import argparse
import contextlib
import functools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

Job = Callable[[], object]


def timed(jobs: dict[str, Job]) -> dict[str, float]:
    """A name in brackets only prepares the next."""
    seconds = {}
    for name, job in jobs.items():
        started = time.perf_counter()
        job()
        seconds[name] = round(time.perf_counter() - started, 2)
        print(name, seconds[name], file=sys.stderr)
    return {name: value for name, value in seconds.items() if not name.startswith("(")}


def she(*arguments: object) -> Job:
    command = [Path(sys.executable).with_name("she"), *map(str, arguments), "--quiet"]
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def run_ids() -> list[str]:
    return sorted(folder.name for folder in Path("she-workspace/runs").iterdir())


def write_lines_to_score() -> None:
    import pyarrow.parquet as pq

    table = pq.read_table(f"she-workspace/runs/{run_ids()[0]}/predictions.parquet")
    for column in ("she", "reference"):
        Path(column).write_text("\n".join(table[column].to_pylist()) + "\n", encoding="utf-8")


def copy_the_run() -> None:
    """A second run to compare with, promote and prune, without training it."""
    original = Path("she-workspace/runs", run_ids()[0])
    shutil.copytree(original, original.with_name(f"{original.name}-copy"))


def from_the_shell(corpus: str, code: Path, file: Path, steps: int) -> dict[str, Job]:
    return {
        "preprocess": she("preprocess", corpus, "--out=data"),
        "train": she("train", "data", f"--steps={steps}"),
        "evaluate": she("evaluate"),
        "report": she("report"),
        "describe": she("describe", code),
        "annotate": she("annotate", code, "--min-confidence=0"),
        "export": she("export", "--out=model"),
        "(lines)": write_lines_to_score,
        "score": she("score", "--predictions=she", "--references=reference"),
        "(copy)": copy_the_run,
        "runs": she("runs"),
        "compare": lambda: she("compare", *run_ids())(),
        "promote": lambda: she("promote", run_ids()[1])(),
        "rollback": she("rollback"),
        "prune": she("prune", "--keep=1"),
        "graph": she("graph", file),
    }


def from_python(corpus: str, code: Path, file: Path, steps: int) -> dict[str, Job]:
    from flows.describing import graphs as graph
    from flows.describing.annotate import Annotator
    from flows.describing.describer import Describer
    from flows.describing.files import Selection
    from flows.describing.parsing import parsed
    from flows.jobs import evaluate, export, history, preprocess, promote, report, train
    from flows.jobs.request import Request
    from flows.jobs.scoring import compare, score
    from flows.jobs.storage import prune
    from flows.jobs.storage.series import only_series
    from flows.jobs.workspace import Run, Workspace
    from schemas.dataset import Dataset
    from schemas.presets import settings_of

    workspace = Workspace()

    def run(number: int = 0) -> Run:
        return Run(workspace, run_ids()[number])

    return {
        "preprocess": lambda: preprocess.preprocess(Request([corpus]), Path("data")),
        "train": lambda: train.train(
            workspace, Dataset.open(Path("data")), settings_of("quick", {"train.steps": steps})
        ),
        "evaluate": lambda: (evaluate.evaluate(run()), promote.consider_promotion(run())),
        "report": lambda: report.report(run()),
        "describe": lambda: list(Describer.load().describe_files([code])),
        "annotate": lambda: list(
            Annotator(functools.cache(Describer.load), 0).changes(parsed(Selection([code]).sources(), to_annotate=True))
        ),
        "export": lambda: export.export(run(), Path("model")),
        "(lines)": write_lines_to_score,
        "score": lambda: score.score_files(Path("she"), Path("reference")),
        "(copy)": copy_the_run,
        "runs": lambda: history.history(workspace),
        "compare": lambda: compare.compare([run(), run(1)]),
        "promote": lambda: promote.promote(run(1)),
        "rollback": lambda: promote.roll_back(only_series(workspace, None)),
        "prune": lambda: prune.prune(workspace, 1),
        "graph": lambda: graph.graph_in_file(file),
    }


def first_scheduled_run(corpus: str, steps: int) -> None:
    command = [Path(sys.executable).with_name("she"), "schedule", corpus, f"--steps={steps}", "--interval=1"]
    with subprocess.Popen([*command, "--workspace=scheduled"], stderr=subprocess.DEVNULL) as scheduler:
        while not Path("scheduled/index.html").exists():
            if scheduler.poll() is not None:
                sys.exit("The scheduler ended before its first run did.")
            time.sleep(0.1)
        scheduler.terminate()


def through_flows(corpus: str, steps: int, all_flows: bool) -> dict[str, Job]:
    jobs = {"run": (run := she("run", corpus, f"--steps={steps}")), "run, with nothing to do": run}
    others = {
        "experiment length": she("experiment", "length", corpus, f"--steps={steps}"),
        "schedule, to its first report": lambda: first_scheduled_run(corpus, steps),
        "doctor": she("doctor"),
    }
    return jobs | others if all_flows else jobs


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("corpus", type=lambda source: str(Path(source).resolve()))
    cli.add_argument("code", type=lambda folder: Path(folder).resolve())
    cli.add_argument("--steps", type=int, default=50)
    cli.add_argument("--all-flows", action="store_true", help="also an experiment, a schedule and the doctor")
    cli.add_argument("--only", choices=["shell", "python", "flow"])
    arguments = cli.parse_args()
    corpus, code, steps = arguments.corpus, arguments.code, arguments.steps
    file = max((*code.rglob("*.py"), *code.rglob("*.java")), key=lambda file: file.stat().st_size)
    interfaces = {
        "shell": lambda: from_the_shell(corpus, code, file, steps),
        "flow": lambda: through_flows(corpus, steps, arguments.all_flows),
        "python": lambda: from_python(corpus, code, file, steps),
    }
    results = {"import torch": timed({"": lambda: subprocess.run([sys.executable, "-c", "import torch"])})[""]}
    for name in [arguments.only] if arguments.only else interfaces:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            results[name] = timed(interfaces[name]())
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
