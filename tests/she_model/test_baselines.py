"""Each baseline learns, searches as it trains, and is what its paper says."""

import pyarrow as pa
import pytest
import torch

from pipelines.parsing.rows import to_arrow
from schemas.errors import SheError
from schemas.families import FAMILIES
from schemas.presets import preset, settings_of
from schemas.settings import ORDERS, SearchSettings
from she_model.baselines.dual import attention_divergence
from she_model.baselines.hybrid2seq import rewards
from she_model.baselines.recurrent import Memory, words_of
from she_model.baselines.sit import neighbours
from she_model.baselines.transformer import relative_attention
from she_model.baselines.tree_lstm import TreeCell, compose, with_empty_cell
from she_model.data.added_nodes import InputBuilder
from she_model.data.batches import make_batch
from she_model.data.node_marks import Part
from she_model.data.vocabulary import END, PAD, UNKNOWN, build_vocabulary
from she_model.families.word_model import WordModel
from she_model.hardware import Hardware
from she_model.inference.prediction import Predictor
from she_model.model import load_model
from she_model.network.cpu_attention import cpu_attention
from she_model.network.distances import MAX_DISTANCE
from she_model.training.stepper import Stepper
from tests.she_model.test_network import CPU, ROWS
from tests.support import outcomes

TINY = {"width": 32, "heads": 2, "head_size": 8, "feed_forward": 32, "dropout": 0, "min_count": 1, "max_nodes": 60}
EIGHT = ROWS.take([0, 3, 20, 21, 22, 23, 24, 30])
BASELINES = [name for name, family in FAMILIES.items() if family.is_baseline]
every_baseline = pytest.mark.parametrize("name", BASELINES)


def settings_for(name, **changes):
    return settings_of("quick", {"model": TINY | {"name": name} | changes})


def new_model(name, rows=EIGHT, **changes):
    settings = settings_for(name, **changes).model
    return WordModel.new(settings, build_vocabulary([InputBuilder(settings)(rows)], settings), seed=1)


def batch_of(model, rows):
    return make_batch(InputBuilder(model.settings)(rows), model.vocabulary, model.settings.max_nodes, max_words=50)


def function(code):
    head, _, body = code.partition("\n")
    return to_arrow(list(outcomes("python", f'{head}\n  """Does it all."""\n{body}').values()))


def viewed(name, code, **changes):
    return InputBuilder(settings_for(name, **changes).model)(function(code)).to_pylist()[0]


def trained(name, rows, steps, dtype=torch.float32):
    model = new_model(name, rows)
    stepper = Stepper(model, settings_for(name), Hardware(CPU.device, dtype))
    prepared = stepper.prepare(InputBuilder(model.settings)(rows))
    for step in range(steps):
        model.network.progress = step / (steps - 1)
        stepper.step(prepared, prepared.words, 0.02 * (1 - step / steps) ** 2)
    return model, stepper


@every_baseline
def test_it_memorises_a_tiny_corpus_and_keeps_it_on_disk(name, tmp_path):
    rows = ROWS[20:26]
    trained(name, rows, 210 if name == "rl-hybrid2seq" else 110)[0].save(tmp_path)
    summaries = Predictor(load_model(tmp_path), CPU).summarise(rows, SearchSettings(beam=2, max_words=12))
    assert [summary.text for summary in summaries] == rows["reference"].to_pylist()


@every_baseline
def test_every_phase_runs_in_bfloat16_and_trains_every_parameter(name):
    before = new_model(name).network.state_dict()
    model, stepper = trained(name, EIGHT, 3, torch.bfloat16)
    assert [key for key, after in model.network.state_dict().items() if torch.equal(after, before[key])] == []
    assert all(each.text for each in Predictor(model, stepper.hardware).summarise(EIGHT, SearchSettings(max_words=3)))


@pytest.mark.parametrize("name", [name for name in BASELINES if name != "dual"])
@torch.no_grad()
def test_a_search_in_a_batch_gives_the_probability_that_training_gives_alone(name):
    model = new_model(name)
    model.network.double().eval()
    next(p for key, p in model.network.named_parameters() if key in ("generate.bias", "copying.tied_bias"))[END] = 9
    summaries = Predictor(model, CPU).summarise(EIGHT, SearchSettings(beam=3, min_words=3, max_words=30))
    ended = [(row, each) for row, each in zip(EIGHT.to_pylist(), summaries, strict=True) if len(each.words) < 30]
    assert len(ended) > 3
    for row, summary in ended:
        alone = pa.RecordBatch.from_pylist([row | {"reference": summary.text}], EIGHT.schema)
        assert summary.log_probability == pytest.approx(-float(model.network(batch_of(model, alone))), rel=1e-4)


@torch.no_grad()
@pytest.mark.parametrize(("name", "progress"), [("dual", 0.9), *((name, 0) for name in BASELINES)])
def test_the_loss_does_not_depend_on_padding(name, progress):
    model = new_model(name)
    model.network.eval().progress = progress
    apart = sum(float(model.network(batch_of(model, EIGHT[n : n + 1]))) for n in range(len(EIGHT)))
    assert float(model.network(batch_of(model, EIGHT))) == pytest.approx(apart, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "is_structural"),
    [(name, name in ("deepcom", "tree2seq", "rl-hybrid2seq", "sit")) for name in BASELINES],
)
@torch.no_grad()
def test_only_structural_encoders_notice_a_change_of_structure_alone(name, is_structural):
    (row,) = (rows := function("def f(a, b):\n  g(a, h(b), a)\n  return a + b")).to_pylist()
    # The last argument moves out of its statement. Every node keeps its value and its place.
    moved = row["node_values"].index("return_statement") - 1
    parents = [*row["parents"][:moved], row["node_values"].index("block"), *row["parents"][moved + 1 :]]
    assert parents != row["parents"]
    model, other = new_model(name, rows), pa.RecordBatch.from_pylist([row | {"parents": parents}], rows.schema)
    losses = [float(model.network.double().eval()(batch_of(model, each))) for each in (rows, other)]
    assert (losses[0] != losses[1]) == is_structural


def test_the_structure_based_traversal():
    row = viewed("deepcom", "def f():\n  return x")
    opening = "( function_definition ( identifier_f ) identifier_f ( block ( return_statement ( identifier_x"
    assert " ".join(row["node_values"]) == f"{opening} ) identifier_x ) return_statement ) block ) function_definition"
    model = new_model("deepcom", function("def f():\n  return x"))
    words = [model.vocabulary.words[i] for i in batch_of(model, function("def f():\n  return y")).nodes[0, 10:14]]
    assert words == ["(", "identifier", ")", "identifier"]


def test_api_code_reads_the_calls_apart():
    row = viewed("api-code", "def f(a):\n  return a.getName(g())")
    assert " ".join(row["node_values"]) == "def f ( a ) : return a . get name ( g ( ) ) < start > getname g"
    assert row["node_marks"][-4:] == [Part.TOKENS, *[Part.CALLS] * 3]


@torch.no_grad()
def test_composing_by_level_equals_recursion():
    model, cell = new_model("tree2seq"), TreeCell(32).double()
    batch = batch_of(model, EIGHT)
    words = words_of(batch, Part.LEAVES)
    leaves = Memory(model.network.embed(words).double(), words == PAD)
    nodes, roots = compose(cell, leaves, batch)
    for number, row in enumerate(EIGHT.to_pylist()):
        parents, unread, hidden = row["parents"][:60], iter(leaves.values[number]), []

        def state(node, parents=parents, unread=unread, hidden=hidden):
            states = [state(child) for child, parent in enumerate(parents) if parent == node]
            if not states:
                hidden.append(next(unread))
                return with_empty_cell(hidden[-1][None])
            while len(states) > 1:
                joined = [cell(*pair) for pair in zip(states[::2], states[1::2], strict=False)]
                hidden.extend(each[0, :32] for each in joined)
                states = joined + states[2 * len(joined) :]
            return states[0]

        torch.testing.assert_close(roots[number], state(0)[0])
        torch.testing.assert_close(nodes.values[number, ~nodes.is_padding[number]].sum(0), sum(hidden))


@torch.no_grad()
@pytest.mark.parametrize("attention", [relative_attention, cpu_attention])
@pytest.mark.parametrize("length", [1, 8, 33, 34, 400])
@torch.enable_grad()
def test_relative_attention_and_its_gradients_equal_their_definition(attention, length):
    torch.manual_seed(length)
    shapes = [(4, 2, length, 2)] * 3 + [(2, 2 * MAX_DISTANCE + 1, 2)]
    queries, keys, values, distances = inputs = [torch.randn(shape).double().requires_grad_() for shape in shapes]
    bias, positions = torch.randn(4, 1, 1, length).double(), torch.arange(length)
    for_keys, for_values = distances[:, (positions - positions[:, None]).clamp(-32, 32) + 32]
    weights = ((queries[:, :, :, None] * (keys[:, :, None] + for_keys)).sum(-1) / 2**0.5 + bias).softmax(-1)
    expected = (weights[..., None] * (values[:, :, None] + for_values)).sum(3)
    found, gradient = attention(queries, keys, values, bias, 0.0, distances), torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs, gradient) for each in (found, expected)))


@torch.enable_grad()
def test_relative_attention_has_the_gradient_of_its_dropout():
    def attend(queries, keys, values, distances):
        torch.manual_seed(0)
        return cpu_attention(queries, keys, values, torch.zeros(1, 1, 1, 36), 0.3, distances)

    inputs = [torch.randn(shape).double().requires_grad_() for shape in [(1, 1, 36, 1)] * 3 + [(2, 65, 1)]]
    steps = [1e-6 * torch.randn_like(each) for each in inputs]
    slope = sum(
        (g * step).sum() for g, step in zip(torch.autograd.grad(attend(*inputs).sum(), inputs), steps, strict=True)
    )
    change = attend(*map(torch.add, inputs, steps)).sum() - attend(*map(torch.sub, inputs, steps)).sum()
    torch.testing.assert_close(change / 2, slope, rtol=1e-6, atol=0)


def test_sit_starts_from_the_transformers_weights_without_its_pointer():
    vocabulary = new_model("sit").vocabulary
    sit, transformer = (
        WordModel.new(settings_for(name, tie_embeddings=False).model, vocabulary, seed=1).network.state_dict()
        for name in ("sit", "transformer")
    )
    assert transformer.keys() - sit.keys() == {"copying.score.weight", "copying.gate.weight", "copying.gate.bias"}
    assert all(torch.equal(weights, transformer[name]) for name, weights in sit.items())


def test_sit_has_three_views():
    rows = function("def f(a):\n  b = a + 1\n  return g(b, 1)")
    values, model = rows["node_values"][0].as_py(), new_model("sit", rows)
    linked = neighbours(batch_of(model, rows))[0]
    (first_b, second_b), (first_one, second_one) = ([n for n, v in enumerate(values) if v == w] for w in "b1")
    assert linked[values.index("block"), values.index("return_statement")]
    assert linked[first_b, first_one] and linked[first_b, second_b]
    assert not linked[first_one, second_one] and not linked[first_b, values.index("g")]
    assert linked[0, : len(values)].all() and not linked[:, len(values) :].any()


@pytest.mark.parametrize(
    ("order", "expected"),
    list(
        zip(
            ORDERS,
            [
                "function_definition f parameters a block return_statement a",
                "f a parameters a return_statement block function_definition",
                "function_definition f parameters block a return_statement a",
            ],
            strict=True,
        )
    ),
)
def test_another_order_moves_the_nodes_with_their_edges(order, expected):
    def edges(row):
        ends = zip(row["edge_src"], row["edge_dst"], row["edge_type"], strict=True)
        return sorted((row["node_values"][source], row["node_values"][target], kind) for source, target, kind in ends)

    row = viewed("sit", "def f(a):\n  return a", order=order)
    assert " ".join(row["node_values"]) == expected
    assert edges(row) == edges(function("def f(a):\n  return a").to_pylist()[0])


def moved_by(name, progress):
    model = new_model(name)
    model.network.progress = progress
    model.network(batch_of(model, EIGHT)).backward()
    owners = {key.partition(".")[0] for key, each in model.network.named_parameters() if each.grad is not None}
    return owners & {"decoder", "critic", "generator", "code", "comments"}


def test_each_phase_trains_its_own_parts():
    assert [moved_by("rl-hybrid2seq", at) for at in (0, 0.85, 0.95)] == [{"decoder"}, {"critic"}, {"decoder", "critic"}]
    assert moved_by("dual", 0) == {"decoder", "generator", "code", "comments"}
    assert moved_by("dual", 0.5) == {"decoder", "generator"}


def test_the_reward_alone_teaches_the_actor():
    rows = ROWS[20:22]
    model, stepper = trained("rl-hybrid2seq", rows, 0)
    network, prepared = model.network, stepper.prepare(InputBuilder(model.settings)(pa.concat_batches([rows] * 16)))

    def reward():
        batch = prepared.pieces[0]
        return float(rewards(network._sample(network.encode(batch), 16), network.targets(batch)).mean())

    before, network.progress = reward(), 0.95
    for _ in range(120):
        stepper.step(prepared, prepared.words, 0.01)
    assert reward() > before + 0.05
    assert (
        float(rewards(*[torch.tensor([[UNKNOWN, 7, END]])] * 2))
        < float(rewards(*[torch.tensor([[6, 7, END]])] * 2))
        == 1
    )


def test_the_divergence_of_attention():
    same, real = torch.randn(2, 3, 4), torch.ones(2, 3, 4, dtype=torch.bool)
    assert attention_divergence(same, same, real).abs().max() < 1e-6
    apart = 50 * torch.eye(2)[None]
    assert float(attention_divergence(apart, 50 - apart, real[:1, :2, :2])) == pytest.approx(2 * 0.6931, abs=1e-3)


def test_presets_give_each_baseline_its_size():
    assert (preset("paper", "code-nn").model.width, preset("paper", "code-nn").train.sgd) == (400, True)
    assert preset("quick", "sit").model.width == 128 and not preset("best", "sit").model.has_context
    with pytest.raises(SheError, match="begin from preset"):
        preset("quick").updated({"model.name": "sit"})
    with pytest.raises(SheError, match="must be one of she, code-nn"):
        settings_of("quick", {"model.name": "gpt"})
