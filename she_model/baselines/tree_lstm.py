"""A binary Tree-LSTM (Tai et al. 2015), which composes all nodes of one level, in all trees of a batch, at once."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from she_model.baselines.recurrent import Memory, places_of
from she_model.batches import Batch, round_length
from she_model.network.layers import linear
from she_model.views import LEFT, PARTS, RIGHT, Part


class TreeCell(nn.Module):
    """States are (N, 2 W): the hidden state, and then the cell."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = linear(2 * width, width, parts=5)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        (left_hidden, left_cell), (right_hidden, right_cell) = left.chunk(2, -1), right.chunk(2, -1)
        filler = round_length(len(left), rows=True) - len(left)
        gates = self.gates(functional.pad(torch.cat([left_hidden, right_hidden], -1), (0, 0, 0, filler)))[: len(left)]
        update, *others = gates.chunk(5, -1)
        admit, keep_left, keep_right, show = map(torch.sigmoid, others)
        cell = admit * update.tanh() + keep_left * left_cell + keep_right * right_cell
        return torch.cat([show * cell.tanh(), cell], -1)


def with_empty_cell(hidden: Tensor) -> Tensor:
    return functional.pad(hidden, (0, hidden.shape[-1]))


def compose(cell: TreeCell, leaves: Memory, batch: Batch) -> tuple[Memory, Tensor]:
    """The hidden states of the leaves and the inner nodes, and the (B, 2 W) states of the roots."""
    (size, length), marks = batch.nodes.shape, batch.node_marks.flatten()
    levels, children = marks // PARTS, marks.new_zeros(2, len(marks))
    for side in (LEFT, RIGHT):
        edges = batch.edge_types == side
        children[side, batch.edge_targets[edges]] = batch.edge_sources[edges]
    # Only the nodes that still wait for a parent are carried from level to level.
    waiting = (marks == Part.LEAVES).nonzero()[:, 0]
    states = with_empty_cell(leaves.values[~leaves.is_padding])
    composed, composed_at, place = [states], [waiting], torch.zeros_like(marks)
    by_level = levels.argsort(stable=True).split(levels.bincount().tolist())
    for parents in by_level[1:]:
        place[waiting] = torch.arange(len(waiting), device=place.device)
        taken = place[children[:, parents].flatten()]
        rest = torch.ones_like(waiting).index_fill_(0, taken, 0).nonzero()[:, 0]
        left, right, others = states.index_select(0, torch.cat([taken, rest])).split([*[len(parents)] * 2, len(rest)])
        composed.append(cell(left, right))
        composed_at.append(parents)
        states, waiting = torch.cat([others, composed[-1]]), torch.cat([waiting[rest], parents])
    width = leaves.values.shape[-1]
    hidden = states.new_zeros(size * length, width).index_copy(
        0, torch.cat(composed_at), torch.cat(composed)[:, :width]
    )
    places, is_padding = places_of(batch, Part.LEAVES, Part.INNER)
    memory = Memory(hidden.view(size, length, width).take_along_dim(places[..., None], dim=1), is_padding)
    return memory, states[waiting.argsort()]
