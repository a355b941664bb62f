"""From Arrow rows to the tensors that a model reads, without a Python loop over rows, nodes or edges.

Shapes: B functions, L nodes of the largest graph, E edges, M words of the longest summary, T words of all summaries.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from schemas.graph import FIRST_REVERSE_EDGE_TYPE, NODE_TYPES, SELF_LOOP_EDGE_TYPE
from she_model.arrays import Flattened, Indices, first_items, flattened
from she_model.data.batching import LENGTH_STEP, round_up
from she_model.data.node_marks import is_cut
from she_model.data.vocabulary import END, PAD, START, UNKNOWN, Vocabulary
from she_model.model import Tensors

GRAPH_COLUMNS = ["node_values", "node_types", "edge_src", "edge_dst", "edge_type"]
# The type of the words of similar functions' summaries, which no shard stores.
SIMILAR_TYPE = len(NODE_TYPES)

# The CPU's bfloat16 library compiles a kernel for each new shape of product, which costs more than a small product
# does. So the rows of a product are rounded up to a multiple of this, as lengths are.
_ROW_STEP = 32


@dataclass(frozen=True)
class Batch(Tensors):
    """A word is known by its *output id*: its vocabulary id if the model can generate it, and otherwise
    `vocabulary.generable` plus the position of the first node that holds it."""

    nodes: Tensor  # (B, L) vocabulary ids
    node_outputs: Tensor  # (B, L) output ids
    node_positions: Tensor  # (B, L)
    node_marks: Tensor  # (B, L) see `node_marks.py`
    by_type: Tensor  # flat positions in groups by node type, each filled up with position 0
    type_counts: list[int]  # the size of each group
    from_types: Tensor  # (B L,) where each position is in `by_type`
    edge_sources: Tensor  # (E,) flat positions
    edge_targets: Tensor  # (E,)
    edge_types: Tensor  # (E,)
    inputs: Tensor  # (T,) vocabulary ids: START, then the summary
    targets: Tensor  # (T,) output ids: the summary, then END; PAD for filler
    word_slots: Tensor  # (T,) positions in a flat (B, M)
    longest_summary: int

    def padded(self, words: Tensor) -> Tensor:
        """The (T,) inputs or targets as (B, M), with PAD in the other slots."""
        size = len(self.nodes)
        slots = words.new_full((size * self.longest_summary,), PAD)
        return slots.index_copy_(0, self.word_slots, words).view(size, -1)


def shifted_right(words: Tensor) -> Tensor:
    """For each of the (B, M) words, the one before it, or START."""
    return functional.pad(words, (1, -1), value=START)


def round_length(length: int) -> int:
    """A sequence's length, rounded up as those of batches are."""
    return int(round_up(length, LENGTH_STEP))


def round_rows(rows: int) -> int:
    """The number of rows of a matrix product, rounded up as those of batches are."""
    return int(round_up(rows, _ROW_STEP))


class TypedEdges(NamedTuple):
    sources: Indices
    targets: Indices
    types: Indices


def _edges(rows: pa.RecordBatch, length: int, max_nodes: int) -> TypedEdges:
    """The stored edges among the first `max_nodes`, their reverses and the self-loops, between flat positions."""
    stored_types = flattened(rows["edge_type"])
    stored_sources = rows["edge_src"].flatten().to_numpy()
    stored_targets = rows["edge_dst"].flatten().to_numpy()
    inside = np.maximum(stored_sources, stored_targets) < max_nodes
    row_start = stored_types.row * length
    sources = (row_start + stored_sources)[inside]
    targets = (row_start + stored_targets)[inside]
    types = stored_types.values.to_numpy()[inside].astype(np.int64)
    # Padding has a self-loop too, so that every softmax has something to sum over.
    loops = np.arange(rows.num_rows * length)
    return TypedEdges(
        sources=np.concatenate([sources, targets, loops]),
        targets=np.concatenate([targets, sources, loops]),
        types=np.concatenate([types, FIRST_REVERSE_EDGE_TYPE + types, np.full_like(loops, SELF_LOOP_EDGE_TYPE)]),
    )


class _TypeGroups(NamedTuple):
    """As the fields of `Batch`."""

    by_type: Indices
    type_counts: list[int]
    from_types: Indices


def _type_groups(types: Indices) -> _TypeGroups:
    counts = np.bincount(types, minlength=SIMILAR_TYPE + 1)
    sizes = round_up(counts, _ROW_STEP)
    filler = sizes - counts
    filler_before = filler.cumsum() - filler
    order = np.argsort(types, kind="stable")
    from_types = np.empty_like(types)
    from_types[order] = np.arange(len(types)) + filler_before[types[order]]
    by_type = np.zeros(sizes.sum(), np.int64)
    by_type[from_types] = np.arange(len(types))
    return _TypeGroups(by_type, sizes.tolist(), from_types)


class _Ids(NamedTuple):
    vocabulary: Indices
    output: Indices


def _ids(rows: pa.RecordBatch, nodes: Flattened, words: Flattened, vocabulary: Vocabulary) -> tuple[_Ids, _Ids]:
    """The ids of the nodes, and those of the summaries' words."""
    node_count = len(nodes.row)
    encoded = pa.concat_arrays([nodes.values, words.values]).dictionary_encode()
    codes = encoded.indices.to_numpy()
    ids = vocabulary.ids(encoded.dictionary.to_pylist())[codes]
    if "node_fallbacks" in rows.schema.names:
        fallbacks = rows["node_fallbacks"].flatten().dictionary_encode()
        fallback_ids = vocabulary.ids(fallbacks.dictionary.to_pylist())
        unknown = np.flatnonzero(ids[:node_count] == UNKNOWN)
        ids[unknown] = fallback_ids[fallbacks.indices.to_numpy()[unknown]]

    # Nodes come first, so a word's first occurrence in its row is a node whenever the word can be copied.
    row_and_word = np.concatenate([nodes.row, words.row]) * len(encoded.dictionary) + codes
    _, first_occurrence, group = np.unique(row_and_word, return_index=True, return_inverse=True)
    copy_ids = np.concatenate([vocabulary.generable + nodes.position, np.full_like(words.position, UNKNOWN)])
    is_generable = (ids != UNKNOWN) & (ids < vocabulary.generable)
    outputs = np.where(is_generable, ids, copy_ids[first_occurrence[group]])
    return _Ids(ids[:node_count], outputs[:node_count]), _Ids(ids[node_count:], outputs[node_count:])


class _Summaries(NamedTuple):
    """As the fields of `Batch`."""

    inputs: Indices
    targets: Indices
    word_slots: Indices
    longest_summary: int
    words: int


def _summaries(words: Flattened, ids: _Ids, size: int) -> _Summaries:
    lengths = np.bincount(words.row)
    longest = round_length(lengths.max() + 1)  # With START or END.
    inputs = np.full((size, longest), START)
    inputs[words.row, words.position + 1] = ids.vocabulary
    targets = np.full((size, longest), END)
    targets[words.row, words.position] = ids.output
    targets[np.arange(longest) > lengths[:, None]] = PAD
    target_count = len(words.row) + size  # With each END.
    # The slots that have a target come first. A few of the others follow as filler.
    slots = np.argsort(targets.ravel() == PAD, kind="stable")[: round_rows(target_count)]
    return _Summaries(inputs.ravel()[slots], targets.ravel()[slots], slots, longest, target_count)


def node_limit(rows: pa.Table | pa.RecordBatch, max_nodes: int) -> int:
    """Rows that an `InputBuilder` has cut are read whole, since their added nodes lie beyond `max_nodes`."""
    return np.iinfo(np.int16).max if is_cut(rows) else max_nodes


def make_batch(rows: pa.RecordBatch, vocabulary: Vocabulary, max_nodes: int, max_words: int = 0) -> Batch:
    """With `max_words` 0, the batch has no summaries to learn, and `rows` need no references."""
    size = rows.num_rows
    max_nodes = node_limit(rows, max_nodes)
    nodes = flattened(pc.list_slice(rows["node_values"], 0, max_nodes))
    length = round_length(nodes.position.max() + 1)
    references = rows["reference"] if max_words else pa.array([""] * size)
    words = flattened(pc.list_slice(pc.split_pattern(references, " "), 0, max(max_words, 1)))
    node_ids, word_ids = _ids(rows, nodes, words, vocabulary)

    def padded(values: NDArray[np.integer]) -> Indices:
        """A value for each node, as (B, L)."""
        grid = np.full((size, length), PAD)
        grid[nodes.row, nodes.position] = values
        return grid

    if is_cut(rows):
        positions = padded(rows["node_positions"].flatten().to_numpy())
        marks = padded(rows["node_marks"].flatten().to_numpy())
    else:
        positions = np.tile(np.arange(length), (size, 1))
        marks = np.zeros((size, length), np.int64)
    types = padded(first_items(rows["node_types"], max_nodes).to_numpy())
    groups = _type_groups(types.ravel())
    edges = _edges(rows, length, max_nodes)
    summaries = _summaries(words, word_ids, size)
    return Batch(
        nodes=torch.from_numpy(padded(node_ids.vocabulary)),
        node_outputs=torch.from_numpy(padded(node_ids.output)),
        node_positions=torch.from_numpy(positions),
        node_marks=torch.from_numpy(marks),
        by_type=torch.from_numpy(groups.by_type),
        type_counts=groups.type_counts,
        from_types=torch.from_numpy(groups.from_types),
        edge_sources=torch.from_numpy(edges.sources),
        edge_targets=torch.from_numpy(edges.targets),
        edge_types=torch.from_numpy(edges.types),
        inputs=torch.from_numpy(summaries.inputs),
        targets=torch.from_numpy(summaries.targets),
        word_slots=torch.from_numpy(summaries.word_slots),
        longest_summary=summaries.longest_summary,
        words=summaries.words,
        positions=size * length,
    )
