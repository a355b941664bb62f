"""A binary Tree-LSTM (Tai et al. 2015), which composes all nodes of one level, in all trees of a batch, at once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from she_model.baselines.recurrent import Memory, span_of
from she_model.data.batches import Batch, round_rows
from she_model.data.node_marks import Part, level_of, part_of
from she_model.data.views import LEFT, RIGHT
from she_model.network.layers import linear

# The cell's update, and the input, left forget, right forget and output gates.
_GATE_PARTS = 5


class TreeCell(nn.Module):
    """States are (N, 2 W): the hidden state, and then the cell."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = linear(2 * width, width, parts=_GATE_PARTS)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        """The states of N parents, from those of their children."""
        left_hidden, left_cell = left.chunk(2, -1)
        right_hidden, right_cell = right.chunk(2, -1)
        count = len(left)
        inputs = torch.cat([left_hidden, right_hidden], -1)
        inputs = functional.pad(inputs, (0, 0, 0, round_rows(count) - count))
        update, *gate_logits = self.gates(inputs)[:count].chunk(_GATE_PARTS, -1)
        input_gate, left_forget_gate, right_forget_gate, output_gate = map(torch.sigmoid, gate_logits)
        cell = input_gate * update.tanh() + left_forget_gate * left_cell + right_forget_gate * right_cell
        return torch.cat([output_gate * cell.tanh(), cell], -1)


def with_empty_cell(hidden: Tensor) -> Tensor:
    """(N, W) hidden states as the (N, 2 W) states of a `TreeCell`."""
    return functional.pad(hidden, (0, hidden.shape[-1]))


class Composed(NamedTuple):
    # The hidden states of the leaves and the inner nodes.
    nodes: Memory
    roots: Tensor  # (B, 2 W)


def _children(batch: Batch) -> Tensor:
    """(2, B L): the flat positions of each inner node's left child, and of its right child."""
    children = batch.nodes.new_zeros(2, batch.nodes.numel())
    for side in (LEFT, RIGHT):
        on_side = batch.edge_types == side
        children[side, batch.edge_targets[on_side]] = batch.edge_sources[on_side]
    return children


def compose(cell: TreeCell, leaves: Memory, batch: Batch) -> Composed:
    """Runs the cell up the batch's binary trees, from the hidden states of their leaves."""
    size, length = batch.nodes.shape
    width = leaves.values.shape[-1]
    marks = batch.node_marks.flatten()
    levels = level_of(marks)
    nodes_by_level = levels.argsort(stable=True).split(levels.bincount().tolist())
    children = _children(batch)

    # Only the nodes that still wait for a parent are carried from level to level.
    waiting = (part_of(marks) == Part.LEAVES).nonzero()[:, 0]
    waiting_states = with_empty_cell(leaves.values[~leaves.is_padding])
    index_in_waiting = torch.zeros_like(marks)
    all_nodes = [waiting]
    all_states = [waiting_states]
    for parents in nodes_by_level[1:]:
        index_in_waiting[waiting] = torch.arange(len(waiting), device=waiting.device)
        taken = index_in_waiting[children[:, parents].flatten()]  # The left children, and then the right ones.
        rest = torch.ones_like(waiting).index_fill_(0, taken, 0).nonzero()[:, 0]
        regrouped = waiting_states.index_select(0, torch.cat([taken, rest]))
        left_states, right_states, rest_states = regrouped.split([len(parents), len(parents), len(rest)])
        parent_states = cell(left_states, right_states)
        all_nodes.append(parents)
        all_states.append(parent_states)
        waiting = torch.cat([waiting[rest], parents])
        waiting_states = torch.cat([rest_states, parent_states])

    hidden = waiting_states.new_zeros(size * length, width)
    hidden = hidden.index_copy(0, torch.cat(all_nodes), torch.cat(all_states)[:, :width])
    span = span_of(batch, Part.LEAVES, Part.INNER)
    tree_hidden = hidden.view(size, length, width).take_along_dim(span.positions[..., None], dim=1)
    # Only the roots are still waiting.
    return Composed(Memory(tree_hidden, span.is_padding), roots=waiting_states[waiting.argsort()])
