"""What each baseline reads in place of SHE's graph. A view has the graph's columns, so one batcher serves them all."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.edges import edge_columns
from schemas.graph import FIRST_TERMINAL, NodeType
from schemas.settings import ModelSettings
from schemas.words import split_words
from she_model.arrays import Indices, first_items, flattened, listed, position_in_group, word_lists
from she_model.data.batches import TypedEdges
from she_model.data.node_marks import Marks, Part, sequence_marks, statement_marks, tree_marks
from she_model.data.trees import Forest
from she_model.data.vocabulary import SPECIAL_WORDS, START, UNKNOWN
from she_model.model import Limit

MAX_CALLS = 20
# The edge types of a binary tree, from child to parent.
LEFT = 0
RIGHT = 1
_WORDS_OF_A_TOKEN = 12
_TREE_COLUMNS = ["node_values", "node_types", "parents"]
_NO_EDGES = TypedEdges(*np.zeros((3, 0), np.int64))

Columns = dict[str, pa.ListArray]


class _Segment(NamedTuple):
    """One stretch of each function's input, such as its tokens or its calls, for all rows end to end."""

    values: pa.Array
    row: Indices
    marks: Marks


def _concatenated(segments: Sequence[_Segment], size: int, edges: TypedEdges = _NO_EDGES) -> Columns:
    """Each of `size` functions' segments, one after the other. `edges` count through the segments as they are given."""
    values = pa.concat_arrays([segment.values for segment in segments])
    row = np.concatenate([segment.row for segment in segments])
    marks = np.concatenate([segment.marks for segment in segments])
    order = np.argsort(row, kind="stable")
    position = np.empty_like(row)
    position[order] = position_in_group(row[order])
    nodes = listed(
        row[order],
        size,
        node_values=values.take(order),
        node_types=np.zeros(len(row), np.int8),
        node_positions=position[order],
        node_marks=marks[order],
    )
    edge_row = row[edges.sources]
    edge_order = np.argsort(edge_row, kind="stable")
    return nodes | listed(
        edge_row[edge_order],
        size,
        edge_src=position[edges.sources[edge_order]],
        edge_dst=position[edges.targets[edge_order]],
        edge_type=edges.types[edge_order],
    )


def _words_of_token(token: str) -> list[str]:
    """Punctuation has no words, and stays as it is."""
    return split_words(token)[:_WORDS_OF_A_TOKEN] or [token]


def _tokens(rows: pa.RecordBatch, limit: int) -> _Segment:
    """The first `limit` words of each function's tokens."""
    tokens = flattened(pc.list_slice(rows["tokens"], 0, limit))
    words, token, _ = flattened(word_lists(tokens.values, _words_of_token))
    row = tokens.row[token]
    kept = np.flatnonzero(position_in_group(row) < limit)
    return _Segment(words.take(kept), row[kept], sequence_marks(Part.TOKENS, len(kept)))


def token_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The tokens, split into words."""
    return _concatenated([_tokens(rows, settings.max_nodes)], len(rows))


def call_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The tokens, and then the calls after a start, since a function may have none."""
    size = len(rows)
    starts = _Segment(pa.repeat(SPECIAL_WORDS[START], size), np.arange(size), sequence_marks(Part.CALLS, size))
    names, row, _ = flattened(pc.list_slice(rows["api_calls"], 0, MAX_CALLS))
    calls = _Segment(pc.utf8_lower(names), row, sequence_marks(Part.CALLS, len(row)))
    return _concatenated([_tokens(rows, settings.max_nodes), starts, calls], size)


def _with_tree(before: list[_Segment], rows: pa.RecordBatch, max_nodes: int) -> Columns:
    """The segments, and then the binarised tree."""
    tree = Forest.of(rows, max_nodes).binarised()
    inner = np.arange(len(tree.leaves), len(tree.row))
    leaf_values = first_items(rows["node_values"], max_nodes).take(tree.leaves)
    values = pa.concat_arrays([leaf_values, pa.repeat(SPECIAL_WORDS[UNKNOWN], len(inner))])
    nodes_before = sum(len(segment.row) for segment in before)
    edges = TypedEdges(
        sources=nodes_before + np.concatenate([tree.left, tree.right]),
        targets=nodes_before + np.concatenate([inner, inner]),
        types=np.repeat([LEFT, RIGHT], len(inner)),
    )
    return _concatenated([*before, _Segment(values, tree.row, tree_marks(tree.level))], len(rows), edges)


def tree_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The leaves of the binarised tree, and then its inner nodes."""
    return _with_tree([], rows, settings.max_nodes)


def hybrid_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The tokens, and then the binarised tree."""
    return _with_tree([_tokens(rows, settings.max_nodes)], rows, settings.max_nodes)


def traversal_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The structure-based traversal, `( label children ) label`. An unknown label falls back to its kind."""
    limit = settings.max_nodes
    forest = Forest.of(rows, limit)
    values = first_items(rows["node_values"], limit)
    kinds = first_items(rows["node_kinds"], limit)
    is_terminal = first_items(rows["node_types"], limit).to_numpy() >= FIRST_TERMINAL
    labels = pc.if_else(is_terminal, pc.binary_join_element_wise(kinds, values, "_"), kinds)

    # A node takes four tokens. Every earlier node has had all four when it opens, but its ancestors have had only two.
    opens_at = 4 * forest.position - 2 * forest.depth
    closes_at = opens_at + 4 * forest.size - 2
    position = np.concatenate([opens_at, opens_at + 1, closes_at, closes_at + 1])
    row = np.tile(forest.row, 4)
    # Each token is an index into the labels, with the two brackets appended to them.
    brackets = pa.array(["(", ")"])
    label = np.arange(len(labels))
    opening = np.full_like(label, len(labels))
    closing = opening + 1
    token = np.concatenate([opening, label, closing, label])

    kept = np.flatnonzero(position < limit)
    kept = kept[np.argsort(row[kept] * limit + position[kept])]
    words = pa.concat_arrays([labels, brackets]).take(token[kept])
    fallbacks = pa.concat_arrays([kinds, brackets]).take(token[kept])
    segment = _Segment(words, row[kept], sequence_marks(Part.TOKENS, len(kept)))
    return _concatenated([segment], len(rows)) | listed(row[kept], len(rows), node_fallbacks=fallbacks)


def ordered_view(rows: pa.RecordBatch, settings: ModelSettings) -> Columns:
    """The graph in `model.order`, with each node's statement in its marks."""
    limit = settings.max_nodes
    forest = Forest.of(rows, limit)
    values = pc.list_slice(rows["node_values"], 0, limit)
    types = first_items(rows["node_types"], limit).to_numpy()
    marks = statement_marks(forest.nearest(types == NodeType.STATEMENT), types == NodeType.IDENTIFIER)
    new_position = forest.positions_in(settings.order)
    order = np.lexsort((new_position, forest.row))
    nodes = listed(
        forest.row,
        len(rows),
        node_values=values.flatten().take(order),
        node_types=types[order],
        node_positions=forest.position,
        node_marks=marks[order],
    )
    edges = edge_columns(values, pc.list_slice(rows["parents"], 0, limit))
    row_starts = np.flatnonzero(forest.position == 0)
    for column in ("edge_src", "edge_dst"):
        old_position, row, _ = flattened(edges[column])
        node = row_starts[row] + old_position.to_numpy()
        edges[column] = pa.ListArray.from_arrays(edges[column].offsets, new_position[node])
    return nodes | edges


def _exceeds_in_nodes(rows: pa.RecordBatch, limit: int) -> NDArray[np.bool_]:
    node_counts: NDArray[np.int32] = rows["node_count"].to_numpy()
    return node_counts > limit


def _exceeds_in_tokens(rows: pa.RecordBatch, limit: int) -> NDArray[np.bool_]:
    words_per_row = np.bincount(_tokens(rows, limit + 1).row, minlength=len(rows))
    return words_per_row > limit


def _exceeds_in_traversal(rows: pa.RecordBatch, limit: int) -> NDArray[np.bool_]:
    """A node takes four tokens."""
    return _exceeds_in_nodes(rows, limit // 4)


class _Measure(NamedTuple):
    """What `model.max_nodes` counts. The fields are those of `Limit`."""

    unit: str
    columns: list[str]
    exceeds: Callable[[pa.RecordBatch, int], NDArray[np.bool_]]


_NODES = _Measure("nodes", ["node_count"], _exceeds_in_nodes)
_TOKENS = _Measure("tokens", ["tokens"], _exceeds_in_tokens)
_TRAVERSAL = _Measure("tokens", ["node_count"], _exceeds_in_traversal)


class View(NamedTuple):
    # The stored columns that `build` reads.
    columns: list[str]
    build: Callable[[pa.RecordBatch, ModelSettings], Columns]
    measure: _Measure = _NODES


# By the names that `schemas/families.py` uses.
VIEWS = {
    "tokens": View(["tokens"], token_view, _TOKENS),
    "tokens and calls": View(["tokens", "api_calls"], call_view, _TOKENS),
    "tokens and tree": View(["tokens", "node_values", "parents"], hybrid_view),
    "tree": View(["node_values", "parents"], tree_view),
    "traversal": View([*_TREE_COLUMNS, "node_kinds"], traversal_view, _TRAVERSAL),
    "ordered graph": View(_TREE_COLUMNS, ordered_view),
}


def view_of(settings: ModelSettings) -> View | None:
    """None for SHE in pre-order, which reads the graph as it is stored."""
    if settings.family.view:
        return VIEWS[settings.family.view]
    return None if settings.order == "pre-order" else VIEWS["ordered graph"]


def limit_of(settings: ModelSettings) -> Limit:
    """How much of a function the model reads, in the unit of its view."""
    view = view_of(settings)
    measure = view.measure if view else _NODES
    size = settings.max_nodes
    return Limit(size, measure.unit, measure.columns, lambda rows: measure.exceeds(rows, size))
