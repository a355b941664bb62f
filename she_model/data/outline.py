"""What a model reads of a function that is too long: its start, what it returns, and each further word once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from schemas.graph import NodeType
from she_model.arrays import flattened, listed, position_in_group

_WORD_TYPES = [NodeType.NAME, NodeType.IDENTIFIER, NodeType.TYPE_NAME, NodeType.STRING]
_RETURN_NODES = 8


def outlined(rows: pa.RecordBatch, max_nodes: int) -> pa.RecordBatch:
    values, row, position = flattened(rows["node_values"])
    types = rows["node_types"].flatten().to_numpy()
    parent_position = rows["parents"].flatten().to_numpy()
    index = np.arange(len(row))
    parent = np.where(parent_position >= 0, index - position + parent_position, index)

    words = values.dictionary_encode()
    _, first = np.unique(row * len(words.dictionary) + words.indices.to_numpy(), return_index=True)
    is_new_word = np.zeros(len(row), bool)
    is_new_word[first] = True
    is_new_word &= np.isin(types, _WORD_TYPES)
    is_return = pc.starts_with(words.dictionary, "return").to_numpy(zero_copy_only=False)[words.indices.to_numpy()]
    last_return = np.full(len(rows), -_RETURN_NODES)
    np.maximum.at(last_return, row[is_return], position[is_return])
    after_return = position - last_return[row]
    is_returned = (after_return >= 0) & (after_return < _RETURN_NODES)
    tier = np.select([position < max_nodes // 2, is_returned, is_new_word], [0, 1, 2], 3)

    order = np.lexsort((tier, row))
    is_kept = np.zeros(len(row), bool)
    is_kept[order] = position_in_group(row[order]) < max_nodes
    while not is_kept[parent].all():
        parent = np.where(is_kept[parent], parent, parent[parent])
    kept = np.flatnonzero(is_kept)
    new_position = np.zeros(len(row), np.int16)
    new_position[kept] = position_in_group(row[kept])
    parents = np.where(position[kept] == 0, -1, new_position[parent[kept]]).astype(np.int16)
    columns = listed(row[kept], len(rows), node_values=values.take(kept), node_types=types[kept], parents=parents)
    return pa.RecordBatch.from_pydict({name: rows[name] for name in rows.schema.names} | columns)
