"""The arguments of the `she` command. It imports nothing heavy, so that `--help` is instant."""

import argparse
import math
from pathlib import Path
from typing import Any, NoReturn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


class _Version(argparse.Action):
    """argparse's own would look the version up for every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        import importlib.metadata

        print("she", importlib.metadata.version("she"))
        parser.exit()


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def _count(text: str) -> int:
    _positive(text)
    return int(text)


def _probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, not {text}")
    return float(text)


def _seeds(text: str) -> list[int]:
    return [int(seed) for seed in text.split(",")]


# argparse quotes these in its errors.
_seeds.__name__ = "list of whole numbers"
_positive.__name__, _probability.__name__, _count.__name__ = "number", "number", "whole number"


def _shared_options() -> dict[str, argparse.ArgumentParser]:
    groups: dict[str, argparse.ArgumentParser] = {
        name: _Parser(add_help=False)
        for name in ("quiet", "json", "place", "settings", "corpus", "runner", "training", "run", "flow", "code")
    }
    groups["quiet"].add_argument("-q", "--quiet", action="store_true", help="log only warnings and errors")
    groups["quiet"].add_argument("--debug", action="store_true", help="show the traceback of an error")
    groups["json"].add_argument("--json", action="store_true", help="print one JSON document")

    add = groups["place"].add_argument
    add("--workspace", default="she-workspace", metavar="DIR", help="where runs are kept (default: ./she-workspace)")
    add("--name", metavar="SERIES", help="the series; by default, the one that shares a source")

    add = groups["settings"].add_argument
    add("--config", type=Path, metavar="FILE", help="a TOML file of settings")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting, such as search.beam=5")

    add = groups["corpus"].add_argument
    add("--language", dest="data.language", metavar="NAME", help="the language, where the source doesn't say")
    add("--exclude", dest="data.exclude", action="append", metavar="PATTERN", help="skip paths, as .gitignore would")
    add(
        "--exclude-corpus",
        dest="data.exclude_corpus",
        action="append",
        metavar="SOURCE",
        help="drop its repositories and duplicates",
    )
    for role in ("code", "summary", "language", "repo", "path", "split"):
        add(f"--{role}-column", dest=f"data.{role}_column", metavar="NAME", help=f"the {role} column of a table")

    add = groups["runner"].add_argument
    add("--workers", type=_count, default=0, metavar="N", help="parser processes (default: one for each core)")
    add("--runner", default="FnApiRunner", help="the Beam runner, such as DaskRunner (default: FnApiRunner)")
    add("--runner-option", action="append", default=[], metavar="OPTION", help="for Beam: --runner-option=--key=value")

    add = groups["training"].add_argument
    add("--preset", metavar="NAME", help="quick (the default), best or paper")
    add("--model", dest="model.name", metavar="NAME", help="she (the default) or a baseline, such as sit")
    add("--minutes", dest="train.minutes", type=_positive, metavar="N", help="time for training and its validation")
    add("--steps", dest="train.steps", type=_count, metavar="N", help="an exact number of training steps")
    add = groups["training"].add_mutually_exclusive_group().add_argument
    add("--from", dest="train.start_from", metavar="RUN", help="begin from this run: an id, `latest` or `champion`")
    add("--warm-start", dest="train.warm_start", action="store_const", const=True, help="begin from the champion")

    add = groups["run"].add_argument
    add("run", nargs="?", metavar="RUN", help="an id, `latest` (the default) or `champion`")
    add("--run", dest="named_run", metavar="RUN", help="the same, as an option")

    add = groups["flow"].add_argument
    add(
        "sources", nargs="*", metavar="SOURCE", help="a folder, archive, table, glob or URL (default: Python's library)"
    )
    add("--publish", metavar="URL", help="copy each finished run to this folder or fsspec URL")

    add = groups["code"].add_argument
    add("--run", dest="named_run", metavar="RUN", help="an id, `latest`, `champion` (the default) or a model's folder")
    add("--language", default="", metavar="NAME", help="where a name doesn't say; in a folder, the only one to read")
    add("--exclude", action="append", default=[], metavar="PATTERN", help="skip paths, as .gitignore would")
    add("--since", metavar="REVISION", help="only the functions that changed since this git revision")
    return groups


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="she", description="From source code to a trained code-comment model and its report.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands, shared = parser.add_subparsers(dest="command", required=True, metavar="COMMAND"), _shared_options()

    def command(name: str, summary: str, options: str) -> argparse.ArgumentParser:
        parents: list[Any] = [shared[group] for group in (*options.split(), "quiet")]
        return commands.add_parser(name, help=summary, description=summary, parents=parents)

    command("run", "preprocess, train, evaluate and report", "flow place training settings corpus runner json")

    add = command(
        "preprocess", "turn a corpus into a dataset of graphs", "place settings corpus runner json"
    ).add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a folder, archive, table, glob or URL")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder, or a dataset to replace")

    add = command("train", "train a model on a dataset", "place training settings json").add_argument
    add("dataset", type=Path, metavar="DATASET")
    add("--evaluate", action="store_true", help="then do what `evaluate` does, and print the scores")

    add = command("evaluate", "score a run's model", "run place settings json").add_argument
    add("--on", type=Path, metavar="DATASET", help="other data; the run's own results are kept")
    add("--split", choices=["train", "valid", "test"], default="test", help="the rows to score (default: test)")

    command("report", "write a run's report again", "run place json")

    add = command("describe", "print a summary of each function", "code place settings json").add_argument
    add("paths", nargs="*", metavar="PATH", help="a file or a folder (default: standard input)")
    add("--candidates", type=_count, default=1, metavar="N", help="list up to N summaries for each function")

    annotate = command("annotate", "print a patch that documents undocumented functions", "code place settings json")
    annotate.add_argument("paths", nargs="+", metavar="PATH", help="a file or a folder")
    annotate.add_argument(
        "--min-confidence", type=_probability, default=0.5, metavar="X", help="write no less likely one (default: 0.5)"
    )
    annotate.add_argument(
        "--all", action="store_true", help="include overrides, tests, and functions whose docstring a framework reads"
    )
    add = annotate.add_mutually_exclusive_group().add_argument
    add("--write", action="store_true", help="change the files instead")
    add("--check", action="store_true", help="list the undocumented functions, and fail if there are any")

    add = command("export", "write a run's model as a folder that stands alone", "place json").add_argument
    add("run", nargs="?", metavar="RUN", help="an id, `latest` or `champion` (the default)")
    add("--run", dest="named_run", metavar="RUN", help="the same, as an option")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder, or an export to replace")
    add("--with-training-text", action="store_true", help="include the index, which holds the training summaries")

    schedule = command(
        "schedule", "do what `run` does on a schedule, until stopped", "flow place training settings corpus runner"
    )
    when = schedule.add_mutually_exclusive_group(required=True)
    when.add_argument("--cron", metavar="EXPR", help="a cron expression, in UTC")
    when.add_argument("--interval", type=_positive, metavar="SECONDS")
    schedule.add_argument("--port", type=_count, help="for the local Prefect server (default: 4200 if it is free)")

    add = command(
        "experiment", "one of the paper's tables or figures", "place training settings corpus runner json"
    ).add_argument
    add(
        "experiment",
        metavar="NAME",
        help="baselines, convergence, heads, head-size, length, order, ablations, examples",
    )
    add("sources", nargs="*", metavar="SOURCE", help="a corpus or a dataset (default: Python's library)")
    add("--seeds", type=_seeds, default=[1], metavar="N,N", help="one run of each model for each (default: 1)")

    runs = command("runs", "list the runs and their scores", "place json")
    runs.add_argument("--csv", dest="format", action="store_const", const="csv", help="print CSV")
    runs.add_argument("--format", choices=["table", "json", "csv"])

    command("compare", "test the differences between runs", "place json").add_argument("runs", nargs="+", metavar="RUN")
    command("promote", "make a run its series' champion", "run place json")
    command("rollback", "give the title back to the previous champion", "place json")
    prune = command("prune", "remove old runs and their datasets, never the champion's", "place json")
    prune.add_argument("--keep", type=_count, required=True, metavar="N", help="newest runs to keep in each series")

    add = command("score", "score any system's output", "json").add_argument
    add("--predictions", type=Path, required=True, metavar="FILE", help="one summary a line")
    add("--references", type=Path, required=True, metavar="FILE", help="one summary a line")

    add("--tokenise", action="store_true", help="lower-case both files and split off punctuation, as datasets do")
    add = command("graph", "show a function's program graph", "json").add_argument
    add("file", type=Path, metavar="FILE")
    add("--function", metavar="NAME", help="NAME or CLASS.NAME (default: the file's first function)")
    add("--format", choices=["json", "dot", "svg"], default="json")
    add("--language", metavar="NAME", help="the language, where the file's name doesn't say")

    command("doctor", "check this machine, and name the fix for anything amiss", "place runner json")
    command("completion", "print a script that completes this command in a shell", "").add_argument(
        "shell", choices=["bash", "zsh", "fish"]
    )
    return parser
