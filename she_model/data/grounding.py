"""How far a summary is grounded in its function, as marks that steer the model (after Filippova 2020).

Authors often write what the code does not show, and a model that imitates them invents such things. So training tells
the model how many words of each summary the function lacks, and a search asks for a summary that has none of those.
"""

import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schemas.graph import FIRST_TERMINAL, NodeType
from she_model.arrays import Indices, flattened, listed
from she_model.data.node_marks import Mark, Marks

# A summary needs these whatever its function does, so they claim nothing about it.
_GENERAL_WORDS = frozenset(
    """
    a an the this that these those it its s their them they one each any all some another other such own
    of to in on at by for from with into as onto over using via and or if whether when which whose where than then
    is are be been being was has have having does do can will should
    return returns returning returned get gets set sets create creates creating construct constructs make makes
    initialize initializes initialise initialises check checks test tests determine determines report reports
    given specified provided passed supplied current new instance object value values true false otherwise
    function method constructor helper corresponding associated representing representation containing based
    """.split()  # noqa: SIM905
)
# The "ing" of "parsing", and the "es" of "parses".
_ENDING = re.compile(r"(?<=...)(ing|ed|es|s|e|y|ies|ied)$")
# Code abbreviates, so `conn` grounds "connection".
_STEM_LETTERS = 4
# The counts from which on the second and the third mark of each kind are set.
_UNGROUNDED_STEPS = (1, 3)
_DETAIL_STEPS = (1, 3)
# Of this many training rows, one has no marks, and another lacks those of detail. So a search can leave them out.
_CYCLE = 6

GROUNDED = 1 << Mark.UNGROUNDED


@functools.lru_cache(maxsize=200_000)
def stem(word: str) -> str:
    """Empty for a general word, for punctuation, and for a script that code is not written in."""
    if word in _GENERAL_WORDS or not (word.isascii() and word.replace("_", "a").isalnum()):
        return ""
    return _ENDING.sub("", word)


def _short_stems(words: pa.Array) -> pa.Array:
    distinct = words.dictionary_encode()
    stems = [stem(word)[:_STEM_LETTERS] for word in distinct.dictionary.to_pylist()]
    return pa.array(stems, pa.string()).take(distinct.indices)


def count_claims(graphs: pa.RecordBatch) -> tuple[Indices, Indices]:
    """For each graph: how many words of its reference it lacks, and how many it has outside the function's name.

    Retrieved summaries ground nothing, since they tell of other functions.
    """
    words = flattened(pc.split_pattern(graphs["reference"], " "))
    nodes = flattened(graphs["node_values"])
    types = graphs["node_types"].flatten().to_numpy()
    stems = _short_stems(pa.concat_arrays([nodes.values, words.values]))
    encoded = stems.dictionary_encode()
    row_and_stem = np.concatenate([nodes.row, words.row]) * len(encoded.dictionary) + encoded.indices.to_numpy()
    node_keys, word_keys = np.split(row_and_stem, [len(nodes.row)])

    is_claim = pc.not_equal(stems[len(nodes.row) :], "").to_numpy(zero_copy_only=False)
    in_code = np.isin(word_keys, node_keys[(types >= FIRST_TERMINAL) & (types < len(NodeType))])
    in_name = np.isin(word_keys, node_keys[types == NodeType.NAME])
    ungrounded = np.bincount(words.row[is_claim & ~in_code], minlength=len(graphs))
    details = np.bincount(words.row[is_claim & in_code & ~in_name], minlength=len(graphs))
    return ungrounded, details


def with_marks(graphs: pa.RecordBatch, marks: Marks) -> pa.RecordBatch:
    """Every node of each graph also gets that graph's marks."""
    node_marks = flattened(graphs["node_marks"])
    combined = node_marks.values.to_numpy() | marks[node_marks.row]
    column = listed(node_marks.row, len(graphs), marks=combined)["marks"]
    return graphs.set_column(graphs.schema.get_field_index("node_marks"), "node_marks", column)


def marked_for_training(graphs: pa.RecordBatch) -> pa.RecordBatch:
    """The graphs, with marks that tell how their references are grounded."""
    ungrounded, details = count_claims(graphs)
    ungrounded_marks = 1 << (Mark.UNGROUNDED + np.searchsorted(_UNGROUNDED_STEPS, ungrounded, side="right"))
    detail_marks = 1 << (Mark.DETAIL + np.searchsorted(_DETAIL_STEPS, details, side="right"))
    turn = graphs["number"].to_numpy() % _CYCLE
    marks = np.select([turn == 0, turn == 1], [0, ungrounded_marks], ungrounded_marks | detail_marks)
    return with_marks(graphs, marks)
