import inspect
import itertools
import random
import textwrap

import pytest

from pipelines.parsing.rows import to_arrow
from schemas.graph import EDGE_TYPES, FIRST_TERMINAL, MAX_NODES, NODE_TYPES
from tests.pipelines.test_languages import EACH, SAMPLES
from tests.support import outcomes


def slow_edges(values, parents):
    edges = [(parent, child, "default") for child, parent in enumerate(parents) if parent >= 0]
    for parent in set(parents) - {-1}:
        children = [child for child, own in enumerate(parents) if own == parent]
        edges += [(left, right, "NextNode") for left, right in itertools.pairwise(children)]
    pairs = itertools.combinations(range(len(values)), 2)
    return sorted(edges + [(left, right, "SameToken") for left, right in pairs if values[left] == values[right]])


def check_laws(found):
    rows = to_arrow([row for row in found.values() if isinstance(row, dict)]).to_pylist()
    for row in rows:
        values, parents = row["node_values"], row["parents"]
        assert len(values) == len(parents) == len(row["node_types"]) == len(row["node_kinds"]) <= MAX_NODES
        assert all(value and value == value.lower() for value in values)
        assert parents[0] == -1
        path = [0]
        for child, parent in list(enumerate(parents))[1:]:  # In pre-order, a parent lies on the path to the last node.
            path = [*path[: path.index(parent) + 1], child]
            assert row["node_types"][parent] < FIRST_TERMINAL
        edges = zip(row["edge_src"], row["edge_dst"], (EDGE_TYPES[t] for t in row["edge_type"]), strict=True)
        assert sorted(edges) == slow_edges(values, parents)
    return len(rows)


@pytest.mark.parametrize("language", EACH)
def test_every_graph_is_a_tree_plus_valid_edges(language):
    assert check_laws(outcomes(language, SAMPLES[language][0]))


@pytest.mark.parametrize("module", [inspect, random, textwrap])
def test_the_same_holds_for_real_code(module):
    assert check_laws(outcomes("python", inspect.getsource(module))) > 5


def test_words_are_split_and_punctuation_goes():
    row = outcomes("java", "class A { /** Adds it. */ int addOne(int x) { return x + 1; } }")["addOne"]
    assert list(zip(row["node_values"], (NODE_TYPES[t] for t in row["node_types"]), row["parents"], strict=True)) == [
        ("method_declaration", "function", -1),
        ("int", "keyword", 0),
        ("add", "name", 0),
        ("one", "name", 0),
        ("formal_parameters", "parameter", 0),
        ("formal_parameter", "parameter", 4),
        ("int", "keyword", 5),
        ("x", "identifier", 5),
        ("block", "block", 0),
        ("return_statement", "statement", 8),
        ("binary_expression", "expression", 9),
        ("x", "identifier", 10),
        ("+", "operator", 10),
        ("1", "constant", 10),
    ]
    assert " ".join(row["tokens"]) == "int addOne ( int x ) { return x + 1 ; }"


def test_a_long_function_is_cut_and_keeps_its_size():
    row = outcomes("python", 'def f():\n    """Is long."""\n' + "    g(a)\n" * 250)["f"]
    assert (len(row["node_values"]), row["node_count"], len(row["api_calls"])) == (400, 1003, 250)


def python_keys(code):
    header, body = code.split("\n", 1)
    (row,) = outcomes("python", f'{header}\n    """Does it."""\n{body}').values()
    return row["exact_key"], row["near_key"]


ORIGINAL = "def total(items, key):\n    result = sum(key(x) for x in items)\n    return fix(result, 'a', self.size)"


def test_the_keys_in_ledgers_never_change():
    assert python_keys(ORIGINAL) == (2688539312583874371, 2258133851791810670)


@pytest.mark.parametrize(
    ("changes", "exact", "near"),
    [
        ({" = ": "=", "size)": "size)  # remark"}, True, True),
        ({"'a'": '"a"', "self.size)": "\n        self.size,\n    )"}, False, True),
        ({"result": "size", "items": "rows", "key": "get", " x ": " y ", "(x)": "(y)"}, False, True),
        ({"fix": "mend"}, False, False),
        ({".size": ".length"}, False, False),
        ({"fix(result": "fix(items"}, False, False),
        ({"total": "other"}, False, False),
    ],
)
def test_what_counts_as_a_duplicate(changes, exact, near):
    changed = ORIGINAL
    for old, new in changes.items():
        changed = changed.replace(old, new)
    assert [a == b for a, b in zip(python_keys(ORIGINAL), python_keys(changed), strict=True)] == [exact, near]


def test_a_long_function_under_another_name_is_a_duplicate():
    long = ORIGINAL + " + other.value * 2" * 6
    assert python_keys(long)[1] == python_keys(long.replace("total", "renamed"))[1]


def test_indentation_that_changes_the_meaning_makes_another_function():
    code = "def f(a):\n    if a:\n        g()\n    h()"
    assert python_keys(code)[0] != python_keys(code.replace("h()", "    h()"))[0]
