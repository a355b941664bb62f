"""Whether a series is in good health, for a CI job or a monitor to act on."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run, Workspace
from flows.nightly.journal import SUCCESSES, Journal, now
from schemas.errors import SheError
from schemas.runs import Difference


class Finding(NamedTuple):
    check: str
    passed: bool
    detail: str


class Result(NamedTuple):
    """The run that a series now stands at, and when that was last confirmed."""

    run: Run
    confirmed: datetime


def series_to_check(workspace: Workspace, name: str | None) -> Series:
    names = workspace.series_names()
    if name is None and len(names) > 1:
        raise SheError(f"{workspace.location} has the series {', '.join(names)}. Choose one with --name.")
    if not names or (name is not None and name not in names):
        raise SheError(f"{workspace.location} has no series{f' {name}' if name else ''}. Run `she run` first.")
    return Series(workspace, name or names[0])


def _result(journal: Journal) -> Result | None:
    """That of the last good attempt, unless a run has been made stage by stage since."""
    scored = {run.id: run for run in journal.workspace.runs(journal.series) if run.is_evaluated}
    results = [Result(run, datetime.fromisoformat(run.record["created"])) for run in scored.values()]
    last = journal.last(*SUCCESSES)
    if last and last["run_id"] in scored:
        results.append(Result(scored[last["run_id"]], datetime.fromisoformat(last["ended"] or last["started"])))
    return max(results, key=lambda result: result.confirmed, default=None)


def _last_attempt(journal: Journal) -> Finding:
    """One that was cancelled or is running says nothing, and must not hide a failure before it."""
    last = journal.last(*SUCCESSES, "failed")
    if last is None:
        return Finding("attempt", True, "No attempt has finished or failed.")
    if last["outcome"] == "failed":
        return Finding(
            "attempt", False, f"The last attempt failed: {last['reason']} Log: {journal.log_address(last['id'])}"
        )
    return Finding("attempt", True, f"The last attempt, {last['id']}, ended as {last['outcome']}.")


def _hours(span: timedelta) -> str:
    return f"{span / timedelta(hours=1):,.1f} hours"


def _age(result: Result, max_age: timedelta) -> Finding:
    age = now() - result.confirmed
    return Finding("age", age <= max_age, f"The result is {_hours(age)} old, and the limit is {_hours(max_age)}.")


def _score(run: Run, metric: str, minimum: float) -> Finding:
    metrics = run.metrics()
    model = metrics["model"]
    scores = metrics["systems"][model] | {
        f"{name}_unseen": score for name, score in metrics["systems_unseen"][model].items()
    }
    if metric not in scores:
        return Finding(metric, False, f"Run {run.id} has no score {metric}. It has {', '.join(scores)}.")
    detail = f"Run {run.id} scores {scores[metric]:.2f}, and the minimum is {minimum:g}."
    return Finding(metric, scores[metric] >= minimum, detail)


def _gap_to(champion: Run, run: Run, series: Series) -> tuple[Difference, str]:
    """The test that decided its promotion, if there was one against this champion. Otherwise one on the test rows."""
    decision = series.record()["decisions"].get(run.id)
    if decision and decision["rouge_l"] and decision["compared_with"] == champion.id:
        return decision["rouge_l"], f"{decision['rows']:,} validation rows"
    from flows.jobs.scoring.compare import compare

    comparison = compare([champion, run])
    return comparison["differences"][run.id]["rouge_l"], f"{comparison['rows']:,} shared test rows"


def _against_champion(run: Run, series: Series) -> Finding:
    champion = series.champion()
    if champion is None or champion == run:
        return Finding("champion", True, f"Run {run.id} is the champion." if champion else "There is no champion.")
    try:
        gap, rows = _gap_to(champion, run, series)
    except SheError as error:
        return Finding("champion", False, f"Run {run.id} cannot be compared with the champion. {error}")
    is_worse = gap["difference"] < 0 and gap["p_value"] < run.settings.promotion.significance
    verdict = "is worse" if is_worse else "is not significantly worse"
    test = f"ROUGE-L {gap['difference']:+.1f} (p = {gap['p_value']:.3f}) on {rows}"
    return Finding("champion", not is_worse, f"Run {run.id} {verdict} than the champion {champion.id}: {test}.")


def examine(series: Series, minimums: Mapping[str, float], max_age: timedelta | None) -> list[Finding]:
    journal = Journal(series.workspace, series.name)
    findings = [_last_attempt(journal)]
    result = _result(journal)
    if result is None:
        return [*findings, Finding("result", False, f"{series.name} has no run with scores.")]
    if max_age is not None:
        findings.append(_age(result, max_age))
    findings += [_score(result.run, metric, minimum) for metric, minimum in minimums.items()]
    findings.append(_against_champion(result.run, series))
    return findings
