"""The records in a run's folder."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from schemas.dataset import Manifest

Scores = dict[str, float]
Intervals = dict[str, list[float]]


class ParentModel(TypedDict):
    """A model that a run began from: a shipped one, or one from a folder or a URL."""

    # From its content.
    id: str
    # Its folder's name, or its URL without credentials.
    name: str
    # A digest of where it was.
    source: str


class RunRecord(TypedDict):
    """`run.json`"""

    format_version: int
    id: str
    series: str
    created: str
    # Digests of all that decides the weights, and of all that decides the whole run.
    train_key: str
    key: str
    # Relative to the workspace, if it lies inside.
    dataset_path: str
    dataset: Manifest
    preprocess_seconds: float
    # The run whose weights this one began from.
    parent: str | None
    parent_model: NotRequired[ParentModel]
    # Whether it descends from a `ParentModel`, however many runs lie between.
    fine_tunes: NotRequired[bool]
    versions: dict[str, str]


class Plan(TypedDict):
    """`plan.json`. It is fixed before the first step, so that a resumed run does what an undisturbed one would."""

    format_version: int
    steps: int
    steps_per_pass: int
    validate_every: int
    batch_rows: int
    batch_nodes: int
    processes: int


class CurvePoint(TypedDict):
    step: int
    # The mean per word since the previous point.
    loss: float
    valid_bleu: float | None


class TrainingRecord(TypedDict):
    """`model/training.json`"""

    format_version: int
    planned_steps: int
    steps: int
    examples_seen: int
    best_step: int
    parameters: int
    hardware: str
    seconds: float
    examples_per_second: float
    waiting_share: float
    curve: list[CurvePoint]


class Difference(TypedDict):
    difference: float
    interval: list[float]
    # Two-sided, by a paired jackknife over clusters of rows.
    p_value: float


class Resampled(TypedDict):
    """What intervals and paired tests resampled."""

    unit: Literal["file", "repository"]
    clusters: int
    # Those of the clusters that are single rows of no known file.
    lone_rows: int


class Cut(TypedDict):
    """The rows that are longer than what the model reads."""

    limit: int
    # `nodes`, or `tokens` for a baseline that reads a sequence.
    unit: str
    # By split.
    rows: dict[str, int]


class Subset(TypedDict):
    rows: int
    systems: dict[str, Scores]


class Kept(TypedDict):
    """The rows whose summaries are the most confident."""

    rows: int
    min_confidence: float
    mean_confidence: float
    # The share that counts as right.
    right: float
    rouge_l: float


class ScoredBase(TypedDict):
    """The base model that stands beside a run's."""

    id: str
    # The scored rows that it trained on.
    rows_seen: int


class Metrics(TypedDict):
    """`metrics.json`"""

    format_version: int
    run_id: str
    series: str
    model: str
    dataset: Manifest
    split: str
    search: dict[str, Any]
    rows: int
    rows_unseen: int
    systems: dict[str, Scores]
    systems_unseen: dict[str, Scores]
    intervals: dict[str, Intervals]
    intervals_unseen: dict[str, Intervals]
    # The model minus each reference system.
    differences: dict[str, dict[str, Difference]]
    by_language: dict[str, Subset]
    by_length: dict[str, Subset]
    # Those with the most rows. The first release stored none.
    by_repository: NotRequired[dict[str, Subset]]
    # Empty without a calibrated confidence. Scores from before there was one lack it.
    by_confidence: NotRequired[list[Kept]]
    labels: dict[str, str]
    signatures: dict[str, str]
    training: dict[str, int]
    timing: dict[str, float]
    # The first release stored none of these. It resampled rows, and looked for exact and renamed copies.
    # A digest of the code that scored.
    key: NotRequired[str]
    resampled: NotRequired[Resampled]
    # The kinds of copies of training rows that count as seen: `exact`, `renamed` and `edited`.
    copies_checked: NotRequired[list[str]]
    cut: NotRequired[Cut]
    # What is known of the rows that an ancestor from outside the workspace trained on, if it is less than of its own.
    inherited_keys: NotRequired[Literal["short", "missing"]]
    base: NotRequired[ScoredBase]


class SourceChange(TypedDict):
    source: str
    # A source has moved if it is at another revision.
    change: Literal["added", "lost", "moved"]
    before: str | None
    after: str | None


class RowChange(TypedDict):
    before: int
    after: int
    # An edited function is one row lost and one gained. Both are unknown without the two datasets.
    gained: int | None
    lost: int | None


class ScoreChange(TypedDict):
    """Two runs on the test rows that they share."""

    rows: int
    # By ROUGE-L.
    outcome: Literal["better", "worse", "tie"]
    before: Scores
    after: Scores
    differences: dict[str, Difference]


class Changes(TypedDict):
    """`changes.json`: how a run differs from the previous one of its series."""

    format_version: int
    previous: str
    # When a job last came back to this run from a later one, which is then the previous.
    returned: str | None
    # A digest of this run's scores at the time.
    key: str
    warnings: list[str]
    summary: str
    sources: list[SourceChange]
    splits: dict[str, RowChange]
    # Only those that changed. Repositories are unknown without the two datasets.
    languages: dict[str, RowChange]
    repositories: dict[str, RowChange] | None
    # Each value before and after.
    settings: dict[str, list[Any]]
    scores: ScoreChange | None


class Decision(TypedDict):
    """Whether a run replaced its series' champion."""

    outcome: Literal["promoted", "not promoted", "held"]
    reason: str
    compared_with: str | None
    rows: int
    rouge_l: Difference | None
