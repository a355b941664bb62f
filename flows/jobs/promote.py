"""Decides whether a run replaces its series' champion. The test rows play no part."""

import filecmp
import logging
from collections.abc import Sequence
from dataclasses import replace

from flows.jobs.scoring.clusters import clusters_of
from flows.jobs.storage.series import Series
from flows.jobs.workspace import Run
from flows.reports.wording import clusters_in_words
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.runs import Decision, Difference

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


def _verdict(gap: Difference, significance: float) -> str:
    if gap["p_value"] >= significance:
        return "Not distinguishable from"
    return "Better than" if gap["difference"] > 0 else "Worse than"


def _compare_on_holdout(run: Run, champion: Run, dataset: Dataset) -> Decision:
    # These load torch, which promoting by hand does not need.
    import pyarrow as pa

    from flows.jobs.scoring.seen import seen_rows
    from flows.jobs.scoring.summaries import summarise
    from flows.jobs.train import read_model
    from she_model.data.streaming import read_split
    from she_model.data.type_tables import OtherTypeTables
    from she_model.metrics.scoring import score_systems

    is_unseen = ~seen_rows([run, champion], dataset, "valid")

    def holdout_rows(columns: Sequence[str]) -> pa.RecordBatch:
        valid = pa.concat_batches(list(read_split(dataset, "valid", [*columns, "holdout"])))
        return valid.filter(valid["holdout"].to_numpy(zero_copy_only=False) & is_unseen)

    rows = holdout_rows(["reference", "repo", "path"])
    if len(rows) < MIN_ROWS:
        return _held(champion, f"Only {len(rows)} validation rows are kept aside, and a comparison needs {MIN_ROWS}.")
    clusters = clusters_of(rows, dataset.manifest["split_by"])
    if clusters.resampled["clusters"] == 1:
        return _held(champion, "The validation rows that are kept aside all come from one file.")

    systems = {}
    for rival in (run, champion):
        try:
            model, profile = read_model(rival)
        except OtherTypeTables:
            return _held(champion, f"Run {rival.id} has other node or edge types, so this version cannot load it.")
        settings = replace(rival.settings, hardware=run.settings.hardware)
        systems[rival.id] = summarise(model, profile, holdout_rows(model.inputs.columns), settings).texts
    scored = score_systems(systems, rows["reference"].to_pylist(), ["rouge_l"], clusters.of_row)
    gap = scored[run.id].minus(scored[champion.id])["rouge_l"]
    significance = run.settings.promotion.significance
    is_better = gap["p_value"] < significance and gap["difference"] > 0
    low, high = gap["interval"]
    return {
        "outcome": "promoted" if is_better else "not promoted",
        "reason": f"{_verdict(gap, significance)} the champion: ROUGE-L {gap['difference']:+.1f} "
        f"(95% interval {low:+.1f} to {high:+.1f}, p = {gap['p_value']:.3f}) "
        f"on {len(rows):,} validation rows that neither model trained on or was chosen by, "
        f"resampling {clusters_in_words(clusters.resampled)}.",
        "compared_with": champion.id,
        "rows": len(rows),
        "rouge_l": gap,
    }


def _decide(run: Run, champion: Run | None) -> Decision:
    if champion is None or champion.id == run.id:
        reason = "It was promoted by hand." if champion else "It is the first run of its series."
        return Decision(outcome="promoted", reason=reason, compared_with=None, rows=0, rouge_l=None)
    if _is_same_model(run, champion):
        # Otherwise the old run would keep the title, and pruning would keep the text that its corpus has lost.
        reason = "It has the champion's own weights and search, so it takes over the title."
        return Decision(outcome="promoted", reason=reason, compared_with=champion.id, rows=0, rouge_l=None)

    manifest = run.record["dataset"]
    now = manifest["splits"]["train"]["rows"]
    before = champion.record["dataset"]["splits"]["train"]["rows"]
    if now < (1 - run.settings.promotion.max_shrink) * before:
        return _held(champion, f"The corpus has shrunk from the champion's {before:,} training rows to {now:,}.")
    if manifest["split_by"] == "published" and not manifest["splits"]["valid"]["holdout"]:
        return _held(champion, "Published splits keep no rows aside for promotion.")
    dataset = run.dataset()
    if dataset is None:
        return _held(champion, "The run's dataset was removed or replaced before the comparison.")
    return _compare_on_holdout(run, champion, dataset)


def consider_promotion(run: Run) -> Decision:
    """Decides once for each run."""
    series = Series(run.workspace, run.series)
    with run.workspace.lock(f"champion-{series.name}"):
        record = series.record()
        if run.id not in record["decisions"]:
            decision = _decide(run, series.champion())
            if decision["outcome"] == "promoted" and run.id not in record["champions"][-1:]:
                record["champions"].append(run.id)
            record["decisions"][run.id] = decision
            series.save(record)
            log.info("%s: %s", decision["outcome"].capitalize(), decision["reason"])
        run.save_decision(record["decisions"][run.id])
    return record["decisions"][run.id]


def promote(run: Run) -> None:
    """Makes the run the champion, whatever its scores."""
    run.require_trained()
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
