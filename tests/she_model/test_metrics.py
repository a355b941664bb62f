import json
import math
import random
import shutil
import warnings
from collections import Counter

import nltk
import numpy as np
import pyarrow as pa
import pytest
from nltk.corpus.reader.wordnet import WordNetCorpusReader
from nltk.translate.bleu_score import corpus_bleu
from nltk.translate.meteor_score import single_meteor_score

from flows.jobs.scoring.score import score_files
from schemas.graph import NodeType
from she_model.metrics import meteor_jar
from she_model.metrics.meteor import wordnet_folder
from she_model.metrics.scoring import METRICS, WITHOUT_JAR, Scored, available_metrics, score_systems
from she_model.retrieval import reference_systems as references
from she_model.retrieval.reference_systems import name_summaries, nearest_summaries
from tests.support import DATA, needs_data

WORDS = [
    "the",
    "a",
    "get",
    "gets",
    "obtain",
    "return",
    "returns",
    "give",
    "big",
    "large",
    "file",
    "files",
    "list",
    "cars",
    "auto",
    "start",
    "begin",
    "geese",
    "goose",
    ".",
]


def sentences(seed, count=300):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS, k=generator.randint(1, 14))) for _ in range(count)]


def scores(predictions, expected, metrics=WITHOUT_JAR):
    return score_systems({"system": predictions}, expected, metrics)["system"].scores()


@needs_data
@pytest.mark.parametrize("index", range(3))
def test_scores_equal_those_of_the_fields_own_scorers(index):
    expected = json.loads((DATA / "scores" / "expected.json").read_text())[index]
    found = score_files(DATA / "scores" / expected.pop("predictions"), DATA / "scores" / expected.pop("references"))
    if not shutil.which("java"):
        expected.pop("meteor_1_5", None)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.01)


def slow_bleu(prediction, reference):
    ours, theirs, product = prediction.split(), reference.split(), 1
    for n in range(1, 5):
        predicted, wanted = (Counter(tuple(s[i : i + n]) for i in range(len(s) - n + 1)) for s in (ours, theirs))
        product *= ((predicted & wanted).total() + 1) / (predicted.total() + 1)
    return 100 * product**0.25 * min(1, math.exp(1 - len(theirs) / len(ours)))


def test_bleu_equals_its_definition():
    predictions, expected = sentences(1, 2000), sentences(2, 2000)
    found = scores(predictions, expected, ["bleu", "bleu_corpus"])
    assert found["bleu"] == pytest.approx(np.mean(list(map(slow_bleu, predictions, expected))))
    long = [p for p in zip(predictions, expected, strict=True) if len(p[0].split()) > 3] + [("a b c d e",) * 2]
    by_nltk = corpus_bleu(
        [[reference.split()] for _, reference in long], [prediction.split() for prediction, _ in long]
    )
    assert scores(*zip(*long, strict=True), ["bleu_corpus"])["bleu_corpus"] == pytest.approx(100 * by_nltk)


def test_meteor_equals_nltk_with_its_own_reader(tmp_path, monkeypatch):
    for file in wordnet_folder().iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes().replace(b"\r\n", b"\n"))
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    monkeypatch.setattr(WordNetCorpusReader, "map_wn", lambda _: None)
    with warnings.catch_warnings(action="ignore"):
        wordnet = WordNetCorpusReader(str(tmp_path), None)
    pairs = list(zip(sentences(3), sentences(4), strict=True))
    expected = np.mean([single_meteor_score(r.split(), p.split(), wordnet=wordnet) for p, r in pairs])
    assert scores(*zip(*pairs, strict=True), ["meteor"])["meteor"] == pytest.approx(100 * expected)
    assert scores(["car"], ["auto"], ["meteor"]) == {"meteor": 50}


def test_an_empty_prediction_scores_zero_and_a_perfect_one_a_hundred():
    reference = "gets the größe ||| of a long list of all the files in here ."
    scored = score_systems({"empty": [""], "perfect": [reference]}, [reference], available_metrics())
    assert set(scored["empty"].scores().values()) == {0}
    assert scored["perfect"].scores() == pytest.approx(dict.fromkeys(available_metrics(), 100), abs=0.05)


@pytest.mark.skipif(not shutil.which("java"), reason="Java is not on the PATH")
def test_the_jar_works_from_a_path_with_a_space(tmp_path, monkeypatch):
    folder = shutil.copytree(meteor_jar._jar().parent, tmp_path / "my tools")
    monkeypatch.setattr(meteor_jar, "_jar", lambda: folder / "meteor-1.5.jar")
    assert scores(["a big car"], ["a large auto"], ["meteor_1_5"])["meteor_1_5"] == pytest.approx(100 * 1.45 / 1.75)


def test_without_java_the_other_metrics_remain(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert set(METRICS) - set(available_metrics()) == {"meteor_1_5"}


def scored_as(values):
    return Scored({"rouge_l": np.column_stack([values, np.ones(len(values))])})


def test_the_interval_is_that_of_a_mean():
    values = np.random.default_rng(0).random(2000)
    margin = 196 * values.std() / len(values) ** 0.5
    expected = [100 * values.mean() - margin, 100 * values.mean() + margin]
    assert scored_as(values).intervals()["rouge_l"] == pytest.approx(expected, abs=0.15)


def test_the_paired_test_sees_a_small_steady_gain_and_seldom_sees_noise():
    generator = np.random.default_rng(0)
    base = generator.random(200)

    def p_value(gain):
        return scored_as(base + gain + generator.normal(0, 0.02, 200)).minus(scored_as(base))["rouge_l"]["p_value"]

    assert p_value(0.01) < 0.01
    assert sum(p_value(0) < 0.05 for _ in range(100)) <= 10
    assert scored_as(base).minus(scored_as(base))["rouge_l"]["p_value"] == 1


def test_the_name_system():
    assert name_summaries(["parseHTTPHeader", "__init__", "größe_v2"]) == [
        "parse http header .",
        "init .",
        "größe v 2 .",
    ]


def test_nearest_equals_a_dense_search_in_any_blocks(monkeypatch):
    monkeypatch.setattr(references, "_BLOCK_ROWS", 50)
    training, queries = [s.split() for s in sentences(5)], [s.split() for s in sentences(6)]
    weights = np.log(301 / (1 + np.array([sum(word in row for row in training) for word in WORDS]))) + 1

    def dense(rows):
        vectors = (
            np.array([[1 + math.log(n) if (n := row.count(word)) else 0 for word in WORDS] for row in rows]) * weights
        )
        # The first word of each row stands for its name.
        vectors = np.hstack([vectors, 3 * weights * [[word == row[0] for word in WORDS] for row in rows]])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def graphs(rows):
        types = [[NodeType.NAME] + [NodeType.IDENTIFIER] * (len(row) - 1) for row in rows]
        return pa.table({"node_values": rows, "node_types": types, "reference": list(map(str, range(300)))})

    found = list(map(int, nearest_summaries(graphs(queries).to_batches()[0], lambda: graphs(training).to_batches(40))))
    similarities = dense(queries) @ dense(training).T
    assert similarities[range(300), found] == pytest.approx(similarities.max(1), abs=1e-5)
