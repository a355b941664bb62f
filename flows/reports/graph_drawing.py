"""Draws a program graph, as SVG or as Graphviz source."""

import json
import re
from html import escape
from typing import NamedTuple

from schemas.graph import FIRST_TERMINAL, NODE_TYPES, Graph, GraphEdge, GraphNode


class _EdgeStyle(NamedTuple):
    colour: str
    # The same line in Graphviz's terms and in SVG's.
    line: str
    dashes: str


class _Box(NamedTuple):
    left: float
    right: float
    middle: float


_TREE_EDGE = "default"
_SIBLING_EDGE = "NextNode"
_EDGE_STYLES = {
    _TREE_EDGE: _EdgeStyle("#7b8794", "solid", "none"),
    _SIBLING_EDGE: _EdgeStyle("#0e8a6a", "dotted", "2 2"),
    "SameToken": _EdgeStyle("#c2571a", "dashed", "5 3"),
}
_OTHER_EDGE_STYLE = _EdgeStyle("#7a4fb5", "solid", "none")

# In pixels.
_ROW_HEIGHT = 32
_BOX_HEIGHT = 20
_BOX_PADDING = 7
_CHARACTER_WIDTH = 7.3
_COLUMN_GAP = 34
_MARGIN = 10
_ROOM_FOR_ARCS = 80

# Chinese, Japanese and Korean begin here, and take two cells of a monospaced font.
_FIRST_WIDE_CHARACTER = "\u2e80"
# A line break or a tab in a string literal.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


def _fill(node: GraphNode) -> str:
    is_terminal = node["type"] in NODE_TYPES[FIRST_TERMINAL:]
    return "#fdf1c7" if is_terminal else "#e1ebfa"


def _style(edge: GraphEdge) -> _EdgeStyle:
    return _EDGE_STYLES.get(edge["type"], _OTHER_EDGE_STYLE)


def to_dot(graph: Graph) -> str:
    lines = ["digraph {", "  rankdir=LR; node [shape=box, style=filled];"]
    for index, node in enumerate(graph["nodes"]):
        label = json.dumps(f"{node['value']}\n{node['type']}", ensure_ascii=False)
        lines.append(f'  {index} [label={label}, fillcolor="{_fill(node)}"];')
    for edge in graph["edges"]:
        style = _style(edge)
        shapes_layout = "true" if edge["type"] == _TREE_EDGE else "false"
        attributes = f'color="{style.colour}", style={style.line}, constraint={shapes_layout}'
        lines.append(f"  {edge['source']} -> {edge['target']} [{attributes}];")
    lines.append("}")
    return "\n".join(lines)


def _box_width(node: GraphNode) -> float:
    cells = sum(1 if character < _FIRST_WIDE_CHARACTER else 2 for character in node["value"])
    return 2 * _BOX_PADDING + _CHARACTER_WIDTH * cells


def _column_lefts(widths: list[float], depths: list[int]) -> list[float]:
    lefts = [float(_MARGIN)]
    for column in range(max(depths)):
        widest = max(width for width, depth in zip(widths, depths, strict=True) if depth == column)
        lefts.append(lefts[-1] + _COLUMN_GAP + widest)
    return lefts


def _middles(children: list[list[int]]) -> dict[int, float]:
    """Each leaf has a row, and a parent lies midway between its first child and its last."""
    leaves = [index for index, own in enumerate(children) if not own]
    middles = {leaf: _MARGIN + _BOX_HEIGHT / 2 + _ROW_HEIGHT * row for row, leaf in enumerate(leaves)}
    for index, own in reversed(list(enumerate(children))):
        if own:
            middles[index] = (middles[own[0]] + middles[own[-1]]) / 2
    return middles


def _layout(nodes: list[GraphNode]) -> list[_Box]:
    """The tree grows to the right. The root is the first node, and every parent comes before its children."""
    depths = [0]
    children: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes[1:], start=1):
        depths.append(depths[node["parent"]] + 1)
        children[node["parent"]].append(index)
    widths = [_box_width(node) for node in nodes]
    lefts = _column_lefts(widths, depths)
    middles = _middles(children)
    return [_Box(lefts[depth], lefts[depth] + widths[index], middles[index]) for index, depth in enumerate(depths)]


def _curve(source: _Box, bend_x: float, end_x: float, end_y: float) -> str:
    """An SVG path that leaves the right of `source` level, and arrives level."""
    start = f"{source.right:.0f} {source.middle:.0f}"
    controls = f"{bend_x:.0f} {source.middle:.0f} {bend_x:.0f} {end_y:.0f}"
    return f"M{start}C{controls} {end_x:.0f} {end_y:.0f}"


def _edge_shape(edge: GraphEdge, boxes: list[_Box]) -> str:
    source = boxes[edge["source"]]
    target = boxes[edge["target"]]
    if edge["type"] == _TREE_EDGE:
        path = _curve(source, target.left - _COLUMN_GAP / 2, target.left, target.middle)
    elif edge["type"] == _SIBLING_EDGE:
        path = f"M{source.left + 10:.0f} {source.middle:.0f}V{target.middle:.0f}"
    else:  # An arc to the right of both boxes, which is wider the further apart they are.
        bulge = min(90, 24 + abs(target.middle - source.middle) / 4)
        path = _curve(source, max(source.right, target.right) + bulge, target.right, target.middle)
    style = _style(edge)
    return (
        f'<path d="{path}" fill="none" stroke="{style.colour}" stroke-width="1.4" stroke-dasharray="{style.dashes}"/>'
    )


def _node_shape(node: GraphNode, box: _Box) -> str:
    top = box.middle - _BOX_HEIGHT / 2
    label = escape(_CONTROL_CHARACTER.sub(" ", node["value"]))
    return (
        f"<g><title>{escape(node['type'])}</title>"
        f'<rect x="{box.left:.0f}" y="{top:.0f}" width="{box.right - box.left:.0f}" height="{_BOX_HEIGHT}" '
        f'rx="4" fill="{_fill(node)}"/>'
        f'<text x="{box.left + _BOX_PADDING:.0f}" y="{box.middle + 4:.0f}" fill="#1f2933">{label}</text></g>'
    )


def to_svg(graph: Graph) -> str:
    boxes = _layout(graph["nodes"])
    shapes = [_edge_shape(edge, boxes) for edge in graph["edges"]]
    shapes += [_node_shape(node, box) for node, box in zip(graph["nodes"], boxes, strict=True)]
    width = max(box.right for box in boxes) + _ROOM_FOR_ARCS
    height = max(box.middle for box in boxes) + _BOX_HEIGHT
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" role="img" '
        f'aria-label="Program graph" font-family="monospace" font-size="12">{"".join(shapes)}</svg>'
    )
