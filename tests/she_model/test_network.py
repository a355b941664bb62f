"""Laws of the model. Each fast path is compared with a slow, obvious twin."""

import inspect
import itertools
import textwrap

import pytest
import torch
from torch.nn import functional

from pipelines.parsing.rows import to_arrow
from schemas.graph import EDGE_TYPES
from schemas.presets import preset
from schemas.settings import SearchSettings
from she_model.data.added_nodes import InputBuilder
from she_model.data.batches import make_batch
from she_model.data.vocabulary import END, START, UNKNOWN, build_vocabulary
from she_model.families.beam_search import _top, beam_search
from she_model.families.word_model import WordModel
from she_model.hardware import Hardware
from she_model.inference import prediction
from she_model.inference.prediction import Predictor
from she_model.network import cpu_attention as attention_module
from she_model.network.cpu_attention import cpu_attention
from she_model.network.dropout import dropout, keep_mask
from she_model.network.layers import FeedForward, mask_bias
from she_model.network.sgat import SGAT
from tests.support import outcomes, python_function

SOURCE = inspect.getsource(textwrap) + "".join(map(python_function, range(55)))
ROWS = to_arrow([row for row in outcomes("python", SOURCE).values() if isinstance(row, dict)][:65])
FEW = ROWS.take([1, 20, 6, 33])
SMALL = {
    "width": 24,
    "heads": 3,
    "head_size": 5,
    "feed_forward": 32,
    "decoder_layers": 2,
    "max_nodes": 45,
    "dropout": 0,
}
SMALL |= {"sequence_layers": 1, "aggregation_layers": 1}
ABLATIONS = {
    "whole": {},
    "No-SGAT": {"graph_layers": 0},
    "No-ET-NT": {"edge_types": False, "node_types": False},
    "No-ET": {"edge_types": False},
    "No-NT": {"node_types": False},
    "No-AEL": {"aggregation_layers": 0},
    "pre-norm, tied": {"pre_norm": True, "tie_embeddings": True},
    "context": {"copy_runs": True, "identifiers": 3, "class_name": True},
}
CPU = Hardware(torch.device("cpu"), torch.float32)


def new_model(**changes):
    settings = preset("paper").updated({"model": SMALL | changes}).model
    model = WordModel.new(settings, build_vocabulary([ROWS], settings), seed=3)
    model.network.double().eval()
    return model


def batch_of(model, rows=FEW):
    return make_batch(InputBuilder(model.settings)(rows), model.vocabulary, model.settings.max_nodes, max_words=12)


def slow_sgat(layer, p, row, size):
    """The paper's equations, edge by edge."""
    stored = [e for e in zip(row["edge_src"], row["edge_dst"], row["edge_type"], strict=True) if max(e[:2]) < size]
    edges = (
        stored
        + [(j, i, t + len(EDGE_TYPES)) for i, j, t in stored]
        + [(i, i, 2 * len(EDGE_TYPES)) for i in range(size)]
    )
    heads, head_size, _ = layer.attention.shape
    matrices = [layer.node_matrices[t if len(layer.node_matrices) > 1 else 0] for t in row["node_types"]]
    h = [(matrices[i] @ p[i]).view(heads, head_size) for i in range(size)]
    q = []
    for i, head in itertools.product(range(size), range(heads)):
        a = layer.attention[head].T.flatten()
        into = [(j, t) for j, target, t in edges if target == i]
        messages = [h[j][head] + (0 if layer.edge_vectors is None else layer.edge_vectors[head, t]) for j, t in into]
        g = functional.leaky_relu(torch.stack([a @ torch.cat([h[i][head], m]) for m in messages]), 0.2).softmax(0)
        q.append(functional.elu(g @ torch.stack(messages)))
    return layer.output(torch.cat(q).view(size, -1))


@pytest.mark.parametrize("ablation", ["whole", "No-ET", "No-NT", "No-ET-NT"])
def test_sgat_equals_a_loop_over_the_edges(ablation):
    model = new_model(**ABLATIONS[ablation])
    layer, batch = SGAT(model.settings).double(), batch_of(model)
    p = torch.randn(*batch.nodes.shape, 24, dtype=torch.float64, requires_grad=True)
    sizes = (batch.nodes != 0).sum(1).tolist()
    fast = layer(p, batch)[batch.nodes != 0]
    slow = torch.cat([slow_sgat(layer, p[b], row, sizes[b]) for b, row in enumerate(FEW.to_pylist())])
    torch.testing.assert_close(fast, slow)
    weights, inputs = torch.randn_like(slow), [p, *layer.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(output, inputs, weights) for output in (fast, slow)))


@pytest.mark.parametrize("ablation", ABLATIONS)
def test_padding_and_batch_order_change_no_loss(ablation):
    model = new_model(**ABLATIONS[ablation])
    alone = sum(model.network(batch_of(model, FEW[n : n + 1])) for n in range(len(FEW)))
    torch.testing.assert_close(model.network(batch_of(model)), alone)
    torch.testing.assert_close(model.network(batch_of(model, FEW.take([2, 0, 3, 1]))), alone)
    alone.backward()
    assert all(parameter.grad is not None for parameter in model.network.parameters())


@pytest.mark.parametrize(
    ("ablation", "reads_node_types", "reads_edge_types"),
    [
        ("whole", True, True),
        ("No-SGAT", False, False),
        ("No-ET-NT", False, False),
        ("No-ET", True, False),
        ("No-NT", False, True),
    ],
)
def test_an_ablation_ignores_what_it_leaves_out(ablation, reads_node_types, reads_edge_types):
    model = new_model(**ABLATIONS[ablation])

    def reads(column):
        rows = FEW.from_pylist([row | {column: row[column][::-1]} for row in FEW.to_pylist()], FEW.schema)
        rows = rows if column == "edge_type" else rows.take([1, 3])
        original = FEW if column == "edge_type" else FEW.take([1, 3])
        return not torch.allclose(
            model.network(batch_of(model, rows)), model.network(batch_of(model, original)), rtol=1e-9
        )

    assert (reads("node_types"), reads("edge_type")) == (reads_node_types, reads_edge_types)


def test_the_gradient_of_the_loss_is_right():
    model = new_model()
    batch, parameters = batch_of(model), list(model.network.parameters())
    model.network(batch).backward()
    direction = [torch.randn_like(parameter) for parameter in parameters]
    losses = []
    with torch.no_grad():
        for step in (1e-7, -2e-7):
            torch._foreach_add_(parameters, direction, alpha=step)
            losses.append(model.network(batch))
    expected = sum((parameter.grad * each).sum() for parameter, each in zip(parameters, direction, strict=True))
    torch.testing.assert_close((losses[0] - losses[1]) / 2e-7, expected, rtol=1e-5, atol=0)


def uncached_probability(model, row, words):
    """Of `words` and then the end, from the training path, which has no cache."""
    rows = FEW.from_pylist([row | {"reference": " ".join(words)}], FEW.schema)
    rows = InputBuilder(model.settings)(rows)
    return float(-model.network(make_batch(rows, model.vocabulary, model.settings.max_nodes, max_words=50)))


@pytest.mark.parametrize("ablation", ["whole", "pre-norm, tied", "context"])
@torch.no_grad()
def test_cached_decoding_equals_uncached(ablation):
    model = new_model(**ABLATIONS[ablation])
    bias = next(p for name, p in model.network.named_parameters() if name.endswith(("generate.bias", "tied_bias")))
    bias[END] = 6  # So that hypotheses end, at different lengths.
    summaries = Predictor(model, CPU).summarise(ROWS[:24], SearchSettings(beam=5, min_words=8, max_words=40))
    ended = [(row, s) for row, s in zip(ROWS.to_pylist(), summaries, strict=False) if len(s.copied) < 40]
    assert len({len(summary.copied) for _, summary in ended}) > 1
    for row, summary in ended:
        assert summary.log_probability == pytest.approx(
            uncached_probability(model, row, summary.text.split()), rel=1e-4
        )


@torch.no_grad()
def test_the_copy_distribution_sums_to_one():
    model = new_model()
    batch = batch_of(model)
    probabilities = model.network.start_decoding(batch).step(torch.full((len(FEW), 1), START))
    torch.testing.assert_close(probabilities.sum(-1), torch.ones(len(FEW), 1, dtype=torch.float64))
    for row, outputs in zip(probabilities[:, 0], batch.node_outputs, strict=True):
        beyond = set(row.nonzero()[:, 0].tolist()) - set(range(model.vocabulary.generable))
        assert beyond == {output for output in outputs.tolist() if output >= model.vocabulary.generable} != set()


@torch.no_grad()
def test_beam_one_equals_greedy():
    model = new_model()
    model.network.copying.generate.bias[END] = 3
    beams = beam_search(model.network, batch_of(model, ROWS[:12]), SearchSettings(beam=1, min_words=0, max_words=9))
    found = [[output for output in row if output != END] for row in beams.outputs[:, 0].tolist()]
    for number, hypothesis in enumerate(found):
        batch = batch_of(model, ROWS[number : number + 1])
        decoding, word, greedy = model.network.start_decoding(batch), START, []
        while (
            len(greedy) < 9 and (output := END + int(decoding.step(torch.tensor([[word]]))[0, 0, END:].argmax())) != END
        ):
            greedy.append(output)
            word = output
        assert hypothesis == greedy
    assert any(found)


def test_65_rows_give_the_same_summaries_in_any_batches():
    model = new_model()
    model.network.float()
    predictor, settings = Predictor(model, CPU), SearchSettings(beam=3, max_words=6)
    together = [summary.text for summary in predictor.summarise(ROWS, settings)]
    assert len(together) == 65
    assert together == [predictor.summarise(ROWS[n : n + 1], settings)[0].text for n in range(65)]


def test_batches_searched_side_by_side_give_the_same_summaries(monkeypatch):
    monkeypatch.setitem(prediction._ROWS_AND_NODES, "cpu", (7, 0))
    predictor, settings = Predictor(new_model(), CPU), SearchSettings(beam=2, max_words=4)
    in_turn = predictor.summarise(ROWS, settings)
    torch.set_num_threads(3)
    try:
        assert predictor.summarise(ROWS, settings) == in_turn
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)


def test_search_keeps_to_its_limits():
    model = new_model()
    model.network.copying.generate.bias.data[UNKNOWN] = 20
    for summary in Predictor(model, CPU).summarise(
        FEW, SearchSettings(beam=4, min_words=12, max_words=12, no_repeat=2)
    ):
        words = summary.text.split()
        assert len(words) == 12 == len(set(itertools.pairwise(words))) + 1
        assert "unknown" not in words


@pytest.mark.parametrize("outputs", [3, 70, 1000, 1024])
def test_the_fast_top_k_is_exact(outputs):
    probabilities = torch.rand(3, 2, outputs)
    values, ids = _top(probabilities, 5)
    expected = probabilities.topk(min(5, outputs))
    assert torch.equal(values[..., :outputs], expected.values)
    assert torch.equal(ids[..., :outputs], expected.indices)


@pytest.mark.parametrize("rate", [0, 0.25])
def test_cpu_attention_equals_the_plain_formula(rate, monkeypatch):
    inputs = [torch.randn(5, 2, length, 4, dtype=torch.float64, requires_grad=True) for length in (3, 8, 8)]
    bias = mask_bias(torch.arange(8) > torch.arange(5)[:, None], torch.float64)[:, None, None]
    monkeypatch.setattr(attention_module, "_SCORES_AT_ONCE", 2 * 2 * 3 * 8)
    torch.manual_seed(0)
    fast = cpu_attention(*inputs, bias, rate)
    torch.manual_seed(0)
    kept = torch.cat([keep_mask(torch.Size([rows, 2, 3, 8]), rate) for rows in (2, 2, 1)]) if rate else 1
    slow = ((inputs[0] @ inputs[1].mT / 2 + bias).softmax(-1) * kept / (1 - rate)) @ inputs[2]
    torch.testing.assert_close(fast, slow)
    weights = torch.randn_like(slow)
    torch.testing.assert_close(*(torch.autograd.grad(output, inputs, weights) for output in (fast, slow)))


def test_the_feed_forward_block_equals_dropout_after_relu():
    block = FeedForward(new_model(dropout=0.25).settings).double()
    x, outputs = torch.randn(2, 7, 24, dtype=torch.float64, requires_grad=True), []
    for function in (block, lambda x: block.contract(dropout(block.expand(x).relu(), 0.25))):
        torch.manual_seed(0)
        output = function(x)
        outputs.append((output, torch.autograd.grad(output.square().sum(), [x, *block.parameters()])))
    torch.testing.assert_close(*outputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_drops_its_share_and_keeps_the_mean(dtype):
    dropped = dropout(torch.ones(400, 501, dtype=dtype), 0.2)
    assert dropped.unique().tolist() == [0, 1.25]
    assert float((dropped == 0).float().mean()) == pytest.approx(0.2, abs=0.005)


@torch.no_grad()
def test_bfloat16_is_close_to_float32():
    model = new_model()
    model.network.float()
    half, settings = Hardware(CPU.device, torch.bfloat16), SearchSettings(beam=2, min_words=3, max_words=3)
    with half.autocast():
        loss = model.network(batch_of(model))
    assert float(loss) == pytest.approx(float(model.network(batch_of(model))), rel=0.01)
    scores = [[s.log_probability for s in Predictor(model, each).summarise(FEW, settings)] for each in (half, CPU)]
    assert scores[0] == pytest.approx(scores[1], rel=0.05)


def test_the_paper_preset_has_the_papers_shape():
    settings = preset("paper").model
    with torch.device("meta"):
        network = WordModel.new(settings, build_vocabulary([ROWS], settings), seed=0).network
    assert [
        len(layers) for layers in (network.encoder.sequence, network.encoder.aggregation, network.decoder.layers)
    ] == [3, 3, 6]
    assert network.encoder.graph[0].node_matrices.shape == (15, 8 * 64, 512)
    assert network.encoder.graph[0].edge_vectors.shape == (8, 7, 64)
