"""Scores any system's output: one summary a line, or `id<TAB>summary` lines in both files."""

import logging
import re
from pathlib import Path

from schemas.errors import SheError
from schemas.runs import Scores
from schemas.words import has_unspaced_script, reference_of
from she_model.metrics import meteor_jar

log = logging.getLogger("she")

# {"id": 1}, ["adds one", or a bracket by itself
_JSON = re.compile(r'\s*(\{\s*".*\}|\[\s*["{].*|[\[{]),?\s*')
# 12,adds one
_CSV_ROW = re.compile(r'"?\d+"?[,;](?![\s\d]).*')
# "says ""hello"" twice"
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
# prediction, or id<TAB>summary
_HEADER = re.compile(r"(predictions?|references?|hypothes[ie]s|summar(y|ies))|\W*(id|idx|index)\W*\t.*", re.IGNORECASE)
# 12<TAB>adds one
_WITH_ID = re.compile(r"\s*(?P<id>\S+)\t(?P<summary>.*)")
# The end of "adds one."
_ATTACHED_PUNCTUATION = re.compile(r"[^\s.][.,;:!?](\s|$)")
# The end of "adds one ."
_SEPARATE_PUNCTUATION = re.compile(r"\s[.,;:!?](\s|$)")
# The A of "Adds one"
_CAPITAL = re.compile(r"[A-ZÀ-ÖØ-ÞΑ-ΩА-Я]")
# Two files differ in a habit when the shares of their lines that show it are this far apart.
_MISMATCH_SHARE = 0.3


def _read_text(path: Path) -> str:
    try:
        # Text mode would turn a stray carriage return into a line end.
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise SheError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise SheError(f"{path} is not UTF-8 ({error}). Save it as UTF-8.") from error
    if "\0" in text:
        raise SheError(f"{path} is not UTF-8 text. Save it as UTF-8, with one summary a line.")
    if "\n" not in text:  # Spreadsheets on a Mac can end every line with a carriage return alone.
        return text.replace("\r", "\n")
    return text


def _read_lines(path: Path) -> list[str]:
    text = _read_text(path)
    if not text:
        return []
    lines = [line.rstrip("\r").replace("\r", " ") for line in text.removesuffix("\n").split("\n")]
    first_filled = next((line for line in lines if line.strip()), "")
    if _JSON.fullmatch(first_filled):
        raise SheError(f"{path} looks like JSON. Give one summary a line, as plain text.")
    csv_rows = [line for line in lines if _CSV_ROW.fullmatch(line)]
    if len(csv_rows) >= len(lines) / 2:
        raise SheError(f"{path} looks like CSV. Give one summary a line, or put a tab between the id and the summary.")
    return lines


def _id_and_summary(line: str) -> tuple[str, str]:
    """Quotes go only where a spreadsheet must have added them, since a summary may have its own."""
    key, _, summary = line.strip().partition("\t")
    quoted = _QUOTED_CELL.fullmatch(summary)
    if quoted and (key.startswith('"') or '""' in quoted[1] or "\t" in summary):
        summary = quoted[1].replace('""', '"')
    return key.strip('"'), summary


def _has_id(line: str) -> bool:
    match = _WITH_ID.fullmatch(line)
    return match is not None and (match["summary"] != "" or match["id"].isdigit())


def _by_id(path: Path, lines: list[str]) -> dict[str, str] | None:
    """The summaries by their ids, or None for a file without ids."""
    filled = [line for line in lines if line.strip()]
    with_ids = [line for line in filled if _has_id(line)]
    if len(with_ids) <= len(filled) / 2:
        return None
    if _HEADER.fullmatch(filled[0]):
        del filled[0]
    summaries = dict(map(_id_and_summary, filled))
    if len(summaries) < len(filled) or any(" " in key for key in summaries):
        raise SheError(f"{path} has `id<TAB>summary` lines, but not a distinct id on every line.")
    return summaries


def _starts_with_header(lines: list[str]) -> bool:
    return bool(lines and _HEADER.fullmatch(lines[0].strip()))


def _paired(predictions_path: Path, references_path: Path) -> tuple[list[str], list[str]]:
    """The predictions and their references, in the same order."""
    predictions = _read_lines(predictions_path)
    references = _read_lines(references_path)
    predicted = _by_id(predictions_path, predictions)
    expected = _by_id(references_path, references)
    if predicted and expected:
        unmatched = predicted.keys() ^ expected.keys()
        if unmatched:
            counts = f"{predictions_path} has {len(predicted)} ids and {references_path} has {len(expected)}"
            raise SheError(f"{counts}, and only one of them has the id {min(unmatched)}.")
        return [predicted[key] for key in expected], list(expected.values())
    if predicted or expected:
        with_ids = predictions_path if predicted else references_path
        raise SheError(f"Only {with_ids} has `id<TAB>summary` lines. Give ids in both files or in neither.")

    if _starts_with_header(predictions) and _starts_with_header(references):
        del predictions[0]
        del references[0]
    # An empty prediction is a row, but an empty reference at the end is only a blank line.
    while references and not references[-1].strip():
        references.pop()
    while len(predictions) > len(references) and not predictions[-1].strip():
        predictions.pop()
    if len(predictions) != len(references) or not references:
        counts = f"{predictions_path} has {len(predictions)} lines and {references_path} has {len(references)}"
        raise SheError(f"{counts}. They need one line for each summary.")
    filled_rows = [row for row in range(len(references)) if predictions[row].strip() or references[row].strip()]
    return [predictions[row] for row in filled_rows], [references[row] for row in filled_rows]


def _shows_more(habit: re.Pattern[str], ours: list[str], theirs: list[str]) -> bool:
    in_ours = sum(1 for summary in ours if habit.search(summary))
    in_theirs = sum(1 for summary in theirs if habit.search(summary))
    return in_ours - in_theirs >= _MISMATCH_SHARE * len(ours) and in_ours > 2 * in_theirs


def _warn_if_less_tokenised(path: Path, summaries: list[str], other_path: Path, others: list[str]) -> None:
    habits = []
    if _shows_more(_CAPITAL, summaries, others):
        habits.append("capital letters")
    if _shows_more(_ATTACHED_PUNCTUATION, summaries, others) and _shows_more(_SEPARATE_PUNCTUATION, others, summaries):
        habits.append("punctuation attached to words")
    if habits:
        log.warning(
            f"The files are tokenised differently, which lowers the scores: {path} has {' and '.join(habits)}, "
            f"unlike {other_path}. Add --tokenise to treat both alike."
        )


def _prepared(summary: str, tokenise: bool) -> str:
    # Left whole, a Chinese sentence is one word, and smoothing gives any two of them a BLEU of 84.
    return reference_of(summary) if tokenise or has_unspaced_script(summary) else summary


def score_files(predictions: Path, references: Path, tokenise: bool = False) -> Scores:
    """Every available metric. With `tokenise`, both files are first cut into tokens as a dataset's references are."""
    predicted, expected = _paired(predictions, references)
    predicted = [_prepared(prediction, tokenise) for prediction in predicted]
    expected = [_prepared(reference, tokenise) for reference in expected]
    if not tokenise:
        _warn_if_less_tokenised(predictions, predicted, references, expected)
        _warn_if_less_tokenised(references, expected, predictions, predicted)
    if missing := meteor_jar.why_unavailable():
        log.info(missing)
    meteor_jar.start_early()
    from she_model.metrics.scoring import available_metrics, score_systems  # NLTK takes a second to import.

    return score_systems({"system": predicted}, expected, available_metrics())["system"].scores()
