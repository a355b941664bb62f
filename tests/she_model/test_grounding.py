"""The outline of a long function, and the marks that steer a model towards what its function shows."""

import random

import pyarrow as pa
import pytest

from pipelines.languages.catalogue import language_named
from pipelines.parsing.rows import read_source, to_arrow
from schemas.settings import ModelSettings, SearchSettings
from she_model.data.added_nodes import InputBuilder
from she_model.data.grounding import count_claims
from she_model.data.outline import outlined
from she_model.data.streaming import read_split
from she_model.hardware import detect_hardware
from she_model.inference.prediction import Predictor
from she_model.training.fit import fit
from tests.support import build, noun, tiny_settings, write_files


def rows_of(source):
    return to_arrow([outcome.columns for outcome in read_source(source.encode(), language_named("python"))])


def long_function(statements):
    return 'def total(cart):\n    """Adds it up."""\n' + "".join(f"    {each}\n" for each in statements)


def test_an_outline_keeps_the_start_the_new_words_and_the_return():
    rows = rows_of(long_function(["cart = cart + cart"] * 20 + ["audit(cart)", "return cart.price"]))
    (values,) = outlined(rows, 24)["node_values"].to_pylist()
    assert len(values) == 24
    assert values[:12] == rows["node_values"][0].as_py()[:12]
    assert values[-5:] == ["audit", "return_statement", "attribute", "cart", "price"]


@pytest.mark.parametrize("max_nodes", [1, 2, 9, 40, 400])
def test_an_outline_is_a_tree_of_the_same_nodes_in_the_same_order(max_nodes):
    draw = random.Random(max_nodes)
    forms = ["{0} = f({1}[{0}])", "if {0}: return g({1}, '{0}')", "{0}.{1}()"]
    bodies = [[draw.choice(forms).format(*draw.sample("abcdefg", 2)) for _ in range(size)] for size in range(1, 25)]
    rows = rows_of("".join(map(long_function, bodies)))
    for whole, outline in zip(rows.to_pylist(), outlined(rows, max_nodes).to_pylist(), strict=True):
        assert len(outline["parents"]) == min(max_nodes, len(whole["parents"]))
        remaining = iter(whole["node_values"])
        assert all(value in remaining for value in outline["node_values"])
        assert outline["parents"][0] == -1
        assert all(0 <= parent < node for node, parent in enumerate(outline["parents"]) if node)
        if len(whole["parents"]) <= max_nodes:
            assert outline == whole


@pytest.mark.parametrize(
    ("reference", "ungrounded", "details"),
    [
        ("closes the given connection .", 0, 1),
        ("close it , and free the sockets .", 1, 1),
        # `attribute` is only the name of a rule in the grammar.
        ("returns a new attribute for windows .", 2, 0),
        ("关 闭 连 接 。", 0, 0),
    ],
)
def test_the_words_that_a_function_lacks_are_counted(reference, ungrounded, details):
    rows = rows_of('def close(conn):\n    """Shuts it."""\n    conn.socket.release()\n')
    rows = rows.drop_columns("reference").append_column("reference", pa.array([reference]))
    counts = count_claims(InputBuilder(ModelSettings(grounding=True))(rows))
    assert [int(each[0]) for each in counts] == [ungrounded, details]


def test_a_grounded_search_leaves_out_what_most_authors_make_up(tmp_path):
    def function(number):
        invention = " from legacy mainframe tapes" if number % 4 else ""
        return f'def load_{noun(number)}():\n    """Load the {noun(number)}{invention}."""\n    return 1\n'

    files = {f"m{file}.py": "".join(function(10 * file + each) for each in range(10)) for file in range(30)}
    dataset = build(tmp_path, write_files(tmp_path / "source", files))
    settings = tiny_settings(model__grounding=True, model__similar=0, train__steps=150, train__validations=1)
    hardware = detect_hardware(settings.hardware)
    model = fit(dataset, settings, hardware).model
    rows = next(read_split(dataset, "test", model.inputs.columns))

    def invented_share(grounded):
        summaries = Predictor(model, hardware).summarise(rows, SearchSettings(beam=1, grounded=grounded))
        return sum("mainframe" in each.words for each in summaries) / len(summaries)

    assert invented_share(grounded=True) < 0.1
    assert invented_share(grounded=False) > 0.5
