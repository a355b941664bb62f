"""What each command does and prints. Each imports only the jobs that it needs."""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flows.jobs.storage.series import RUN_ALIASES, find_run, only_series
from flows.jobs.workspace import Run, Workspace
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import read_record
from schemas.presets import DEFAULT_PRESET, settings_of
from schemas.runs import Metrics
from schemas.settings import Settings
from schemas.settings_file import parse_assignments, read_config

if TYPE_CHECKING:
    from flows.jobs.request import Request


def _print(options: Namespace, document: object, text: object) -> None:
    print(json.dumps(document, indent=1, default=str) if options.json else text)


def _table(rows: Sequence[Sequence[object]]) -> str:
    cells = [["" if v is None else f"{v:.2f}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _scores(metrics: Metrics, page: Path) -> str:
    systems = metrics["systems"]
    rows = [[name, *(scores[name] for scores in systems.values())] for name in metrics["labels"]]
    header = [f"{metrics['rows']:,} {metrics['split']} rows", *systems]
    return f"{_table([header, *rows])}\n\nRun {metrics['run_id']}: {page}"


def _changes(options: Namespace) -> tuple[str, dict[str, Any]]:
    """The preset, and the changes to it: from the file, then `--set`, then the named options."""
    changes = read_config(options.config) if options.config else {}
    name = str(changes.pop("preset", DEFAULT_PRESET))
    named = {key: value for key, value in vars(options).items() if "." in key and value is not None}
    if "train.minutes" in named:  # A budget that is asked for must not lose to a count of steps in the file.
        changes.pop("train.steps", None)
    if "train.warm_start" in named:  # Nor must the champion lose to a parent in the file.
        changes.pop("train.start_from", None)
    return getattr(options, "preset", None) or name, changes | parse_assignments(options.set) | named


def _request(options: Namespace) -> "Request":
    from flows.jobs.request import Request

    name, changes = _changes(options)
    request = Request(
        sources=options.sources,
        workspace=options.workspace,
        name=options.name,
        preset=name,
        settings=changes,
        workers=options.workers,
        runner=options.runner,
        runner_options=options.runner_option,
        publish=getattr(options, "publish", None),
    ).checked()
    parent = vars(options).get("train.start_from")
    if parent and parent not in RUN_ALIASES:  # A mistyped id need not wait for the preprocessing.
        find_run(Workspace(request.workspace), parent)
    return request


def _chosen_run(options: Namespace, default: str = "latest") -> Run:
    return find_run(Workspace(options.workspace), options.named_run or options.run or default, options.name)


def _run(options: Namespace) -> None:
    request = _request(options)
    from flows.orchestration import run_flow

    run = run_flow(request)
    _print(options, run.metrics(), _scores(run.metrics(), run.path / "report.html"))


def _experiment(options: Namespace) -> None:
    request = _request(options)
    from flows.orchestration import run_experiment_flow

    folder = run_experiment_flow(options.experiment, request, options.seeds)
    table = (folder / "table.md").read_text(encoding="utf-8")
    _print(options, read_record(folder / "results.json") | {"path": folder}, f"{table}\n{folder}")


def _schedule(options: Namespace) -> None:
    request = _request(options)
    from flows.orchestration import serve

    serve(request, options.cron, options.interval, options.port)


def _preprocess(options: Namespace) -> None:
    from flows.jobs.preprocess import preprocess

    dataset = preprocess(_request(options), options.out)
    _print(options, dataset.manifest, dataset.path)


def _require_no_data_settings(options: Namespace, dataset: Dataset) -> None:
    """A file may only repeat the dataset's own, as a run's config.toml does."""
    from pipelines.sources.locations import public_name

    refused = [key for key in parse_assignments(options.set) if key.startswith("data.")]
    asked = {key: value for key, value in _changes(options)[1].items() if key.startswith("data.")}
    values = Settings().updated(asked).flat()
    values["data.exclude_corpus"] = tuple(map(public_name, values["data.exclude_corpus"]))
    stored = Settings().updated({"data": dataset.manifest["settings"]}).flat()
    refused += [key for key in asked if values[key] != stored[key]]
    if refused:
        raise SheError(f"{refused[0]} was fixed when the dataset was made. Give it to `she preprocess` instead.")


def _train(options: Namespace) -> None:
    settings = settings_of(*_changes(options))
    dataset = Dataset.open(options.dataset)
    _require_no_data_settings(options, dataset)
    if options.name not in (None, dataset.manifest["series"]):
        raise SheError(
            f"This dataset belongs to the series {dataset.manifest['series']}. Preprocess with --name instead."
        )
    from flows.jobs.train import train

    run = train(Workspace(options.workspace), dataset, settings)
    if os.environ.get("RANK", "0") != "0":
        return
    if options.evaluate:
        _score_and_report(options, run)
    else:
        _print(options, {"run_id": run.id, "path": run.path, **run.training()}, run.id)


def _score_and_report(
    options: Namespace, run: Run, on: Dataset | None = None, settings: Settings | None = None, split: str = "test"
) -> None:
    from flows.jobs.evaluate import evaluate
    from flows.jobs.promote import consider_promotion
    from flows.jobs.report import report

    folder = evaluate(run, on, settings, split)
    if folder == run.path:
        consider_promotion(run)
    _print(options, run.metrics(folder), _scores(run.metrics(folder), report(run, folder)))


def _evaluate(options: Namespace) -> None:
    run = _chosen_run(options)
    settings = run.settings.updated(_changes(options)[1])
    other_data = Dataset.open(options.on) if options.on else None
    _score_and_report(options, run, other_data, settings, options.split)


def _report(options: Namespace) -> None:
    from flows.jobs.report import report

    page = report(run := _chosen_run(options))
    _print(options, {"run_id": run.id, "html": page, "markdown": page.with_suffix(".md")}, page)


def _describe(options: Namespace) -> None:
    from flows.cli.describe import describe

    describe(options, _changes(options)[1])


def _annotate(options: Namespace) -> None:
    from flows.cli.describe import annotate

    annotate(options, _changes(options)[1])


def _export(options: Namespace) -> None:
    run = _chosen_run(options, "champion")
    from flows.jobs.export import export

    folder = export(run, options.out, options.with_training_text)
    _print(options, {"run_id": run.id, "path": folder}, folder)


def _runs(options: Namespace) -> None:
    from flows.jobs.history import history
    from flows.reports.spreadsheet import to_csv

    table = history(Workspace(options.workspace), options.name)
    options.json |= options.format == "json"
    shown = ["run_id", "series", "train_rows", "steps", "bleu", "rouge_l", "promotion"]
    rows = [[*(row[name] for name in shown), "champion" * row["champion"]] for row in table.to_pylist()]
    text = to_csv(table).rstrip() if options.format == "csv" else _table([[*shown, ""], *rows])
    _print(options, table.to_pylist(), text)


def _compare(options: Namespace) -> None:
    runs = [find_run(Workspace(options.workspace), reference, options.name) for reference in options.runs]
    from flows.jobs.scoring.compare import compare
    from flows.reports.wording import clusters_in_words

    comparison = compare(runs)
    baseline, scores, tables = comparison["baseline"], comparison["scores"], []
    for run_id, differences in comparison["differences"].items():
        header = [f"{comparison['rows']:,} shared rows", baseline, run_id, "difference", "95% interval", "p"]
        rows = [
            [
                *(name, scores[baseline][name], scores[run_id][name], f"{gap['difference']:+.2f}"),
                *("{:+.2f} to {:+.2f}".format(*gap["interval"]), f"{gap['p_value']:.3f}"),
            ]
            for name, gap in differences.items()
        ]
        tables.append(_table([header, *rows]))
    note = f"Intervals and tests resample {clusters_in_words(comparison['resampled'])}."
    _print(options, comparison, "\n\n".join([*tables, note]))


def _announce_champion(options: Namespace, run: Run) -> None:
    from flows.jobs.report import write_index

    write_index(run.workspace)
    _print(options, {"series": run.series, "champion": run.id}, f"{run.id} is the champion of {run.series}.")


def _promote(options: Namespace) -> None:
    from flows.jobs.promote import promote

    promote(run := _chosen_run(options))
    _announce_champion(options, run)


def _rollback(options: Namespace) -> None:
    from flows.jobs.promote import roll_back

    _announce_champion(options, roll_back(only_series(Workspace(options.workspace), options.name)))


def _prune(options: Namespace) -> None:
    from flows.jobs.report import write_index
    from flows.jobs.storage.prune import prune

    workspace = Workspace(options.workspace)
    if removed := prune(workspace, options.keep, options.name):
        write_index(workspace)
    _print(options, removed, "\n".join(f"Removed {path}" for path in removed) or "Nothing to remove.")


def _score(options: Namespace) -> None:
    from flows.jobs.scoring.score import score_files

    scores = score_files(options.predictions, options.references, options.tokenise)
    _print(options, scores, _table(list(scores.items())))


def _graph(options: Namespace) -> None:
    from flows.describing.graphs import graph_in_file
    from flows.reports.graph_drawing import to_dot, to_svg

    graph = graph_in_file(options.file, options.function, options.language)
    options.json |= options.format == "json"
    _print(options, graph, to_dot(graph) if options.format == "dot" else to_svg(graph))


def _doctor(options: Namespace) -> None:
    from flows.cli.doctor import examine
    from pipelines.beam.runner import BeamRunner

    runner, findings = BeamRunner(options.runner, options.workers, options.runner_option), {}
    for name, finding in examine(Workspace(options.workspace), runner):
        findings[name] = finding._asdict()
        if not options.json:
            print(f"{finding.status:8}{name:11}{finding.detail}", flush=True)
    if options.json:
        _print(options, findings, "")
    if failed := [name for name, finding in findings.items() if finding["status"] == "problem"]:
        raise SheError(f"These checks failed: {', '.join(failed)}. Each names its fix.")


def _completion(options: Namespace) -> None:
    from flows.cli.completion import completion_script

    print(completion_script(options.shell))


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    command.__name__.removeprefix("_"): command
    for command in (
        *(_run, _schedule, _experiment, _preprocess, _train, _evaluate, _report, _describe, _annotate, _export),
        *(_runs, _compare, _promote, _rollback, _prune, _score, _graph, _doctor, _completion),
    )
}
