"""What a report says, whichever format says it."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from flows.reports.wording import clusters_in_words
from schemas.graph import Graph
from schemas.io.progress import clock
from schemas.runs import Cut, Decision, Metrics, RunRecord, TrainingRecord

_SIGNIFICANCE = 0.05
_FEW_ROWS = 200
_FEW_CLUSTERS = 10
_MANY_SEEN = 0.05
_SPLIT_RULES = {
    "repository": "Test rows come from repositories that the model never saw.",
    "file": "Test rows come from other files of the projects it trained on, so expect less on new projects.",
    "published": "The splits are the corpus's published ones.",
}


class Answer(NamedTuple):
    question: str
    # good, mixed or bad
    tone: str
    headline: str
    details: list[str]


class Repeat(NamedTuple):
    note: str
    # Empty if the run cannot be repeated.
    command: str


@dataclass(frozen=True)
class Report:
    # A digest of what it was written from.
    key: str
    record: RunRecord
    metrics: Metrics
    training: TrainingRecord
    decision: Decision | None
    champion: str | None
    config: str
    max_nodes: int
    repeat: Repeat
    predictions: pa.Table
    graph: Graph | None

    @property
    def model(self) -> str:
        return self.metrics["model"]

    def _quality(self) -> Answer:
        scores, details, verdicts = self.metrics["systems"][self.model], [], []
        for system, differences in self.metrics["differences"].items():
            gap = differences["rouge_l"]
            verdicts.append(gap["difference"] > 0 if gap["p_value"] < _SIGNIFICANCE else None)
            comparison = f"{abs(gap['difference']):.1f} ROUGE-L {'above' if gap['difference'] > 0 else 'below'}"
            details.append(f"{comparison} “{system}”{', within noise' if verdicts[-1] is None else ''}.")
        tone = "good" if all(verdicts) else "bad" if False in verdicts else "mixed"
        return Answer("How good is it?", tone, f"{scores['rouge_l']:.1f} ROUGE-L, {scores['bleu']:.1f} BLEU", details)

    def _progress(self) -> Answer:
        question, decision = "Is it better than the last?", self.decision
        if decision is None:
            return Answer(question, "mixed", "Not compared", ["Only a run's own evaluation decides promotion."])
        details = [decision["reason"]]
        if decision["compared_with"]:
            details.append(f"The champion then was {decision['compared_with']}.")
        if decision["outcome"] == "promoted" and decision["compared_with"] and not decision["rouge_l"]:
            return Answer(question, "good", "The same model", details)
        if decision["outcome"] == "promoted":
            return Answer(question, "good", "Yes: promoted" if decision["compared_with"] else "First champion", details)
        if decision["outcome"] == "held":
            return Answer(question, "mixed", "Promotion held", details)
        return Answer(question, "bad", "No: not promoted", details)

    @property
    def _checked_edited_copies(self) -> bool:
        return "edited" in self.metrics.get("copies_checked", [])

    @property
    def copy(self) -> str:
        """What makes a row seen."""
        return "exact, renamed or edited copy" if self._checked_edited_copies else "exact or renamed copy"

    def resampling(self) -> str:
        """A sentence on what the intervals and the tests resampled."""
        resampled = self.metrics.get("resampled")
        if resampled is None:
            return "Intervals resample single rows, so they may be too narrow."
        if resampled["clusters"] == 1:
            return "One file alone gives no interval."
        return f"Intervals resample {clusters_in_words(resampled)}."

    def _overlap(self) -> str:
        rows = self.metrics["rows"]
        seen = rows - self.metrics["rows_unseen"]
        if seen == rows:
            return f"Every row has an {self.copy} in training."
        if seen:
            unseen = self.metrics["systems_unseen"][self.model]["rouge_l"]
            found = f"{seen:,} of them ({seen / rows:.0%}) had an {self.copy} in training. The rest score {unseen:.1f}."
        else:
            found = f"None has an {self.copy} in training."
        return found if self._checked_edited_copies else f"{found} Edited copies were not looked for."

    def _trust(self) -> Answer:
        metrics = self.metrics
        rows = metrics["rows"]
        low, high = metrics["intervals"][self.model]["rouge_l"]
        own_data = metrics["dataset"]["digest"] == self.record["dataset"]["digest"]
        details = [
            f"On {rows:,} {metrics['split']} rows, the 95% interval of ROUGE-L is {low:.1f} to {high:.1f}.",
            self._overlap(),
            self.resampling(),
            _SPLIT_RULES[metrics["dataset"]["split_by"]] if own_data else "The rows are another corpus's.",
        ]
        question = "Can the number be trusted?"
        if own_data and metrics["split"] != "test":
            return Answer(question, "bad", "No: these rows shaped the model", details)
        if not metrics["rows_unseen"]:
            return Answer(question, "bad", "No: the model has seen every row", details)
        if rows - metrics["rows_unseen"] > _MANY_SEEN * rows:
            return Answer(question, "mixed", "Use the unseen rows", details)
        if rows < _FEW_ROWS:
            return Answer(question, "mixed", "Only roughly: few rows", details)
        if not self._checked_edited_copies:
            return Answer(question, "mixed", "Not checked for edited copies", details)
        resampled = metrics["resampled"]
        if resampled["clusters"] < _FEW_CLUSTERS:
            return Answer(question, "mixed", f"Only roughly: {clusters_in_words(resampled)}", details)
        if metrics["dataset"]["split_by"] == "repository" and resampled["unit"] != "repository":
            return Answer(question, "mixed", "Only for this one repository", details)
        return Answer(question, "good", f"Yes, to ±{(high - low) / 2:.1f}", details)

    def answers(self) -> list[Answer]:
        return [self._quality(), self._progress(), self._trust()]

    def confidence_table(self) -> list[list[str]]:
        """With its header. It is empty if the confidence was not calibrated."""
        rows = [
            [
                *(f"{kept['rows'] / self.metrics['rows']:.0%}", f"{kept['min_confidence']:.2f}"),
                *(f"{kept['mean_confidence']:.0%}", f"{kept['right']:.0%}", f"{kept['rouge_l']:.1f}"),
            ]
            for kept in self.metrics.get("by_confidence", [])
        ]
        return rows and [["Kept", "--min-confidence", "Expected right", "Right", "ROUGE-L"], *rows]

    def costs(self) -> list[tuple[str, str, str]]:
        timing, training = self.metrics["timing"], self.training
        learning = f"{training['steps']:,} steps, {timing['train_examples_per_second']:,.0f} functions a second"
        return [
            ("Preprocess", clock(timing["preprocess"]) if timing["preprocess"] else "not timed", ""),
            ("Train", clock(timing["train"]), f"{learning}; {training['hardware']}"),
            (
                "Evaluate",
                clock(timing["evaluate"]),
                f"search wrote {timing['decode_words_per_second']:,.0f} words a second",
            ),
        ]

    def cut(self) -> Cut:
        """Scores that don't record it tell it only for their own split."""
        if "cut" in self.metrics:
            return self.metrics["cut"]
        longer = int((self.predictions["node_count"].to_numpy() > self.max_nodes).sum())
        return {"limit": self.max_nodes, "unit": "nodes", "rows": {self.metrics["split"]: longer}}
