"""A folder of results: a run's scores and predictions on one split of one dataset, and the reports on them."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from flows.jobs.storage.place import Place
from schemas.io.files import write_record, write_text
from schemas.io.parquet import read_table, write_table
from schemas.io.records import read_checked
from schemas.runs import Changes, Metrics


@dataclass(frozen=True)
class Results:
    path: Path
    place: Place

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.json"

    @property
    def predictions_path(self) -> Path:
        return self.path / "predictions.parquet"

    @property
    def changes_path(self) -> Path:
        return self.path / "changes.json"

    @property
    def spreadsheet_path(self) -> Path:
        return self.path / "predictions.csv"

    @property
    def markdown_path(self) -> Path:
        return self.path / "report.md"

    @property
    def page_path(self) -> Path:
        return self.path / "report.html"

    @property
    def has_scores(self) -> bool:
        return self.place.has(self.metrics_path)

    @property
    def has_report(self) -> bool:
        return self.place.has(self.page_path)

    def fetch(self) -> None:
        """Makes the reports and the scores readable on this machine."""
        for file in (self.metrics_path, self.spreadsheet_path, self.markdown_path, self.page_path):
            self.place.fetch(file)

    def metrics(self) -> Metrics:
        return read_checked(self.place.fetch(self.metrics_path), Metrics)

    def predictions(self, columns: list[str] | None = None) -> pa.Table:
        fix = f"Delete {self.place.address_of(self.metrics_path)} and evaluate again."
        return read_table(self.place.fetch(self.predictions_path), fix, columns)

    def changes(self) -> Changes | None:
        """What changed since the previous run. A series' first run has none, and nor has one without a report."""
        if not self.place.has(self.changes_path):
            return None
        return read_checked(self.place.fetch(self.changes_path), Changes)

    def save_changes(self, changes: Changes) -> None:
        """The caller holds a lock on the report."""
        write_record(self.changes_path, changes, only_writer=True)

    def save_scores(self, metrics: Metrics, predictions: pa.Table) -> None:
        """The metrics go last, and so mark the scores as whole. The caller holds the run's lock."""
        write_table(self.predictions_path, predictions, only_writer=True)
        write_record(self.metrics_path, metrics, only_writer=True)

    def save_report(self, page: str, markdown: str, spreadsheet: str) -> None:
        """The page goes last, and so marks the report as whole. The caller holds a lock on the report."""
        write_text(self.spreadsheet_path, spreadsheet, only_writer=True)
        write_text(self.markdown_path, markdown, only_writer=True)
        write_text(self.page_path, page, only_writer=True)
