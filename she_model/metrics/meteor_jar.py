"""Meteor 1.5, which papers report. The jar aligns each pair, and we add up its statistics so as to resample them."""

import importlib.metadata
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from she_model.metrics.metric import Floats, Metric
from she_model.metrics.resident import Resident

# The jar's parameters for English, and its weights for exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# Its statistics. Each pair of columns is for the prediction and the reference.
_LENGTHS, _FUNCTION_WORDS, _MATCHES, _CHUNKS, _MATCHED = slice(0, 2), slice(2, 4), slice(4, 20), 20, slice(21, 23)


def _jar() -> Path | None:
    try:
        return Path(
            str(importlib.metadata.distribution("pycocoevalcap").locate_file("pycocoevalcap/meteor/meteor-1.5.jar"))
        )
    except importlib.metadata.PackageNotFoundError:
        return None


@cache
def _works(java: str | None) -> bool:
    # macOS has a `java` that only says that there is none.
    return java is not None and subprocess.run([java, "-version"], capture_output=True).returncode == 0


def why_unavailable() -> str | None:
    if _jar() is None:
        return "Meteor 1.5 is left out: install it with `pip install pycocoevalcap==1.2`."
    if not _works(shutil.which("java")):
        return "Meteor 1.5 is left out: it needs Java on the PATH, such as Debian's default-jre-headless."
    return None


def _command() -> list[str]:
    java = ["java", "-Xmx2G", "-XX:+UseParallelGC", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-jar", str(_jar())]
    # Left to find its own paraphrases, the jar fails in a folder whose name has a space.
    paraphrases = Path(str(_jar())).parent / "data" / "paraphrase-en.gz"
    return [*java, "-", "-", "-stdio", "-l", "en", "-norm", "-a", str(paraphrases)]


# It takes seconds to read its paraphrases, and they hold about a gigabyte.
_JAR = Resident("The Meteor jar", _command, idle_seconds=120)


def start_early() -> None:
    if not why_unavailable():
        _JAR.start()


def _statistics(predictions: Sequence[str], references: Sequence[str]) -> Floats:
    def field(text: str) -> str:
        return " ".join(text.replace("|||", "").split())

    rows = _JAR.answers([f"SCORE ||| {field(r)} ||| {field(p)}" for p, r in zip(predictions, references, strict=True)])
    statistics = np.array([row.split() for row in rows], np.float64)
    # A perfect match is one chunk, which the jar does not penalise.
    perfect = (statistics[:, _MATCHED] == statistics[:, _LENGTHS]).all(1) & (statistics[:, _CHUNKS] == 1)
    statistics[perfect, _CHUNKS] = 0
    return statistics


def _score(sums: Floats) -> Floats:
    matches = sums[..., _MATCHES].reshape(*sums.shape[:-1], 4, 2, 2)  # (match kind, content or function word, side)
    matched = np.einsum("...kws,k,w->...s", matches, _MATCH_WEIGHTS, [_DELTA, 1 - _DELTA])
    lengths = _DELTA * (sums[..., _LENGTHS] - sums[..., _FUNCTION_WORDS]) + (1 - _DELTA) * sums[..., _FUNCTION_WORDS]
    with np.errstate(invalid="ignore", divide="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        fragmentation = sums[..., _CHUNKS] / sums[..., _MATCHED].mean(-1)
        mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
    score: Floats = np.nan_to_num(mean * (1 - _GAMMA * fragmentation**_BETA))
    return score


METEOR_1_5 = Metric("Meteor 1.5", "corpus score | Meteor 1.5 jar, -l en -norm", _statistics, _score)
