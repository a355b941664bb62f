"""What speaks for and against a summary, whichever model wrote it. `weights.json` follows the order here."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from schemas.graph import NodeType
from schemas.words import split_words
from she_model.confidence.reading import MAX_WORDS, Reading
from she_model.data.grounding import stem
from she_model.data.node_marks import Mark
from she_model.metrics.metric import Floats

COLUMNS = ["reference", "owner", "node_values", "node_marks", "node_count"]
_PREPOSITIONS = frozenset(["of", "for", "from", "to", "in", "with", "on", "by", "as", "into"])
_WORDS_OF_CREATION = frozenset(["new", "constructor", "initialize", "initializes"])


def _stems(words: Iterable[str]) -> set[str]:
    return set(map(stem, words)) - {""}


def _marked_stems(graph: Mapping[str, Any], bit: int) -> set[str]:
    return _stems(
        word for word, marks in zip(graph["node_values"], graph["node_marks"], strict=True) if marks >> bit & 1
    )


def _spelt_out(words: list[str], class_name: str) -> list[str]:
    """With the class's words in the place of its whole name."""
    whole = class_name.lower()
    return [part for word in words for part in (split_words(class_name) if word == whole else [word])]


def wording(graph: Mapping[str, Any], reading: Reading) -> dict[str, float]:
    """Where the function has the summary's words, and how surprising those of each kind are."""
    class_name = graph["owner"]
    words = graph["reference"].split(" ")[:MAX_WORDS]
    stems = [stem(word) for word in words]
    claims = _stems(_spelt_out(words, class_name))
    in_name = _marked_stems(graph, NodeType.NAME)
    in_class = _marked_stems(graph, Mark.CLASS_NAME)
    in_parameters = _marked_stems(graph, Mark.PARAMETER)
    ungrounded = claims - _stems(graph["node_values"])
    details = claims - ungrounded - in_name
    creates = float(not _WORDS_OF_CREATION.isdisjoint(words))

    def surprise(kind: set[str]) -> float:
        return math.sqrt(sum(value for each, value in zip(stems, reading.surprises, strict=False) if each in kind))

    counts = {
        "words": len(words),
        "nodes": graph["node_count"],
        "name_words": len(in_name),
        "missing_name_words": len(in_name - claims),
        "ungrounded_words": len(ungrounded),
        "details": len(details),
        "details_from_parameters": len(details & in_parameters),
        "details_from_class": len(details & in_class),
        "repeats": sum(1 for each in stems if each) - len(set(stems) - {""}),
        "prepositions": sum(1 for word in words if word in _PREPOSITIONS),
        "given": words.count("given") + words.count("specified"),
    }
    return {name: math.log1p(count) for name, count in counts.items()} | {
        "name_surprise": surprise(in_name),
        "detail_surprise": surprise(details),
        "ungrounded_surprise": surprise(ungrounded),
        # A constructor's summary is right when it names its class, and says little else.
        "creates": creates,
        "creates_without_class": creates * math.log1p(len(in_class - claims)),
        "creates_with_more": creates * math.log1p(len(claims - in_class - in_name)),
    }


def likelihood(reading: Reading) -> dict[str, float]:
    """Roots keep one very unlikely summary from outweighing the other features."""
    return {
        "surprise": math.sqrt(reading.surprises.sum()),
        "mean_surprise": math.sqrt(reading.surprises.mean()),
        "highest_surprise": math.sqrt(reading.surprises.max()),
        "end_surprise": math.sqrt(reading.surprises[-1]),
        "entropy": math.sqrt(reading.entropies.sum()),
        "mean_entropy": reading.entropies.mean(),
        "highest_entropy": reading.entropies.max(),
        "first_entropy": reading.entropies[0],
        "generating": reading.generating.mean(),
    }


def states(reading: Reading) -> Floats:
    """The decoder's first state knows the kind of function, and the others the kind of sentence."""
    return np.concatenate([reading.states[0], reading.states.mean(0), reading.states[-1]], dtype=np.float64)
