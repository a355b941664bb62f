"""Scores any system's output: one summary a line, or `id<TAB>summary` lines in both files."""

import logging
import re
from pathlib import Path

from schemas.errors import SheError
from schemas.runs import Scores
from schemas.words import reference_of
from she_model.metrics import meteor_jar

log = logging.getLogger("she")

_JSON = re.compile(r'\s*(\{\s*".*\}|\[\s*["{].*|[\[{]),?\s*')
_CSV_ROW = re.compile(r'"?\d+"?[,;](?![\s\d]).*')
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_HEADER = re.compile(r"(predictions?|references?|hypothes[ie]s|summar(y|ies))|\W*(id|idx|index)\W*\t.*", re.IGNORECASE)
_WITH_ID = re.compile(r"\s*(\S+)\t(.*)")


def _lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SheError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise SheError(f"{path} is not UTF-8 ({error}). Save it as UTF-8.") from error
    if "\0" in text:
        raise SheError(f"{path} is not UTF-8 text. Save it as UTF-8, with one summary a line.")
    lines = text.removesuffix("\n").split("\n") if text else []
    if _JSON.fullmatch(next(filter(str.strip, lines), "")):
        raise SheError(f"{path} looks like JSON. Give one summary a line, as plain text.")
    if 2 * sum(bool(_CSV_ROW.fullmatch(line)) for line in lines) >= max(len(lines), 1):
        raise SheError(f"{path} looks like CSV. Give one summary a line, or put a tab between the id and the summary.")
    return lines


def _cells(line: str) -> tuple[str, str]:
    """Quotes go only where a spreadsheet must have added them, since a summary may have its own."""
    key, _, text = line.strip().partition("\t")
    quoted = _QUOTED_CELL.fullmatch(text)
    if quoted and (key.startswith('"') or '""' in quoted[1] or "\t" in text):
        text = quoted[1].replace('""', '"')
    return key.strip('"'), text


def _by_id(path: Path, lines: list[str]) -> dict[str, str] | None:
    filled = [line for line in lines if line.strip()]
    matches = [match for match in map(_WITH_ID.fullmatch, filled) if match and (match[2] or match[1].isdigit())]
    if 2 * len(matches) <= len(filled):
        return None
    filled = filled[bool(_HEADER.fullmatch(filled[0])) :]
    texts = dict(map(_cells, filled))
    if len(texts) < len(filled) or any(" " in key for key in texts):
        raise SheError(f"{path} has `id<TAB>summary` lines, but not a distinct id on every line.")
    return texts


def _paired(predictions_path: Path, references_path: Path) -> tuple[list[str], list[str]]:
    predictions, references = _lines(predictions_path), _lines(references_path)
    predicted, expected = _by_id(predictions_path, predictions), _by_id(references_path, references)
    if predicted and expected:
        if odd := predicted.keys() ^ expected.keys():
            counts = f"{predictions_path} has {len(predicted)} ids and {references_path} has {len(expected)}"
            raise SheError(f"{counts}, and only one of them has the id {min(odd)}.")
        return [predicted[key] for key in expected], list(expected.values())
    if predicted or expected:
        with_ids = predictions_path if predicted else references_path
        raise SheError(f"Only {with_ids} has `id<TAB>summary` lines. Give ids in both files or in neither.")
    if predictions and references and all(_HEADER.fullmatch(lines[0].strip()) for lines in (predictions, references)):
        del predictions[0], references[0]
    # An empty prediction is a row, but an empty reference at the end is only a blank line.
    while references and not references[-1].strip():
        references.pop()
    while len(predictions) > len(references) and not predictions[-1].strip():
        predictions.pop()
    if len(predictions) != len(references) or not references:
        counts = f"{predictions_path} has {len(predictions)} lines and {references_path} has {len(references)}"
        raise SheError(f"{counts}. They need one line for each summary.")
    pairs = [pair for pair in zip(predictions, references, strict=True) if "".join(pair).strip()]
    return [prediction for prediction, _ in pairs], [reference for _, reference in pairs]


def score_files(predictions: Path, references: Path, tokenise: bool = False) -> Scores:
    predicted, expected = _paired(predictions, references)
    if tokenise:
        predicted = list(map(reference_of, predicted))
        expected = list(map(reference_of, expected))
    if missing := meteor_jar.why_unavailable():
        log.info(missing)
    meteor_jar.start_early()
    from she_model.metrics.scoring import available_metrics, score_systems  # NLTK takes a second to import.

    return score_systems({"system": predicted}, expected, available_metrics())["system"].scores()
