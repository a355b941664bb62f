"""The predictions of an experiment's runs, scored on the rows that they share."""

import numpy as np
import pyarrow as pa

from flows.jobs.scoring.clusters import clusters_of
from flows.jobs.workspace import Run
from she_model.metrics.scoring import Scored, available_metrics, score_systems

# Each variant's runs, one for each seed, by the variant's label.
Runs = dict[str, list[Run]]


class Outcome:
    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self.all_runs = [run for seeds in runs.values() for run in seeds]
        # The variant that the others are tested against.
        self.first_label = next(iter(runs))
        first_run = self.all_runs[0]
        self.rows: pa.Table = first_run.predictions()
        self.clusters = clusters_of(self.rows, first_run.record["dataset"]["split_by"])
        meteor = "meteor_1_5" if "meteor_1_5" in available_metrics() else "meteor"
        self.metrics = ["bleu", "rouge_l", meteor]
        self.summaries_by_run = {run.id: run.summaries() for run in self.all_runs}
        self._references = self.rows["reference"].to_pylist()
        self.scored_by_run = score_systems(self.summaries_by_run, self._references, self.metrics)
        self.scored_by_label = {label: self._over_seeds(seeds) for label, seeds in runs.items()}

    def _over_seeds(self, runs: list[Run]) -> Scored:
        """A row's statistics add up over the seeds, so one resampling serves their mean."""
        sums = {}
        for metric in self.metrics:
            sums[metric] = np.sum([self.scored_by_run[run.id].statistics[metric] for run in runs], axis=0)
        return Scored(sums, self.clusters.of_row)

    def summaries_of_first_seed(self, label: str) -> list[str]:
        return self.summaries_by_run[self.runs[label][0].id]

    def shuffled_rouge_l(self, label: str) -> float:
        """Of the first seed's summaries, each given to another row. A model that ignores its input scores no more."""
        summaries = self.summaries_of_first_seed(label)
        shuffled = [summaries[row] for row in np.random.default_rng(0).permutation(len(summaries))]
        scored = score_systems({label: shuffled}, self._references, ["rouge_l"])
        return scored[label].scores()["rouge_l"]
