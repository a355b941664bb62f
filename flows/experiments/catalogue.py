"""The paper's experiments: which models each compares. The first is the one that the others are tested against."""

from collections.abc import Callable
from typing import Any, NamedTuple

from schemas.errors import SheError
from schemas.families import FAMILIES
from schemas.settings import ORDERS, ModelSettings

# Changes to the settings, by the row's label.
Variants = dict[str, dict[str, Any]]

_SHE_AND_SIT: Variants = {"SHE": {}, "SiT": {"model.name": "sit"}}


class Experiment(NamedTuple):
    title: str
    # From SHE's own shape.
    variants: Callable[[ModelSettings], Variants]


def _scaled(name: str, label: str) -> Callable[[ModelSettings], Variants]:
    def variants(model: ModelSettings) -> Variants:
        own = getattr(model, name)
        sizes = dict.fromkeys([own, max(1, own // 4), max(1, own // 2), 2 * own])
        return {f"{label}: {size}": {} if size == own else {f"model.{name}": size} for size in sizes}

    return variants


def _orders(_: ModelSettings) -> Variants:
    return {
        f"{label}, {order}": changes | ({"model.order": order} if order != ORDERS[0] else {})
        for label, changes in _SHE_AND_SIT.items()
        for order in ORDERS
    }


def _ablations(model: ModelSettings) -> Variants:
    no_edges = {"model.edge_types": False}
    no_nodes = {"model.node_types": False}
    equal_depth = {"model.sequence_layers": model.sequence_layers + model.aggregation_layers}
    no_aggregation = {"model.aggregation_layers": 0}
    return {
        "SHE": {},
        "No-SGAT": {"model.graph_layers": 0},
        "No-ET-NT": no_edges | no_nodes,
        "No-ET": no_edges,
        "No-NT": no_nodes,
        "No-AEL": no_aggregation,
        "No-AEL, equal depth": no_aggregation | equal_depth,
    }


def _all_models(_: ModelSettings) -> Variants:
    baselines = {family.label: {"model.name": family.name} for family in FAMILIES.values() if family.is_baseline}
    return {"SHE": {}} | baselines


EXPERIMENTS = {
    "baselines": Experiment("Tables 1 and 2: SHE and the baselines", _all_models),
    "convergence": Experiment("Figure 3: how soon a score is reached", lambda _: _SHE_AND_SIT),
    "heads": Experiment("Table 3: the number of heads", _scaled("heads", "Heads")),
    "head-size": Experiment("Table 4: the size of a head", _scaled("head_size", "Head size")),
    "length": Experiment("Figure 4: scores by the code's length", lambda _: _SHE_AND_SIT),
    "order": Experiment("Tables 5 and 6: the order of the nodes", _orders),
    "ablations": Experiment("Table 7: ablations", _ablations),
    "examples": Experiment("Section 3.7: predictions side by side", _all_models),
}


def experiment_named(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        raise SheError(f"Unknown experiment {name}. Choose from {', '.join(EXPERIMENTS)}.")
    return EXPERIMENTS[name]
