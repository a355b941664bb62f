"""What a report says, whichever format says it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import pyarrow as pa

from flows.reports.corpus.entries import Rejection
from flows.reports.wording import CONFIDENCE_AND_OVERLAP, PRETRAINING_OVERLAP, SIGNIFICANCE, clusters_in_words
from schemas.graph import Graph
from schemas.hub_names import is_hub_name
from schemas.io.progress import clock
from schemas.runs import Changes, Cut, Decision, Metrics, RunRecord, TrainingRecord

_FEW_ROWS = 200
_FEW_CLUSTERS = 10
_MANY_SEEN = 0.05
_SPLIT_RULES = {
    "repository": "Test rows come from repositories that are not in the training split.",
    "file": "Test rows come from other files of the projects it trained on, so expect less on new projects.",
    "published": "The splits are the corpus's published ones.",
}
_INHERITED_KEYS = {
    "short": " Edited copies were not looked for among the rows of the model that it descends from.",
    "missing": " It descends from a model whose training rows are unknown.",
}
_FIRST_CONFIDENCE = (
    "An earlier release stored these scores. Its confidence was fitted on validation rows, and estimated the chance "
    "that a summary is close to the author's, at 40 ROUGE-L or more. Evaluating the run again gives today's confidence."
)

Tone = Literal["good", "mixed", "bad"]


class Verdict(NamedTuple):
    """One of the three questions that open a report, with its answer."""

    question: str
    tone: Tone
    headline: str
    details: list[str]


class Repeat(NamedTuple):
    note: str
    # Empty if the run cannot be repeated.
    command: str


def _worst(tones: set[Tone]) -> Tone:
    if "bad" in tones:
        return "bad"
    return "mixed" if "mixed" in tones else "good"


@dataclass(frozen=True)
class Report:
    # A digest of what it was written from.
    key: str
    record: RunRecord
    metrics: Metrics
    training: TrainingRecord
    decision: Decision | None
    promotion_significance: float
    changes: Changes | None
    champion: str | None
    index_link: str
    # To the reports of the champion, the parent and the previous run, by their ids.
    run_links: dict[str, str]
    rejections: list[Rejection]
    config: str
    max_nodes: int
    repeat: Repeat
    predictions: pa.Table
    graph: Graph | None

    @property
    def model(self) -> str:
        return self.metrics["model"]

    @property
    def is_pretrained(self) -> bool:
        return is_hub_name(self.model)

    @property
    def has_own_data(self) -> bool:
        return self.metrics["dataset"]["digest"] == self.record["dataset"]["digest"]

    @property
    def unseen(self) -> str:
        """What to call the rows that are not seen. A pretrained model may have seen any."""
        return "held-out" if self.is_pretrained else "unseen"

    @property
    def known_training(self) -> str:
        """What rows were compared with to mark them as seen."""
        return "the training split" if self.is_pretrained else "training"

    def _quality(self) -> Verdict:
        details = []
        tones: set[Tone] = set()
        for system, differences in self.metrics["differences"].items():
            gap = differences["rouge_l"]
            is_above = gap["difference"] > 0
            comparison = f"{abs(gap['difference']):.1f} ROUGE-L {'above' if is_above else 'below'} “{system}”"
            if gap["p_value"] < SIGNIFICANCE:
                tones.add("good" if is_above else "bad")
                details.append(f"{comparison}.")
            elif round(gap["difference"], 1) == 0:
                tones.add("mixed")
                details.append(f"Level with “{system}”.")
            else:
                tones.add("mixed")
                details.append(f"{comparison}, within noise.")
        scores = self.metrics["systems"][self.model]
        headline = f"{scores['rouge_l']:.1f} ROUGE-L, {scores['bleu']:.1f} BLEU"
        return Verdict("How good is it?", _worst(tones), headline, details)

    def _progress(self) -> Verdict:
        question = "Is it better than the champion?"
        decision = self.decision
        if decision is None:
            return Verdict(question, "mixed", "Not compared", ["Only a run's own evaluation decides promotion."])
        details = [decision["reason"]]
        if decision["compared_with"]:
            details.append(f"The champion then was {decision['compared_with']}.")
        if decision["outcome"] == "promoted" and decision["compared_with"] and not decision["rouge_l"]:
            return Verdict(question, "good", "The same model", details)
        if decision["outcome"] == "promoted":
            headline = "Yes: promoted" if decision["compared_with"] else "First champion"
            return Verdict(question, "good", headline, details)
        if decision["outcome"] == "held":
            return Verdict(question, "mixed", "Promotion held", details)
        if decision["rouge_l"] and decision["rouge_l"]["p_value"] >= self.promotion_significance:
            return Verdict(question, "mixed", "A tie: not promoted", details)
        return Verdict(question, "bad", "No: not promoted", details)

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
            return f"Every row has an {self.copy} in {self.known_training}."
        if seen:
            unseen = self.metrics["systems_unseen"][self.model]["rouge_l"]
            found = f"{seen:,} of them ({seen / rows:.0%}) had an {self.copy} in {self.known_training}."
            found += f" The rest score {unseen:.1f}."
        else:
            found = f"None has an {self.copy} in {self.known_training}."
        return found if self._checked_edited_copies else f"{found} Edited copies were not looked for."

    def _trust(self) -> Verdict:
        metrics = self.metrics
        rows = metrics["rows"]
        low, high = metrics["intervals"][self.model]["rouge_l"]
        own_data = self.has_own_data
        details = [
            f"On {rows:,} {metrics['split']} rows, the 95% interval of ROUGE-L is {low:.1f} to {high:.1f}.",
            self._overlap() + _INHERITED_KEYS.get(metrics.get("inherited_keys", ""), ""),
            self.resampling(),
            _SPLIT_RULES[metrics["dataset"]["split_by"]] if own_data else "The rows are another corpus's.",
        ]
        if self.is_pretrained:
            details.append(PRETRAINING_OVERLAP)
        question = "Can the number be trusted?"
        if own_data and metrics["split"] != "test":
            return Verdict(question, "bad", "No: these rows shaped the model", details)
        if not metrics["rows_unseen"]:
            return Verdict(question, "bad", "No: the model has seen every row", details)
        if self.is_pretrained:
            return Verdict(question, "mixed", "Perhaps too high: its pretraining is unknown", details)
        if rows - metrics["rows_unseen"] > _MANY_SEEN * rows:
            return Verdict(question, "mixed", "Use the unseen rows", details)
        if rows < _FEW_ROWS:
            return Verdict(question, "mixed", "Only roughly: few rows", details)
        if not self._checked_edited_copies:
            return Verdict(question, "mixed", "Not checked for edited copies", details)
        resampled = metrics["resampled"]
        if resampled["clusters"] < _FEW_CLUSTERS:
            return Verdict(question, "mixed", f"Only roughly: {clusters_in_words(resampled)}", details)
        if metrics["dataset"]["split_by"] == "repository" and resampled["unit"] != "repository":
            return Verdict(question, "mixed", "Only for this one repository", details)
        return Verdict(question, "good", f"Yes, to ±{(high - low) / 2:.1f}", details)

    def answers(self) -> list[Verdict]:
        return [self._quality(), self._progress(), self._trust()]

    def confidence_note(self) -> str:
        """The first release's scores, which have no key, hold a confidence of another meaning."""
        return CONFIDENCE_AND_OVERLAP if "key" in self.metrics else _FIRST_CONFIDENCE

    def confidence_table(self) -> list[list[str]]:
        """With its header. It is empty if the confidence was not calibrated."""
        if not self.metrics.get("by_confidence"):
            return []
        rows = [["Kept", "--min-confidence", "ROUGE-L", "Close to the author's"]]
        for kept in self.metrics["by_confidence"]:
            row = [
                f"{kept['rows'] / self.metrics['rows']:.0%}",
                f"{kept['min_confidence']:.2f}",
                f"{kept['rouge_l']:.1f}",
                f"{kept['right']:.0%}",
            ]
            rows.append(row)
        return rows

    def costs(self) -> list[tuple[str, str, str]]:
        """Each stage, with its time and a note."""
        timing = self.metrics["timing"]
        learning = f"{self.training['steps']:,} steps, {timing['train_examples_per_second']:,.0f} functions a second"
        searching = f"search wrote {timing['decode_words_per_second']:,.0f} words a second"
        return [
            ("Preprocess", clock(timing["preprocess"]) if timing["preprocess"] else "not timed", ""),
            ("Train", clock(timing["train"]), f"{learning}; {self.training['hardware']}"),
            ("Evaluate", clock(timing["evaluate"]), searching),
        ]

    def cut(self) -> Cut:
        """The rows that are longer than the model reads. The first release's scores tell it only for their split."""
        if "cut" in self.metrics:
            return self.metrics["cut"]
        longer = int((self.predictions["node_count"].to_numpy() > self.max_nodes).sum())
        return {"limit": self.max_nodes, "unit": "nodes", "rows": {self.metrics["split"]: longer}}
