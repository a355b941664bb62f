"""Draws a program graph, as SVG or as Graphviz source."""

import json
import re
from html import escape

from schemas.graph import FIRST_TERMINAL, NODE_TYPES, Graph, GraphNode

_EDGE_STYLES = {"default": ("#7b8794", "solid"), "NextNode": ("#0e8a6a", "dotted"), "SameToken": ("#c2571a", "dashed")}
_DASHES = {"solid": "none", "dotted": "2 2", "dashed": "5 3"}
_ROW, _BOX, _CHARACTER, _COLUMN_GAP, _MARGIN = 32, 20, 7.3, 34, 10
_UNPRINTABLE = re.compile(r"[\x00-\x1f]")


def _fill(node: GraphNode) -> str:
    return "#fdf1c7" if NODE_TYPES.index(node["type"]) >= FIRST_TERMINAL else "#e1ebfa"


def to_dot(graph: Graph) -> str:
    lines = ["digraph {", "  rankdir=LR; node [shape=box, style=filled];"]
    for index, node in enumerate(graph["nodes"]):
        label = json.dumps(f"{node['value']}\n{node['type']}", ensure_ascii=False)
        lines.append(f'  {index} [label={label}, fillcolor="{_fill(node)}"];')
    for edge in graph["edges"]:
        colour, style = _EDGE_STYLES[edge["type"]]
        shapes_tree = str(edge["type"] == "default").lower()
        lines.append(
            f'  {edge["source"]} -> {edge["target"]} [color="{colour}", style={style}, constraint={shapes_tree}];'
        )
    return "\n".join([*lines, "}"])


def _layout(nodes: list[GraphNode]) -> list[tuple[float, float, float]]:
    """Each box's left, right and middle height. The tree grows to the right, with a row for each leaf."""
    depths: list[int] = []
    children: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        depths.append(depths[node["parent"]] + 1 if index else 0)
        if index:
            children[node["parent"]].append(index)
    widths = [14 + _CHARACTER * sum(1 if c < "\u2e80" else 2 for c in node["value"]) for node in nodes]
    lefts = [float(_MARGIN)]
    for depth in range(max(depths)):
        lefts.append(lefts[-1] + _COLUMN_GAP + max(w for w, d in zip(widths, depths, strict=True) if d == depth))
    leaves = [index for index, own in enumerate(children) if not own]
    heights = {leaf: _MARGIN + _BOX / 2 + _ROW * row for row, leaf in enumerate(leaves)}
    for index in reversed(range(len(nodes))):
        if own := children[index]:
            heights[index] = (heights[own[0]] + heights[own[-1]]) / 2
    return [(lefts[depth], lefts[depth] + widths[index], heights[index]) for index, depth in enumerate(depths)]


def to_svg(graph: Graph) -> str:
    boxes, shapes = _layout(graph["nodes"]), []
    for edge in graph["edges"]:
        (left, right, y), (to_left, to_right, to_y) = boxes[edge["source"]], boxes[edge["target"]]
        if edge["type"] == "default":
            bend = to_left - _COLUMN_GAP / 2
            path = f"M{right:.0f} {y:.0f}C{bend:.0f} {y:.0f} {bend:.0f} {to_y:.0f} {to_left:.0f} {to_y:.0f}"
        elif edge["type"] == "NextNode":
            path = f"M{left + 10:.0f} {y:.0f}V{to_y:.0f}"
        else:
            bulge = max(right, to_right) + min(90, 24 + abs(to_y - y) / 4)
            path = f"M{right:.0f} {y:.0f}C{bulge:.0f} {y:.0f} {bulge:.0f} {to_y:.0f} {to_right:.0f} {to_y:.0f}"
        colour, style = _EDGE_STYLES[edge["type"]]
        shapes.append(
            f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.4" stroke-dasharray="{_DASHES[style]}"/>'
        )
    for node, (left, right, y) in zip(graph["nodes"], boxes, strict=True):
        shapes.append(
            f'<g><title>{node["type"]}</title><rect x="{left:.0f}" y="{y - _BOX / 2:.0f}" width="{right - left:.0f}" '
            f'height="{_BOX}" rx="4" fill="{_fill(node)}"/><text x="{left + 7:.0f}" y="{y + 4:.0f}" fill="#1f2933">'
            f"{escape(_UNPRINTABLE.sub(' ', node['value']))}</text></g>"
        )
    width, height = max(box[1] for box in boxes) + 80, max(box[2] for box in boxes) + _BOX
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" role="img" '
        f'aria-label="Program graph" font-family="monospace" font-size="12">{"".join(shapes)}</svg>'
    )
