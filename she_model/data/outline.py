"""What a model reads of a function that is too long: its start, what it last returns, and each further word once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.graph import NodeType
from she_model.arrays import Flattened, Indices, flattened, listed, position_in_group

_WORD_TYPES = [NodeType.NAME, NodeType.IDENTIFIER, NodeType.TYPE_NAME, NodeType.STRING]
_RETURN_NODES = 8


def _priorities(nodes: Flattened, types: NDArray[np.int8], max_nodes: int) -> Indices:
    """The lowest are kept first."""
    words = nodes.values.dictionary_encode()
    codes = words.indices.to_numpy()
    _, first_uses = np.unique(nodes.row * len(words.dictionary) + codes, return_index=True)
    is_new_word = np.zeros(len(codes), bool)
    is_new_word[first_uses] = np.isin(types[first_uses], _WORD_TYPES)

    # Grammars call it `return_statement`, `return_expression` or `return`.
    is_return = pc.starts_with(words.dictionary, "return").to_numpy(zero_copy_only=False)[codes]
    last_return = np.full(nodes.row.max() + 1, -_RETURN_NODES)
    np.maximum.at(last_return, nodes.row[is_return], nodes.position[is_return])
    after_return = nodes.position - last_return[nodes.row]
    is_returned = (after_return >= 0) & (after_return < _RETURN_NODES)
    is_start = nodes.position <= max(max_nodes // 2 - 1, 0)
    return np.select([is_start, is_returned, is_new_word], [0, 1, 2], default=3)


def outlined(rows: pa.RecordBatch, max_nodes: int) -> pa.RecordBatch:
    """The rows with at most `max_nodes` nodes, in their old order. A node hangs from its nearest kept ancestor."""
    nodes = flattened(rows["node_values"])
    types = rows["node_types"].flatten().to_numpy()
    by_priority = np.lexsort((_priorities(nodes, types, max_nodes), nodes.row))
    is_kept = np.zeros(len(types), bool)
    is_kept[by_priority] = position_in_group(nodes.row[by_priority]) < max_nodes

    # A root is its own parent here, and is always kept.
    root = np.arange(len(types)) - nodes.position
    parent = root + rows["parents"].flatten().to_numpy().clip(min=0)
    while not is_kept[parent].all():
        parent = np.where(is_kept[parent], parent, parent[parent])

    kept = np.flatnonzero(is_kept)
    new_position = np.zeros(len(types), np.int16)
    new_position[kept] = position_in_group(nodes.row[kept])
    parents = np.where(nodes.position[kept] == 0, -1, new_position[parent[kept]]).astype(np.int16)
    values = nodes.values.take(kept)
    columns = listed(nodes.row[kept], len(rows), node_values=values, node_types=types[kept], parents=parents)
    return pa.RecordBatch.from_pydict({name: rows[name] for name in rows.schema.names} | columns)
