"""A report as Markdown, for a terminal, a pull request or a Prefect artifact."""

import textwrap

from flows.reports.changes import change_sentences, change_tables
from flows.reports.contents import Report
from flows.reports.predictions import worst_table
from schemas.io.markdown import table, text
from schemas.runs import Changes, Intervals, Scores

_SAMPLES = 10
_REPOSITORIES = 10


def _scores(report: Report, systems: dict[str, Scores], intervals: dict[str, Intervals]) -> str:
    def cell(system: str, metric: str) -> str:
        low, high = intervals[system][metric]
        return f"{systems[system][metric]:.2f} ({low:.1f} to {high:.1f})"

    rows = []
    for metric, label in report.metrics["labels"].items():
        cells = [cell(system, metric) for system in systems]
        rows.append([label, *cells])
    return table(["Metric", *systems], rows)


def _signatures(report: Report) -> str:
    labels = report.metrics["labels"]
    rows = [[labels[metric], signature] for metric, signature in report.metrics["signatures"].items()]
    return table(["Metric", "Signature"], rows)


def _corpus(report: Report) -> str:
    counts = report.metrics["dataset"]["counts"]
    rejected = [(each["reason"], each["count"], each["meaning"]) for each in report.rejections]
    return table(
        ["Functions", "Count", "Meaning"], [("read", counts["read"], ""), *rejected, ("kept", counts["kept"], "")]
    )


def _repositories(report: Report) -> list[str]:
    """The section on the largest, if there are several."""
    subsets = report.metrics.get("by_repository", {})
    if len(subsets) < 2:
        return []
    rows = []
    for repo, subset in list(subsets.items())[:_REPOSITORIES]:
        rows.append([repo, subset["rows"], *(f"{scores['rouge_l']:.1f}" for scores in subset["systems"].values())])
    title = "repository" if len(subsets) <= _REPOSITORIES else f"repository, for the {_REPOSITORIES} with the most rows"
    return [f"## ROUGE-L by {title}", table(["Repository", "Rows", *report.metrics["systems"]], rows)]


def _worst(report: Report) -> str:
    header, *rows = worst_table(report.predictions, report.model)
    return table(header, rows)


def _samples(report: Report) -> str:
    """Predictions from evenly spaced rows."""
    stride = max(1, len(report.predictions) // _SAMPLES)
    samples = report.predictions[::stride][:_SAMPLES].to_pylist()
    rows = [[sample["function"], sample["reference"], sample[report.model]] for sample in samples]
    return table(["Function", "Reference", report.model], rows)


def _changes(changes: Changes) -> list[str]:
    sections = ["## Since the previous run"]
    sections += [f"**Warning:** {text(warning)}" for warning in changes["warnings"]]
    sentences = [f"The previous run was {changes['previous']}.", changes["summary"], *change_sentences(changes)]
    sections.append(text(" ".join(sentences)))
    sections += [table(header, rows) for header, *rows in change_tables(changes)]
    return [*sections, "## This run"]


def report_markdown(report: Report) -> str:
    metrics = report.metrics
    sections = [f"# {text(report.record['series'])}: run {report.record['id']}"]
    if report.changes:
        sections += _changes(report.changes)
    for answer in report.answers():
        sections.append(f"**{answer.question}** {text(answer.headline)}. {text(' '.join(answer.details))}")
    sections += [f"## All {metrics['rows']:,} rows", _scores(report, metrics["systems"], metrics["intervals"])]
    if 0 < metrics["rows_unseen"] < metrics["rows"]:
        unseen = _scores(report, metrics["systems_unseen"], metrics["intervals_unseen"])
        sections += [f"## The {metrics['rows_unseen']:,} {report.unseen} rows", unseen]
    confidence_table = report.confidence_table()
    if confidence_table:
        header, *rows = confidence_table
        sections += ["## Keeping the most confident summaries", report.confidence_note(), table(header, rows)]
    sections += [
        f"Brackets hold 95% intervals. {report.resampling()}",
        _signatures(report),
        *_repositories(report),
        "## Corpus",
        _corpus(report),
        "## Cost",
        table(["Stage", "Time", "Notes"], report.costs()),
        "## Sample predictions",
        _samples(report),
        "## The lowest scores",
        _worst(report),
        "## Repeating the run",
        text(report.repeat.note),
    ]
    if report.repeat.command:
        sections.append(textwrap.indent(report.repeat.command, "    "))
    return "\n\n".join(sections) + "\n"
