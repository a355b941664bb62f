"""Phrases that reports, tables and decisions share."""

from schemas.runs import Resampled

# A difference with a larger p-value reads as noise.
SIGNIFICANCE = 0.05
_PLURALS = {"file": "files", "repository": "repositories", "row": "rows", "shared test row": "shared test rows"}
CONFIDENCE = (
    "The confidence estimates the chance that a reader would call a summary good: true, readable, and acceptable as a "
    "first line. It was fitted once, on model-labelled summaries of undocumented functions"
)
CONFIDENCE_AND_OVERLAP = (
    f"{CONFIDENCE}, and not on this run's rows. These figures measure something else: the words shared with the "
    "author's summary, where “close” is 40 ROUGE-L or more. They show whether confident summaries share more, and not "
    "whether the confidence is accurate. SHE's docs/comments.md has the rest."
)
PRETRAINING_OVERLAP = (
    "The overlap with the model's pretraining is unknown: it may have read these functions and their comments."
)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else _PLURALS[noun]}"


def clusters_in_words(resampled: Resampled) -> str:
    """Such as `12 repositories`, or `3 files and 40 rows of no known file`."""
    lone_rows = resampled["lone_rows"]
    parts = []
    if resampled["clusters"] > lone_rows:
        parts.append(counted(resampled["clusters"] - lone_rows, resampled["unit"]))
    if lone_rows:
        parts.append(f"{counted(lone_rows, 'row')} of no known file")
    return " and ".join(parts)
