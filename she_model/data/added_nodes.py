"""What a model may read beyond the paper's graph: the class's name, whole identifiers and the summaries of similar
training functions, as more nodes that can be copied, and marks on every node."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.edges import edge_columns
from schemas.graph import NodeType
from schemas.settings import ModelSettings
from schemas.words import split_words
from she_model.arrays import Flattened, Indices, first_items, flattened, listed, position_in_group, word_lists
from she_model.data.batches import GRAPH_COLUMNS, SIMILAR_TYPE, node_limit
from she_model.data.grounding import marked_for_training
from she_model.data.node_marks import Mark, Marks, bit_where
from she_model.data.outline import outlined
from she_model.data.views import limit_of, view_of
from she_model.data.vocabulary import END, SPECIAL_WORDS, START
from she_model.model import Inputs, Limit

if TYPE_CHECKING:
    from she_model.retrieval.index import Index, Neighbours

# The most nodes for a class's name, and for an identifier with its words.
_NAME_NODES = 5
# Compound identifiers are sought among this many of a function's first tokens.
_SEARCHED_TOKENS = 200
# `readFile`, `HTTPServer`, `read_file` and `utf8`, but not `read`, `Reader` or `_read`.
_COMPOUND = r"^\w{0,40}([a-z][A-Z]|[A-Z][A-Z][a-z]|[a-zA-Z]_[a-zA-Z]|[a-zA-Z]\d)\w{0,40}$"
# One for each bit from `Mark.SIMILARITY` up to `Mark.RANK`.
_SIMILARITY_STEPS = np.array([0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.995])


class _Nodes(NamedTuple):
    """Nodes of one origin, for all rows, end to end."""

    values: pa.Array
    row: Indices
    # The position that the model is told.
    position: Indices
    types: Indices
    # How many nodes before it a node's parent is, or 0 if that is the root.
    parent_distance: Indices
    marks: Marks


def _code_nodes(rows: pa.RecordBatch, max_nodes: int) -> _Nodes:
    values, row, position = flattened(pc.list_slice(rows["node_values"], 0, max_nodes))
    types = first_items(rows["node_types"], max_nodes).to_numpy().astype(np.int64)
    parents = first_items(rows["parents"], max_nodes).to_numpy().astype(np.int64)
    parent_distance = np.where(parents > 0, position - parents, 0)
    parent_types = types[np.arange(len(row)) - parent_distance]
    is_parameter = (types == NodeType.IDENTIFIER) & (parent_types == NodeType.PARAMETER)
    return _Nodes(values, row, position, types, parent_distance, bit_where(is_parameter, Mark.PARAMETER))


def _class_nodes(rows: pa.RecordBatch) -> _Nodes:
    """The last few words of the class's name, as children of the root."""
    words = flattened(word_lists(rows["class_name"], lambda name: split_words(name)[-_NAME_NODES:]))
    return _Nodes(
        values=words.values,
        row=words.row,
        position=words.position,
        types=np.full_like(words.row, NodeType.TYPE_NAME),
        parent_distance=np.zeros_like(words.row),
        marks=np.full_like(words.row, 1 << Mark.CLASS_NAME),
    )


def _compound_identifiers(rows: pa.RecordBatch, count: int) -> Flattened:
    """The first `count` distinct ones of each row."""
    tokens = flattened(pc.list_slice(rows["tokens"], 0, _SEARCHED_TOKENS))
    encoded = tokens.values.dictionary_encode()
    codes = encoded.indices.to_numpy()
    is_compound = pc.match_substring_regex(encoded.dictionary, _COMPOUND).to_numpy(zero_copy_only=False)
    uses = np.flatnonzero(is_compound[codes])
    row_and_name = tokens.row[uses] * len(encoded.dictionary) + codes[uses]
    _, first = np.unique(row_and_name, return_index=True)
    first_uses = uses[np.sort(first)]
    position = position_in_group(tokens.row[first_uses])
    is_kept = position < count
    kept = first_uses[is_kept]
    return Flattened(tokens.values.take(kept), tokens.row[kept], position[is_kept])


def _whole_and_words(identifier: str) -> list[str]:
    return [identifier.lower(), *split_words(identifier)][:_NAME_NODES]


def _identifier_nodes(rows: pa.RecordBatch, count: int) -> _Nodes:
    """The first few compound identifiers, each whole, with its words as its children."""
    identifiers = _compound_identifiers(rows, count)
    values, identifier, position = flattened(word_lists(identifiers.values, _whole_and_words))
    return _Nodes(
        values=values,
        row=identifiers.row[identifier],
        position=_NAME_NODES * identifiers.position[identifier] + position,
        types=np.full_like(identifier, NodeType.IDENTIFIER),
        parent_distance=position,
        marks=1 << np.where(position == 0, Mark.WHOLE, Mark.PART),
    )


def _comparison_marks(
    words: pa.Array, index: "Index", others: NDArray[np.int32], similarities: NDArray[np.float32]
) -> Marks:
    """Each word is paired with another function of the index: whether that has the word, and how similar it is."""
    in_code, in_name = index.holds(others, words)
    has_other = similarities > 0
    word_marks = bit_where(in_code & has_other, Mark.IN_OTHER_CODE) | bit_where(in_name & has_other, Mark.IN_OTHER_NAME)
    steps_reached = np.searchsorted(_SIMILARITY_STEPS, similarities, side="right")
    bit_for_each_step = (1 << steps_reached) - 1
    marks: Marks = word_marks | (bit_for_each_step << Mark.SIMILARITY)
    return marks


def _framed_words(summaries: pa.Array) -> pa.ListArray:
    """The words of each summary, between a start and an end."""
    separator = "\n"  # The start and the end have spaces in them.
    words = pc.binary_join(pc.split_pattern(summaries, " "), separator)
    framed = pc.binary_join_element_wise(SPECIAL_WORDS[START], words, SPECIAL_WORDS[END], separator)
    return pc.split_pattern(framed, separator)


def _similar_nodes(index: "Index", neighbours: "Neighbours", max_words: int) -> _Nodes:
    """Each summary lies between a start and an end, so that the first word and the end can be copied like the rest."""
    row, rank = np.nonzero(neighbours.similarities > 0)
    others = neighbours.rows[row, rank]
    similarities = neighbours.similarities[row, rank]
    framed = _framed_words(index.references.take(others))
    values, summary, position = flattened(pc.list_slice(framed, 0, max_words + 2))
    rank_marks = 1 << (Mark.RANK + rank[summary])
    return _Nodes(
        values=values,
        row=row[summary],
        position=position,
        types=np.full_like(summary, SIMILAR_TYPE),
        parent_distance=position,
        marks=_comparison_marks(values, index, others[summary], similarities[summary]) | rank_marks,
    )


def _occurrence_marks(values: pa.Array, row: Indices, code: _Nodes) -> Marks:
    """Whether each node's word is in its own function's code, and in its name. The code's nodes come first."""
    words = values.dictionary_encode()
    # A number for each distinct word of each row.
    _, word = np.unique(row * len(words.dictionary) + words.indices.to_numpy(), return_inverse=True)
    code_words = word[: len(code.row)]
    name_words = code_words[code.types == NodeType.NAME]
    in_code = np.bincount(code_words, minlength=len(row)) > 0
    in_name = np.bincount(name_words, minlength=len(row)) > 0
    return bit_where(in_code[word], Mark.IN_CODE) | bit_where(in_name[word], Mark.IN_NAME)


def _graph_columns(code: _Nodes, added: list[_Nodes], size: int) -> dict[str, pa.ListArray]:
    """The columns of `size` whole graphs, in each of which the added nodes follow the code's."""
    origins = [code, *added]
    values = pa.concat_arrays([nodes.values for nodes in origins])
    row = np.concatenate([nodes.row for nodes in origins])
    position = np.concatenate([nodes.position for nodes in origins])
    types = np.concatenate([nodes.types for nodes in origins])
    parent_distance = np.concatenate([nodes.parent_distance for nodes in origins])
    marks = np.concatenate([nodes.marks for nodes in origins])
    marks |= _occurrence_marks(values, row, code)
    marks |= 1 << types

    order = np.argsort(row, kind="stable")
    index_in_graph = position_in_group(row[order])
    distance = parent_distance[order]
    parents = np.where(distance > 0, index_in_graph - distance, 0)
    parents[index_in_graph == 0] = -1
    columns = listed(
        row[order],
        size,
        node_values=values.take(order),
        node_types=types[order].astype(np.int8),
        node_positions=position[order].astype(np.int16),
        node_marks=marks[order],
        parents=parents.astype(np.int16),
    )
    return columns | edge_columns(columns["node_values"], columns["parents"])


@dataclass(frozen=True)
class InputBuilder(Inputs):
    """The inputs of SHE and the baselines: the graph with its added nodes, or a baseline's view."""

    settings: ModelSettings
    index: "Index | None" = None
    # While it trains: those of every training row, in their stored order.
    training_neighbours: "Neighbours | None" = None

    @property
    def columns(self) -> list[str]:
        """The stored columns that it needs."""
        view = view_of(self.settings)
        if view:
            return view.columns
        if not self.settings.has_context:
            return GRAPH_COLUMNS
        columns = ["node_values", "node_types", "parents", "class_name"]
        if self.settings.identifiers:
            columns.append("tokens")
        return columns

    @property
    def varies_by_epoch(self) -> bool:
        return self.training_neighbours is not None

    def lengths(self, rows: pa.RecordBatch) -> NDArray[np.integer]:
        lengths: NDArray[np.integer] = pc.list_value_length(rows["node_values"]).to_numpy()
        return lengths.clip(max=node_limit(rows, self.settings.max_nodes))

    def limit(self) -> Limit:
        return limit_of(self.settings)

    def for_training(self, rows: pa.RecordBatch, random: np.random.Generator) -> pa.RecordBatch:
        """Each epoch draws which similar summaries a row gets."""
        neighbours = None
        if self.training_neighbours is not None:
            nearest = self.training_neighbours.at(rows["number"].to_numpy())
            neighbours = nearest.thinned(self.settings.similar, self.settings.similar_dropout, random)
        graphs = self(rows, neighbours)
        return marked_for_training(graphs) if self.settings.grounding else graphs

    def __call__(self, rows: pa.RecordBatch, neighbours: "Neighbours | None" = None) -> pa.RecordBatch:
        """The rows cut to size, with the added nodes, their edges and all marks. Only training gives `neighbours`."""
        settings = self.settings
        other_columns = {name: rows[name] for name in rows.schema.names if name not in self.columns}
        view = view_of(settings)
        if view:
            return pa.RecordBatch.from_pydict(other_columns | view.build(rows, settings))
        if not settings.has_context:
            return rows

        code = _code_nodes(outlined(rows, settings.max_nodes) if settings.outline else rows, settings.max_nodes)
        added = []
        if settings.class_name:
            added.append(_class_nodes(rows))
        if settings.identifiers:
            added.append(_identifier_nodes(rows, settings.identifiers))
        if self.index:
            if neighbours is None:
                neighbours = self.index.search(rows, settings.similar)
            nearest = neighbours.rows[code.row, 0]
            comparison = _comparison_marks(code.values, self.index, nearest, neighbours.similarities[code.row, 0])
            code = code._replace(marks=code.marks | comparison)
            added.append(_similar_nodes(self.index, neighbours, settings.similar_words))
            summaries = self.index.references.take(neighbours.rows.ravel())
            similarities = pa.array(neighbours.similarities.ravel())
            other_columns["similar_summaries"] = pa.FixedSizeListArray.from_arrays(summaries, settings.similar)
            other_columns["similarities"] = pa.FixedSizeListArray.from_arrays(similarities, settings.similar)
        return pa.RecordBatch.from_pydict(other_columns | _graph_columns(code, added, len(rows)))
