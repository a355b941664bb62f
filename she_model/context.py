"""What a model may read beyond the paper's graph: the class's name, whole identifiers and the summaries of similar
training functions, as more nodes that can be copied, and marks on every node."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.edges import edge_columns
from schemas.graph import NodeType
from schemas.settings import ModelSettings
from schemas.words import split_words
from she_model.batches import GRAPH_COLUMNS, SIMILAR_TYPE, Indices, flattened, listed, word_lists
from she_model.views import view_of
from she_model.vocabulary import END, SPECIAL_WORDS, START

if TYPE_CHECKING:
    from she_model.retrieval import Found, Index

# Enough for a model of any settings.
READ_COLUMNS = [*GRAPH_COLUMNS, "parents", "class_name", "tokens", "node_kinds", "api_calls"]
_NAME_NODES = 5
_SEARCHED_TOKENS = 200
_COMPOUND = r"^\w{0,40}([a-z][A-Z]|[A-Z][A-Z][a-z]|[a-zA-Z]_[a-zA-Z]|[a-zA-Z]\d)\w{0,40}$"
_SIMILARITY_STEPS = np.array([0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.995])


class Mark(IntEnum):
    """The bits of a node's marks. The first sixteen give its type."""

    CLASS_NAME = 16
    PARAMETER = 17
    # Where else the node's word occurs. For a node of the code, the other function is the most similar one.
    IN_CODE = 18
    IN_NAME = 19
    IN_OTHER_CODE = 20
    IN_OTHER_NAME = 21
    # A bit for each step that the similarity reaches, and then one for each rank.
    SIMILARITY = 22
    RANK = 34
    # An identifier that was added whole, and one of its words.
    WHOLE = 40
    PART = 41


class _Nodes(NamedTuple):
    values: pa.Array
    row: Indices
    position: Indices
    types: Indices
    # How many nodes before it a node's parent is, or 0 if that is the root.
    parent_distance: Indices
    marks: Indices


def _code_nodes(rows: pa.RecordBatch, max_nodes: int) -> _Nodes:
    values, row, position = flattened(pc.list_slice(rows["node_values"], 0, max_nodes))
    types, parents = (
        pc.list_slice(rows[name], 0, max_nodes).flatten().to_numpy().astype(np.int64)
        for name in ("node_types", "parents")
    )
    distance = np.where(parents > 0, position - parents, 0)
    is_parameter = (types == NodeType.IDENTIFIER) & (types[np.arange(len(row)) - distance] == NodeType.PARAMETER)
    return _Nodes(values, row, position, types, distance, is_parameter.astype(np.int64) << Mark.PARAMETER)


def _class_nodes(rows: pa.RecordBatch) -> _Nodes:
    values, row, position = flattened(word_lists(rows["class_name"], lambda name: split_words(name)[-_NAME_NODES:]))
    types, marks = np.full_like(row, NodeType.TYPE_NAME), np.full_like(row, 1 << Mark.CLASS_NAME)
    return _Nodes(values, row, position, types, np.zeros_like(row), marks)


def _identifier_nodes(rows: pa.RecordBatch, count: int) -> _Nodes:
    """The first few compound identifiers, each whole, with its words as its children."""
    tokens, row, _ = flattened(pc.list_slice(rows["tokens"], 0, _SEARCHED_TOKENS))
    tokens = tokens.dictionary_encode()
    codes, is_compound = tokens.indices.to_numpy(), pc.match_substring_regex(tokens.dictionary, _COMPOUND)
    places = np.flatnonzero(is_compound.to_numpy(zero_copy_only=False)[codes])
    places = places[np.sort(np.unique(row[places] * len(tokens.dictionary) + codes[places], return_index=True)[1])]
    number = np.arange(len(places)) - np.searchsorted(row[places], row[places])
    places, number = places[number < count], number[number < count]
    names = tokens.dictionary.take(codes[places])
    values, name, position = flattened(word_lists(names, lambda text: [text.lower(), *split_words(text)][:_NAME_NODES]))
    types, marks = np.full_like(name, NodeType.IDENTIFIER), 1 << np.where(position, Mark.PART, Mark.WHOLE)
    return _Nodes(values, row[places][name], position + _NAME_NODES * number[name], types, position, marks)


def _comparison_marks(
    values: pa.Array, index: "Index", others: NDArray[np.int32], similar: NDArray[np.float32]
) -> Indices:
    in_code, in_name = index.holds(others, values)
    steps = np.searchsorted(_SIMILARITY_STEPS, similar, side="right")
    words = (in_code.astype(np.int64) << Mark.IN_OTHER_CODE) | (in_name.astype(np.int64) << Mark.IN_OTHER_NAME)
    marks: Indices = words * (similar > 0) | ((1 << steps) - 1) << Mark.SIMILARITY
    return marks


def _similar_nodes(index: "Index", found: "Found", max_words: int) -> _Nodes:
    """Each summary lies between a start and an end, so that the first word and the end can be copied like the rest."""
    row, rank = np.nonzero(found.similarities > 0)
    others = found.rows[row, rank]
    separator, (start, end) = "\n", (SPECIAL_WORDS[word] for word in (START, END))
    words = pc.binary_join(pc.split_pattern(index.references.take(others), " "), separator)
    framed = pc.split_pattern(pc.binary_join_element_wise(start, words, end, separator), separator)
    values, summary, position = flattened(pc.list_slice(framed, 0, max_words + 2))
    marks = _comparison_marks(values, index, others[summary], found.similarities[row, rank][summary])
    types = np.full_like(summary, SIMILAR_TYPE)
    return _Nodes(values, row[summary], position, types, position, marks | 1 << (Mark.RANK + rank[summary]))


def _joined(parts: list[_Nodes], size: int) -> dict[str, pa.ListArray]:
    """The columns of the whole graphs. The first part is the code."""
    code = parts[0]
    values = pa.concat_arrays([part.values for part in parts])
    row, position, types, distance, marks = (np.concatenate(column) for column in list(zip(*parts, strict=True))[1:])

    words = values.dictionary_encode()
    _, word_in_row = np.unique(row * len(words.dictionary) + words.indices.to_numpy(), return_inverse=True)
    of_code = word_in_row[: len(code.row)]
    for mark, holders in ((Mark.IN_CODE, of_code), (Mark.IN_NAME, of_code[code.types == NodeType.NAME])):
        marks |= (np.bincount(holders, minlength=len(row)) > 0)[word_in_row].astype(np.int64) << mark
    marks |= 1 << types

    order = np.argsort(row, kind="stable")
    place = np.arange(len(row)) - np.searchsorted(row[order], row[order])
    parents = np.where(distance[order] > 0, place - distance[order], -(place == 0).astype(np.int64))
    flat = {
        "node_values": values.take(order),
        "node_types": types[order].astype(np.int8),
        "node_positions": position[order].astype(np.int16),
        "node_marks": marks[order],
        "parents": parents.astype(np.int16),
    }
    columns = listed(row[order], size, **flat)
    return columns | edge_columns(columns["node_values"], columns["parents"])


@dataclass(frozen=True)
class Context:
    """Turns stored rows into those that a model reads."""

    settings: ModelSettings
    index: "Index | None" = None

    @property
    def columns(self) -> list[str]:
        """The stored columns that it needs."""
        if view := view_of(self.settings):
            return view.columns
        if not self.settings.has_context:
            return GRAPH_COLUMNS
        return ["node_values", "node_types", "parents", "class_name", *["tokens"] * bool(self.settings.identifiers)]

    def __call__(self, rows: pa.RecordBatch, found: "Found | None" = None) -> pa.RecordBatch:
        """The rows cut to size, with the added nodes, their edges and all marks. Training has `found` in advance."""
        settings, index = self.settings, self.index
        columns = {name: rows[name] for name in rows.schema.names if name not in self.columns}
        if view := view_of(settings):
            return pa.RecordBatch.from_pydict(columns | view.build(rows, settings))
        if not settings.has_context:
            return rows
        code = _code_nodes(rows, settings.max_nodes)
        parts = [code]
        if settings.class_name:
            parts.append(_class_nodes(rows))
        if settings.identifiers:
            parts.append(_identifier_nodes(rows, settings.identifiers))
        if index:
            found = found or index.search(rows, settings.similar)
            nearest, similarity = found.rows[code.row, 0], found.similarities[code.row, 0]
            code.marks[:] |= _comparison_marks(code.values, index, nearest, similarity)
            parts.append(_similar_nodes(index, found, settings.similar_words))
            summaries, similarities = index.references.take(found.rows.ravel()), found.similarities.ravel()
            columns["similar_summaries"] = pa.FixedSizeListArray.from_arrays(summaries, settings.similar)
            columns["similarities"] = pa.FixedSizeListArray.from_arrays(pa.array(similarities), settings.similar)
        return pa.RecordBatch.from_pydict(columns | _joined(parts, len(rows)))
