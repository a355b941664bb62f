"""From Arrow rows to the tensors that a model reads, without a Python loop over rows, nodes or edges.

Shapes: B functions, L nodes of the largest graph, E edges, M words of the longest summary, T words of all summaries.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from schemas.dataset import is_cut
from schemas.graph import EDGE_TYPES, NODE_TYPES
from she_model.vocabulary import END, PAD, START, UNKNOWN, Vocabulary

GRAPH_COLUMNS = ["node_values", "node_types", "edge_src", "edge_dst", "edge_type"]
# The stored types, their reverses, and the self-loop.
EDGE_TYPE_COUNT = 2 * len(EDGE_TYPES) + 1
# The type of the words of similar functions' summaries, which no shard stores.
SIMILAR_TYPE = len(NODE_TYPES)
MARK_BITS = 48

# The CPU's bfloat16 library compiles a kernel for each new shape of product, which costs more than a small product
# does. So sizes are rounded up to these multiples.
_LENGTH_STEP, _ROW_STEP = 8, 32

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Batch:
    """A word is known by its *output id*: its vocabulary id if the model can generate it, and otherwise
    `vocabulary.generable` plus the position of the first node that holds it."""

    nodes: Tensor  # (B, L) vocabulary ids
    node_outputs: Tensor  # (B, L) output ids
    node_positions: Tensor  # (B, L)
    node_marks: Tensor  # (B, L) as `context.py` or a view defines them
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
    words: int  # T without the filler

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: function(v) for name, v in values.items() if isinstance(v, Tensor)})  # type: ignore[arg-type]

    def to(self, device: torch.device) -> "Batch":
        return self._map(lambda tensor: tensor.to(device, non_blocking=True))

    def pinned(self) -> "Batch":
        return self._map(Tensor.pin_memory)


def _round_up(size: Any, step: int) -> Any:
    return -(-size // step) * step


def round_length(size: int, rows: bool = False) -> int:
    """A sequence's length, or a product's number of rows, rounded up as those of batches are."""
    return int(_round_up(size, _ROW_STEP if rows else _LENGTH_STEP))


def _type_groups(types: Indices) -> tuple[Indices, Indices, Indices]:
    counts = np.bincount(types, minlength=SIMILAR_TYPE + 1)
    sizes = _round_up(counts, _ROW_STEP)
    filler_before = (sizes - counts).cumsum() - (sizes - counts)
    order, places = np.argsort(types, kind="stable"), np.empty_like(types)
    places[order] = np.arange(len(types)) + filler_before[types[order]]
    grouped = np.zeros(sizes.sum(), np.int64)
    grouped[places] = np.arange(len(types))
    return grouped, sizes, places


def flattened(lists: pa.ListArray) -> tuple[pa.Array, Indices, Indices]:
    """Each item, its row, and its position in that row."""
    lengths = pc.list_value_length(lists).to_numpy().astype(np.int64)
    row = np.repeat(np.arange(len(lists)), lengths)
    return lists.flatten(), row, np.arange(len(row)) - (lengths.cumsum() - lengths)[row]


def listed(row: Indices, size: int, **flat: object) -> dict[str, pa.ListArray]:
    """The reverse of `flattened`, for several columns of items that are in the order of their rows."""
    offsets = np.r_[0, np.bincount(row, minlength=size).cumsum()].astype(np.int32)
    return {name: pa.ListArray.from_arrays(offsets, items) for name, items in flat.items()}


def word_lists(texts: pa.Array, words_of: Callable[[str], list[str]]) -> pa.ListArray:
    distinct = texts.dictionary_encode()
    return pa.array(map(words_of, distinct.dictionary.to_pylist()), pa.list_(pa.string())).take(distinct.indices)


def _edges(rows: pa.RecordBatch, length: int, max_nodes: int) -> tuple[Indices, Indices, Indices]:
    stored_types, row, _ = flattened(rows["edge_type"])
    sources, targets = (rows[name].flatten().to_numpy() for name in ("edge_src", "edge_dst"))
    inside = np.maximum(sources, targets) < max_nodes
    sources, targets = (row * length + sources)[inside], (row * length + targets)[inside]
    types = stored_types.to_numpy()[inside].astype(np.int64)
    # Padding has a self-loop too, so that every softmax has something to sum over.
    loops = np.arange(rows.num_rows * length)
    return (
        np.concatenate([sources, targets, loops]),
        np.concatenate([targets, sources, loops]),
        np.concatenate([types, types + len(EDGE_TYPES), np.full_like(loops, EDGE_TYPE_COUNT - 1)]),
    )


def _nodes_read(rows: pa.Table | pa.RecordBatch, max_nodes: int) -> int:
    return np.iinfo(np.int16).max if is_cut(rows) else max_nodes


def make_batch(rows: pa.RecordBatch, vocabulary: Vocabulary, max_nodes: int, max_words: int = 0) -> Batch:
    """With `max_words` 0, the batch has no summaries to learn, and `rows` need no references."""
    size, max_nodes = rows.num_rows, _nodes_read(rows, max_nodes)
    node_words, node_row, node_position = flattened(pc.list_slice(rows["node_values"], 0, max_nodes))
    references = rows["reference"] if max_words else pa.array([""] * size)
    summaries = pc.list_slice(pc.split_pattern(references, " "), 0, max(max_words, 1))
    summary_words, word_row, word_position = flattened(summaries)
    length, longest = (int(_round_up(n, _LENGTH_STEP)) for n in (node_position.max() + 1, word_position.max() + 2))

    encoded = pa.concat_arrays([node_words, summary_words]).dictionary_encode()
    codes = encoded.indices.to_numpy()
    ids = vocabulary.ids(encoded.dictionary.to_pylist())[codes]
    if "node_fallbacks" in rows.schema.names:
        kinds = rows["node_fallbacks"].flatten().dictionary_encode()
        unknown = np.flatnonzero(ids[: len(node_row)] == UNKNOWN)
        ids[unknown] = vocabulary.ids(kinds.dictionary.to_pylist())[kinds.indices.to_numpy()[unknown]]
    # Nodes come first, so a word's first occurrence in its row is a node whenever the word can be copied.
    in_row = np.concatenate([node_row, word_row]) * len(encoded.dictionary) + codes
    _, first, group = np.unique(in_row, return_index=True, return_inverse=True)
    copy_ids = np.concatenate([vocabulary.generable + node_position, np.full_like(word_position, UNKNOWN)])
    outputs = np.where((ids != UNKNOWN) & (ids < vocabulary.generable), ids, copy_ids[first[group]])

    def padded(values: NDArray[np.integer]) -> Indices:
        grid = np.full((size, length), PAD)
        grid[node_row, node_position] = values[: len(node_row)]
        return grid

    types = padded(pc.list_slice(rows["node_types"], 0, max_nodes).flatten().to_numpy()).ravel()
    positions, marks = np.arange(length)[None].repeat(size, 0), np.zeros((size, length), np.int64)
    if is_cut(rows):
        positions, marks = (padded(rows[name].flatten().to_numpy()) for name in ("node_positions", "node_marks"))
    inputs, targets = np.full((size, longest), START), np.full((size, longest), END)
    inputs[word_row, word_position + 1] = ids[len(node_row) :]
    targets[word_row, word_position] = outputs[len(node_row) :]
    targets[np.arange(longest) > np.bincount(word_row)[:, None]] = PAD
    words = len(word_row) + size
    slots = np.argsort(targets.ravel() == PAD, kind="stable")[: _round_up(words, _ROW_STEP)]
    by_type, type_counts, from_types = _type_groups(types)
    edge_sources, edge_targets, edge_types = map(torch.from_numpy, _edges(rows, length, max_nodes))
    return Batch(
        nodes=torch.from_numpy(padded(ids)),
        node_outputs=torch.from_numpy(padded(outputs)),
        node_positions=torch.from_numpy(positions),
        node_marks=torch.from_numpy(marks),
        by_type=torch.from_numpy(by_type),
        type_counts=type_counts.tolist(),
        from_types=torch.from_numpy(from_types),
        edge_sources=edge_sources,
        edge_targets=edge_targets,
        edge_types=edge_types,
        inputs=torch.from_numpy(inputs.ravel()[slots]),
        targets=torch.from_numpy(targets.ravel()[slots]),
        word_slots=torch.from_numpy(slots),
        longest_summary=longest,
        words=words,
    )


@dataclass(frozen=True)
class BatchSize:
    """At most `rows` functions, and at most `nodes` nodes with padding. 0 is no limit."""

    rows: int
    nodes: int
    max_nodes: int

    def groups(self, table: pa.Table | pa.RecordBatch, shuffle: np.random.Generator | None = None) -> list[Indices]:
        """The row numbers of batches of similar length, from the shortest graphs to the longest."""
        lengths = pc.list_value_length(table["node_values"]).to_numpy().clip(max=_nodes_read(table, self.max_nodes))
        order = np.argsort(lengths + (shuffle.random(len(lengths)) if shuffle else 0), kind="stable")
        cuts, start = [], 0
        for index, length in enumerate(_round_up(lengths[order], _LENGTH_STEP).tolist()):
            rows = index - start + 1
            if rows > 1 and (0 < self.rows < rows or 0 < self.nodes < rows * length):
                cuts.append(start := index)
        return np.split(order, cuts) if len(order) else []
