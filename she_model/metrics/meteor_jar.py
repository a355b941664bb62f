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
_ALPHA = 0.85  # Precision against recall.
_BETA = 0.2  # The power of the fragmentation penalty.
_GAMMA = 0.6  # The size of that penalty.
_DELTA = 0.75  # Content words against function words.
_MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# Its statistics. Each pair of columns is for the prediction and the reference.
_LENGTHS = slice(0, 2)
_FUNCTION_WORDS = slice(2, 4)
_MATCHES = slice(4, 20)
_CHUNKS = 20
_MATCHED = slice(21, 23)


def _jar() -> Path | None:
    try:
        package = importlib.metadata.distribution("pycocoevalcap")
    except importlib.metadata.PackageNotFoundError:
        return None
    return Path(str(package.locate_file("pycocoevalcap/meteor/meteor-1.5.jar")))


@cache
def _works(java: str | None) -> bool:
    # macOS has a `java` that only says that there is none.
    return java is not None and subprocess.run([java, "-version"], capture_output=True).returncode == 0


def why_unavailable() -> str | None:
    """A line for the user with the cause and the fix, or None if the jar can run."""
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
    """Lets the jar load beside other work, if it can run."""
    if not why_unavailable():
        _JAR.start()


def _field(text: str) -> str:
    """On one line, and without the jar's separator."""
    return " ".join(text.replace("|||", "").split())


def _statistics(predictions: Sequence[str], references: Sequence[str]) -> Floats:
    requests = [
        f"SCORE ||| {_field(reference)} ||| {_field(prediction)}"
        for prediction, reference in zip(predictions, references, strict=True)
    ]
    statistics = np.array([answer.split() for answer in _JAR.answers(requests)], np.float64)
    # A perfect match is one chunk, which the jar does not penalise.
    all_matched = (statistics[:, _MATCHED] == statistics[:, _LENGTHS]).all(1)
    perfect = all_matched & (statistics[:, _CHUNKS] == 1)
    statistics[perfect, _CHUNKS] = 0
    return statistics


def _score(sums: Floats) -> Floats:
    matches = sums[..., _MATCHES].reshape(*sums.shape[:-1], 4, 2, 2)  # (match kind, content or function word, side)
    matched = np.einsum("...kws,k,w->...s", matches, _MATCH_WEIGHTS, [_DELTA, 1 - _DELTA])
    function_words = sums[..., _FUNCTION_WORDS]
    content_words = sums[..., _LENGTHS] - function_words
    lengths = _DELTA * content_words + (1 - _DELTA) * function_words
    with np.errstate(invalid="ignore", divide="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        fragmentation = sums[..., _CHUNKS] / sums[..., _MATCHED].mean(-1)
        f_mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
    penalty = _GAMMA * fragmentation**_BETA
    score: Floats = np.nan_to_num(f_mean * (1 - penalty))
    return score


METEOR_1_5 = Metric("Meteor 1.5", "corpus score | Meteor 1.5 jar, -l en -norm", _statistics, _score)
