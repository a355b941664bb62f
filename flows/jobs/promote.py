"""Decides whether a run replaces its series' champion. The test rows play no part."""

import filecmp
import logging

from flows.jobs.scoring.clusters import clusters_of
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run
from flows.reports.wording import clusters_in_words
from schemas.errors import SheError
from schemas.runs import Decision

log = logging.getLogger("she")

# A test over fewer rows finds differences that are not there.
MIN_ROWS = 20


def _held(champion: Run, reason: str) -> Decision:
    reason += " Promote it by hand with `she promote` if you wish."
    return {"outcome": "held", "reason": reason, "compared_with": champion.id, "rows": 0, "rouge_l": None}


def _is_same_model(run: Run, champion: Run) -> bool:
    if run.record["train_key"] != champion.record["train_key"] or run.settings.search != champion.settings.search:
        return False
    from she_model.model import WEIGHTS  # It loads torch.

    return filecmp.cmp(run.model_path / WEIGHTS, champion.model_path / WEIGHTS, shallow=False)


def _compare(run: Run, champion: Run) -> Decision:
    # These load torch, which promoting by hand does not need.
    import pyarrow as pa

    from flows.jobs.evaluate import summarise
    from flows.jobs.scoring.seen import seen_rows
    from she_model.data.added_nodes import READ_COLUMNS
    from she_model.data.streaming import read_split
    from she_model.metrics.scoring import score_systems

    limits, dataset = run.settings.promotion, run.dataset()
    now, before = (each.record["dataset"]["splits"]["train"]["rows"] for each in (run, champion))
    if now < (1 - limits.max_shrink) * before:
        return _held(champion, f"The corpus has shrunk from the champion's {before:,} training rows to {now:,}.")
    manifest = run.record["dataset"]
    if manifest["split_by"] == "published" and not manifest["splits"]["valid"]["holdout"]:
        return _held(champion, "Published splits keep no rows aside for promotion.")
    if dataset is None:
        return _held(champion, "The run's dataset was removed or replaced before the comparison.")
    rows = pa.concat_batches(
        list(read_split(dataset, "valid", [*READ_COLUMNS, "reference", "holdout", "repo", "path"]))
    )
    rows = rows.filter(rows["holdout"].to_numpy(zero_copy_only=False) & ~seen_rows([run, champion], dataset, "valid"))
    if (size := len(rows)) < MIN_ROWS:
        return _held(champion, f"Only {size} validation rows are kept aside, and a comparison needs {MIN_ROWS}.")
    clusters = clusters_of(rows, dataset.manifest["split_by"])
    if clusters.resampled["clusters"] == 1:
        return _held(champion, "The validation rows that are kept aside all come from one file.")
    hardware = {key: value for key, value in run.settings.flat().items() if key.startswith("hardware.")}
    systems = {
        each.id: [summary.text for summary in summarise(each, rows, each.settings.updated(hardware))[0]]
        for each in (run, champion)
    }
    scored = score_systems(systems, rows["reference"].to_pylist(), ["rouge_l"], clusters.of_row)
    gap = scored[run.id].minus(scored[champion.id])["rouge_l"]
    significant, better = gap["p_value"] < limits.significance, gap["difference"] > 0
    verdict = ("Better than" if better else "Worse than") if significant else "Not distinguishable from"
    low, high = gap["interval"]
    return {
        "outcome": "promoted" if significant and better else "not promoted",
        "reason": f"{verdict} the champion: ROUGE-L {gap['difference']:+.1f} (95% interval {low:+.1f} to {high:+.1f}, "
        f"p = {gap['p_value']:.3f}) on {size:,} validation rows that neither model trained on or was chosen by, "
        f"resampling {clusters_in_words(clusters.resampled)}.",
        "compared_with": champion.id,
        "rows": size,
        "rouge_l": gap,
    }


def consider_promotion(run: Run) -> Decision:
    """Decides once for each run."""
    series = Series(run.workspace, run.series)
    with run.workspace.lock(f"champion-{series.name}"):
        record, champion = series.record(), series.champion()
        if run.id not in record["decisions"]:
            if champion is None or champion.id == run.id:
                reason = "It was promoted by hand." if champion else "It is the first run of its series."
                decision = Decision(outcome="promoted", reason=reason, compared_with=None, rows=0, rouge_l=None)
            elif _is_same_model(run, champion):
                # Otherwise the old run would keep the title, and pruning would keep the text that its corpus has lost.
                reason = "It has the champion's own weights and search, so it takes over the title."
                decision = Decision(outcome="promoted", reason=reason, compared_with=champion.id, rows=0, rouge_l=None)
            else:
                decision = _compare(run, champion)
            if decision["outcome"] == "promoted" and run.id not in record["champions"][-1:]:
                record["champions"].append(run.id)
            record["decisions"][run.id] = decision
            series.save(record)
            log.info("%s: %s", decision["outcome"].capitalize(), decision["reason"])
        run.save_decision(record["decisions"][run.id])
    return record["decisions"][run.id]


def promote(run: Run) -> None:
    """Makes the run the champion, whatever its scores."""
    run.training()
    series = Series(run.workspace, run.series)
    with run.workspace.lock(f"champion-{series.name}"):
        record = series.record()
        if run.id not in record["champions"][-1:]:
            record["champions"].append(run.id)
            series.save(record)


def roll_back(series: Series) -> Run:
    """Gives the title back to the previous champion that has not been pruned."""
    with series.workspace.lock(f"champion-{series.name}"):
        record = series.record()
        record["champions"] = [each for each in record["champions"][:-1] if Run(series.workspace, each).is_trained]
        if not record["champions"]:
            raise SheError(f"{series.name} has no earlier champion. Choose a run with `she promote RUN`.")
        series.save(record)
    return Run(series.workspace, record["champions"][-1])
