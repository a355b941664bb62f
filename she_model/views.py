"""What each baseline reads in place of SHE's graph. A view has the graph's columns, so one batcher serves them all."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schemas.edges import edge_columns
from schemas.graph import FIRST_TERMINAL, NodeType
from schemas.settings import ModelSettings
from schemas.words import split_words
from she_model.batches import Indices, flattened, listed, word_lists
from she_model.trees import Forest
from she_model.vocabulary import SPECIAL_WORDS, START, UNKNOWN

MAX_CALLS = 20
# The edge types of a binary tree, from child to parent.
LEFT, RIGHT = range(2)
# A recurrent model's marks are a node's part, plus its level times this.
PARTS = 8
_WORDS_OF_A_TOKEN = 12

Columns = dict[str, pa.ListArray]


class Part(IntEnum):
    TOKENS = 1
    CALLS = 2
    LEAVES = 3
    INNER = 4


class _Run(NamedTuple):
    values: pa.Array
    row: Indices
    marks: Indices


def _in_sequence(runs: Sequence[_Run], size: int, edges: tuple[Indices, Indices, Indices] | None = None) -> Columns:
    """Each function's runs, one after the other. `edges` count through the runs as they are given."""
    row, marks = np.concatenate([run.row for run in runs]), np.concatenate([run.marks for run in runs])
    order = np.argsort(row, kind="stable")
    position = np.empty_like(row)
    position[order] = np.arange(len(row)) - np.searchsorted(row[order], row[order])
    values = pa.concat_arrays([run.values for run in runs]).take(order)
    nodes = {"node_types": np.zeros(len(row), np.int8), "node_positions": position[order], "node_marks": marks[order]}
    sources, targets, types = edges or np.zeros((3, 0), np.int64)
    by_row = np.argsort(row[sources], kind="stable")
    sources, targets, types = sources[by_row], targets[by_row], types[by_row]
    links = listed(row[sources], size, edge_src=position[sources], edge_dst=position[targets], edge_type=types)
    return listed(row[order], size, node_values=values, **nodes) | links


def _tokens(rows: pa.RecordBatch, limit: int) -> _Run:
    tokens, row, _ = flattened(pc.list_slice(rows["tokens"], 0, limit))
    words, token, _ = flattened(word_lists(tokens, lambda text: split_words(text)[:_WORDS_OF_A_TOKEN] or [text]))
    row = row[token]
    kept = np.flatnonzero(np.arange(len(row)) - np.searchsorted(row, row) < limit)
    return _Run(words.take(kept), row[kept], np.full_like(kept, Part.TOKENS))


def _column(rows: pa.RecordBatch, name: str, limit: int) -> pa.Array:
    return pc.list_slice(rows[name], 0, limit).flatten()


def token_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    return _in_sequence([_tokens(rows, settings.max_nodes)], len(rows))


def call_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The tokens, and then the calls after a start, since a function may have none."""
    calls, row, _ = flattened(pc.list_slice(rows["api_calls"], 0, MAX_CALLS))
    starts = _Run(pa.repeat(SPECIAL_WORDS[START], len(rows)), np.arange(len(rows)), np.full(len(rows), Part.CALLS))
    called = _Run(pc.utf8_lower(calls), row, np.full_like(row, Part.CALLS))
    return _in_sequence([_tokens(rows, settings.max_nodes), starts, called], len(rows))


def tree_view(rows: pa.RecordBatch, settings: ModelSettings, *before: _Run) -> Columns:
    """The leaves of the binarised tree, and then its inner nodes."""
    tree = Forest.of(rows, settings.max_nodes).binarised()
    leaves, inner = len(tree.leaves), np.arange(len(tree.leaves), len(tree.row))
    words = _column(rows, "node_values", settings.max_nodes).take(tree.leaves)
    values = pa.concat_arrays([words, pa.repeat(SPECIAL_WORDS[UNKNOWN], len(inner))])
    marks = np.where(np.arange(len(tree.row)) < leaves, Part.LEAVES, Part.INNER) + PARTS * tree.level
    shift = sum(len(run.row) for run in before)
    edges = shift + np.r_[tree.left, tree.right], shift + np.r_[inner, inner], np.repeat([LEFT, RIGHT], len(inner))
    return _in_sequence([*before, _Run(values, tree.row, marks)], len(rows), edges)


def hybrid_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    return tree_view(rows, settings, _tokens(rows, settings.max_nodes))


def traversal_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The structure-based traversal, `( label children ) label`. An unknown label falls back to its kind."""
    limit = settings.max_nodes
    forest = Forest.of(rows, limit)
    values, kinds, types = (_column(rows, name, limit) for name in ("node_values", "node_kinds", "node_types"))
    labels = pc.if_else(types.to_numpy() >= FIRST_TERMINAL, pc.binary_join_element_wise(kinds, values, "_"), kinds)
    opens = 2 * (2 * forest.position - forest.depth)
    closes, node = opens + 4 * forest.size - 2, np.arange(len(opens))
    place, row = np.r_[opens, opens + 1, closes, closes + 1], np.tile(forest.row, 4)
    # Into the labels, which the two brackets follow.
    word = np.r_[np.full_like(node, len(node)), node, np.full_like(node, len(node) + 1), node]
    kept = np.flatnonzero(place < limit)
    kept = kept[np.argsort(row[kept] * limit + place[kept])]
    words, fallbacks = (pa.concat_arrays([each, pa.array(["(", ")"])]).take(word[kept]) for each in (labels, kinds))
    columns = _in_sequence([_Run(words, row[kept], np.full_like(kept, Part.TOKENS))], len(rows))
    return columns | listed(row[kept], len(rows), node_fallbacks=fallbacks)


def ordered_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The graph, in `model.order`. A mark is twice the number of the node's statement, plus 1 for an identifier."""
    forest = Forest.of(rows, settings.max_nodes)
    values, types, parents = (pc.list_slice(rows[name], 0, settings.max_nodes) for name in _TREE_COLUMNS)
    node_types, positions = types.flatten().to_numpy(), forest.positions_in(settings.order)
    marks = 2 * (1 + forest.nearest(node_types == NodeType.STATEMENT)) + (node_types == NodeType.IDENTIFIER)
    order = np.lexsort((positions, forest.row))
    nodes = {"node_types": node_types[order], "node_positions": forest.position, "node_marks": marks[order]}
    edges, starts = edge_columns(values, parents), np.flatnonzero(forest.position == 0)
    for end in ("edge_src", "edge_dst"):
        local, row, _ = flattened(edges[end])
        edges[end] = pa.ListArray.from_arrays(edges[end].offsets, positions[starts[row] + local.to_numpy()])
    return listed(forest.row, len(rows), node_values=values.flatten().take(order), **nodes) | edges


class View(NamedTuple):
    columns: list[str]
    build: Callable[[pa.RecordBatch, ModelSettings], Columns]


_TREE_COLUMNS = ["node_values", "node_types", "parents"]
_TOKEN_VIEW, _ORDERED_VIEW = View(["tokens"], token_view), View(_TREE_COLUMNS, ordered_view)
_VIEWS = {
    "code-nn": _TOKEN_VIEW,
    "deepcom": View([*_TREE_COLUMNS, "node_kinds"], traversal_view),
    "tree2seq": View(["node_values", "parents"], tree_view),
    "rl-hybrid2seq": View(["tokens", "node_values", "parents"], hybrid_view),
    "api-code": View(["tokens", "api_calls"], call_view),
    "dual": _TOKEN_VIEW,
    "transformer": _TOKEN_VIEW,
    "sit": _ORDERED_VIEW,
}


def view_of(settings: ModelSettings) -> View | None:
    """None for SHE in pre-order, which reads the graph as it is stored."""
    return _VIEWS.get(settings.name, None if settings.order == "pre-order" else _ORDERED_VIEW)
