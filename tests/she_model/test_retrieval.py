"""Similar summaries and the other nodes that join the graph."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from pipelines.parsing.rows import to_arrow
from schemas.graph import NodeType
from schemas.settings import ModelSettings
from she_model.data import streaming
from she_model.data.added_nodes import InputBuilder
from she_model.data.batches import SIMILAR_TYPE
from she_model.data.batching import BatchSize, Position
from she_model.data.node_marks import Mark
from she_model.data.streaming import TrainingStream
from she_model.data.training_neighbours import index_of
from she_model.network.copy_runs import LONGEST_RUN, CopyHistory
from she_model.retrieval import index as retrieval
from she_model.retrieval.index import Index
from tests.she_model.test_network import ROWS
from tests.support import build, outcomes, rows_of, write_corpus


def rows_for(source, language="python"):
    return to_arrow(list(outcomes(language, source).values()))


def test_search_finds_what_comparing_every_pair_finds():
    index = Index.build(lambda: [ROWS[:20], ROWS[20:50]])
    found = index.search(ROWS[45:], 3)
    every_pair = index.vectorise(ROWS[45:]).toarray() @ index.vectors.toarray().T
    np.testing.assert_allclose(found.similarities, -np.sort(-every_pair)[:, :3], rtol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(every_pair, found.rows, 1), found.similarities, rtol=1e-5)
    assert found.rows[:5, 0].tolist() == list(range(45, 50))
    alone = [index.search(ROWS[n : n + 1], 3).rows[0].tolist() for n in range(45, len(ROWS))]
    assert alone == found.rows.tolist()


def test_a_stored_index_finds_the_same(tmp_path):
    index = Index.build(lambda: [ROWS])
    index.save(tmp_path)
    loaded = Index.load(tmp_path)
    np.testing.assert_equal(loaded.search(ROWS, 2), index.search(ROWS, 2))
    assert loaded.references == ROWS["reference"]


@pytest.mark.parametrize(("repositories", "unit"), [(1, "path"), (30, "repo")])
@pytest.mark.parametrize("limit", [70, 10_000])
def test_a_training_row_finds_nothing_from_its_own_unit_of_splitting(tmp_path, monkeypatch, repositories, unit, limit):
    monkeypatch.setattr(retrieval, "MAX_INDEX_ROWS", limit)
    files = 30 // repositories
    sources = [write_corpus(tmp_path / f"repo{n}", files, 8, start=n * files) for n in range(repositories)]
    dataset = build(tmp_path, *sources)
    rows, (index, found) = rows_of(dataset, "train"), index_of(dataset, 2)
    by_summary = {row["reference"]: row for row in rows}
    assert len(index.references) == min(limit, len(rows)) and found.similarities.all()
    for row, numbers in zip(rows, found.rows, strict=True):
        for summary in index.references.take(numbers).to_pylist():
            assert by_summary[summary][unit] != row[unit]
            assert by_summary[summary]["name"].split("_")[0] == row["name"].split("_")[0]


def test_with_published_splits_a_row_finds_its_duplicate_but_never_itself(tmp_path):
    lines = [f"{n}\tint get{n % 6} ( ) {{ return a{n % 6} ; }}" for n in range(12)]
    for split in ("train", "valid"):
        (folder := tmp_path / "corpus" / split).mkdir(parents=True)
        (folder / f"{split}.token.code").write_text("\n".join(lines))
        (folder / f"{split}.token.nl").write_text("\n".join(f"{n}\tgives number {n} ." for n in range(12)))
    dataset = build(tmp_path, tmp_path / "corpus")
    index, found = index_of(dataset, 3)
    numbers = np.array([int(row["reference"].split()[2]) for row in rows_of(dataset, "train")])
    assert (numbers[found.rows[:, 0]] == (numbers + 6) % 12).all()
    assert (found.rows != np.arange(12)[:, None]).all()
    assert len(index.references) == 12


def test_every_streamed_row_gets_its_own_similar_summaries(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "WINDOW_ROWS", 25)
    dataset = build(tmp_path, write_corpus(tmp_path / "src"))
    (whole,) = dataset.shards("train")
    table = pq.read_table(whole)
    shards = {f"part-{start}.parquet": table[start:stop] for start, stop in ((0, 7), (7, 50), (50, len(table)))}
    for name, part in shards.items():
        pq.write_table(part, whole.with_name(name))
    dataset.manifest["splits"]["train"]["shards"] = {name: len(part) for name, part in shards.items()}
    index, found = index_of(dataset, 1)
    expected = dict(
        zip(table["reference"].to_pylist(), index.references.take(found.rows[:, 0]).to_pylist(), strict=True)
    )
    stream, seen = TrainingStream(dataset, BatchSize(9, 0), 1, InputBuilder(ModelSettings(similar=1), index, found)), 0
    for position, rows in stream(Position()):
        if position.epoch == 4:
            break
        for row in rows.to_pylist():
            seen += 1
            assert row["similar_summaries"] == [expected[row["reference"]]]
    assert seen == 4 * len(table)


def test_the_added_nodes_their_edges_and_their_marks():
    index = Index.build(lambda: [rows_for('def read_file(path):\n  """Read the file at path."""\n  return load(path)')])
    settings = ModelSettings(similar=2, similar_words=4, identifiers=1, class_name=True, max_nodes=6)
    source = 'class HttpStore:\n  def read_url(path, timeOut):\n    """Fetch it."""\n    return load(path)'
    (row,) = InputBuilder(settings, index)(rows_for(source)).to_pylist()
    values = row["node_values"]
    assert values == [
        *["function_definition", "read", "url", "parameters", "path", "time"],
        *["http", "store", "read_url", "read", "url", "< start >", "read", "the", "file", "at", "path"],
    ]
    assert row["node_positions"] == [0, 1, 2, 3, 4, 5, 0, 1, 0, 1, 2, 0, 1, 2, 3, 4, 5]
    assert row["node_types"][11:] == [SIMILAR_TYPE] * 6 and row["node_types"][1] == NodeType.NAME
    assert row["parents"] == [-1, 0, 0, 0, 3, 3, 0, 0, 0, 8, 8, 0, 11, 11, 11, 11, 11]
    assert (4, 16, 2) in zip(row["edge_src"], row["edge_dst"], row["edge_type"], strict=True)

    def marked(mark):
        return [value for value, marks in zip(values[12:], row["node_marks"][12:], strict=True) if marks >> mark & 1]

    assert marked(Mark.IN_NAME) == ["read"] and marked(Mark.IN_CODE) == ["read", "path"]
    assert marked(Mark.IN_OTHER_NAME) == ["read", "file"] and marked(Mark.IN_OTHER_CODE) == ["read", "file", "path"]
    assert marked(Mark.RANK) == values[12:] and not marked(Mark.RANK + 1)
    assert 0 < row["similarities"][0] < 1 and row["similarities"][1] == 0


def test_a_function_like_no_other_gets_no_similar_summary():
    index = Index.build(lambda: [rows_for('def f():\n  """Do it."""\n  pass')])
    (row,) = InputBuilder(ModelSettings(similar=1), index)(rows_for("// Go adds.\nfunc Go() {}", "go")).to_pylist()
    assert SIMILAR_TYPE not in row["node_types"]


def test_runs_equal_their_definition():
    generator = torch.Generator().manual_seed(0)
    previous, nodes = (torch.randint(2, shape, generator=generator) for shape in ((3, 9), (3, 14)))
    at_once = CopyHistory.of_summaries(previous, nodes)
    stepwise = CopyHistory(*[torch.zeros(3, 1, 14, dtype=torch.int8)] * 2)
    for t in range(9):
        stepwise = stepwise.after(previous[:, t : t + 1], nodes)
        for b, i in np.ndindex(3, 14):
            words, before = previous[b, : t + 1].tolist(), nodes[b, :i].tolist()
            run = max(n for n in range(min(LONGEST_RUN, i, t + 1) + 1) if n == 0 or words[-n:] == before[-n:])
            assert at_once.runs[b, t, i] == stepwise.runs[b, 0, i] == run
            assert at_once.used[b, t, i] == stepwise.used[b, 0, i] == (nodes[b, i] in words)
    assert at_once.runs.max() == LONGEST_RUN


def test_thinning_keeps_the_order_and_leaves_empty_places():
    found = retrieval.Neighbours(np.tile(np.arange(3), (2000, 1)), np.tile(np.float32([0.9, 0.6, 0.3]), (2000, 1)))
    np.testing.assert_equal(found.thinned(2, 0, np.random.default_rng(0)), [part[:, :2] for part in found])
    rows, similarities = found.thinned(2, 0.5, np.random.default_rng(0))
    assert (similarities[:, 0] >= similarities[:, 1]).all()
    assert ((similarities == 0) | (similarities == found.similarities[0][rows])).all()
    assert [(similarities[:, 0] == each).mean() for each in (0.9, 0)] == pytest.approx([1 / 2, 1 / 8], abs=0.03)
