"""Counts the rows that are longer than what a model reads of them."""

import copy

import pyarrow.compute as pc

from schemas.dataset import SPLITS, Dataset
from schemas.runs import Cut
from schemas.settings import ModelSettings
from she_model.data.streaming import read_split
from she_model.data.views import View, token_view, traversal_view, view_of


def _sequence_view(model: ModelSettings) -> View | None:
    """The sequence that `model.max_nodes` limits, for a baseline that reads one in place of the nodes."""
    view = view_of(model)
    if view is None or view.build is traversal_view:
        return view
    return None if "node_values" in view.columns else View(["tokens"], token_view)


def cut_rows(dataset: Dataset, model: ModelSettings) -> Cut:
    view = _sequence_view(model)
    one_longer = copy.copy(model)
    vars(one_longer).update(max_nodes=model.max_nodes + 1)  # It may lie past the setting's limit.
    rows = dict.fromkeys(SPLITS, 0)
    for split in SPLITS:
        for batch in read_split(dataset, split, view.columns if view else ["node_count"]):
            if view:
                lengths = pc.list_value_length(view.build(batch, one_longer)["node_values"])
            else:
                lengths = batch["node_count"]
            rows[split] += int((lengths.to_numpy() > model.max_nodes).sum())
    return {"limit": model.max_nodes, "unit": "tokens" if view else "nodes", "rows": rows}
