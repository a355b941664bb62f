import textwrap

from flows.reports.contents import Report
from schemas.io.markdown import table, text
from schemas.runs import Intervals, Scores

_SAMPLES = 10


def _scores(report: Report, systems: dict[str, Scores], intervals: dict[str, Intervals]) -> str:
    def cell(system: str, metric: str) -> str:
        low, high = intervals[system][metric]
        return f"{systems[system][metric]:.2f} ({low:.1f} to {high:.1f})"

    labels = report.metrics["labels"]
    return table(["Metric", *systems], [[labels[name], *(cell(each, name) for each in systems)] for name in labels])


def report_markdown(report: Report) -> str:
    metrics, counts = report.metrics, report.metrics["dataset"]["counts"]
    sections = [f"# {text(report.record['series'])}: run {report.record['id']}"]
    for answer in report.answers():
        sections.append(f"**{answer.question}** {text(answer.headline)}. {text(' '.join(answer.details))}")
    sections += [f"## All {metrics['rows']:,} rows", _scores(report, metrics["systems"], metrics["intervals"])]
    if 0 < metrics["rows_unseen"] < metrics["rows"]:
        unseen = _scores(report, metrics["systems_unseen"], metrics["intervals_unseen"])
        sections += [f"## The {metrics['rows_unseen']:,} unseen rows", unseen]
    if confidence := report.confidence_table():
        sections += ["## Keeping the most confident summaries", table(confidence[0], confidence[1:])]
    samples = report.predictions[:: max(1, len(report.predictions) // _SAMPLES)][:_SAMPLES].to_pylist()
    sections += [
        f"Brackets hold 95% intervals. {report.resampling()}",
        table(
            ["Metric", "Signature"], [[metrics["labels"][name], each] for name, each in metrics["signatures"].items()]
        ),
        "## Corpus",
        table(
            ["Functions", "Count"], [["read", counts["read"]], *counts["rejected"].items(), ["kept", counts["kept"]]]
        ),
        "## Cost",
        table(["Stage", "Time", "Notes"], report.costs()),
        "## Sample predictions",
        table(
            ["Function", "Reference", report.model], [[r["function"], r["reference"], r[report.model]] for r in samples]
        ),
        "## Repeating the run",
        text(report.repeat.note),
    ]
    if report.repeat.command:
        sections.append(textwrap.indent(report.repeat.command, "    "))
    return "\n\n".join(sections) + "\n"
