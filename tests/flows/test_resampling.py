"""Intervals and paired tests treat the rows of one file, or of one repository, as one draw."""

import json

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from flows.jobs.scoring.clusters import clusters_of
from flows.reports.wording import clusters_in_words
from she_model.metrics.metric import by_sentence
from she_model.metrics.scoring import Scored
from tests.support import build, python_function, rows_of, write_files


def scored(values, clusters):
    return Scored({"rouge_l": by_sentence(np.array(values))}, np.array(clusters))


def test_equal_clusters_give_students_test_on_their_means():
    means = np.array([0.3, 0.5, 0.4, 0.6, 0.35])
    clusters = np.repeat(np.arange(5), 20)
    system, baseline = scored(means[clusters], clusters), scored(np.full(100, 0.3), clusters)
    expected = stats.ttest_1samp(100 * means, 30)
    assert system.intervals()["rouge_l"] == pytest.approx(expected.confidence_interval())
    assert system.minus(baseline)["rouge_l"]["p_value"] == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("sizes", [[20] * 2, [20] * 3, [142] + [8] * 9, list(range(1, 41))])
def test_an_interval_holds_the_truth_as_often_as_it_says(sizes):
    random = np.random.default_rng(0)
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    hits = []
    for _ in range(500):
        values = 0.5 + random.normal(0, 0.05, len(sizes))[clusters] + random.normal(0, 0.08, len(clusters))
        low, high = scored(values, clusters).intervals()["rouge_l"]
        hits.append(low <= 50 <= high)
    assert 0.92 < np.mean(hits) < 0.99


def test_one_cluster_shows_nothing():
    clusters = np.array([0, 0, 0, 1])
    good, poor = (scored([value] * 4, clusters).on(clusters == 0) for value in (0.9, 0.1))
    assert good.intervals() == {"rouge_l": [0, 100]}
    assert good.minus(poor)["rouge_l"]["p_value"] == 1


@pytest.mark.parametrize(
    ("split_by", "repos", "expected", "words"),
    [
        ("repository", "aabbb", [0, 0, 1, 1, 1], "2 repositories"),
        ("repository", "aaaaa", [0, 0, 0, 1, 2], "1 file and 2 rows of no known file"),
        ("file", "aabbb", [0, 0, 1, 2, 3], "2 files and 2 rows of no known file"),
        ("published", "aabbb", [0, 0, 1, 2, 3], "2 files and 2 rows of no known file"),
    ],
)
def test_what_is_resampled(split_by, repos, expected, words):
    rows = pa.table({"repo": list(repos), "path": ["x.py", "x.py", "x.py", "test.jsonl", "test.jsonl"]})
    clusters = clusters_of(rows, split_by)
    assert (clusters.of_row.tolist(), clusters_in_words(clusters.resampled)) == (expected, words)


def test_a_table_row_that_is_a_whole_file_is_one_cluster(tmp_path):
    files = ["".join(python_function(3 * number + offset) for offset in range(3)) for number in range(10)]
    write_files(tmp_path, {"t.jsonl": "\n".join(json.dumps({"content": file}) for file in files)})
    dataset = build(tmp_path, tmp_path / "t.jsonl", language="python")
    clusters = clusters_of(pa.Table.from_pylist(rows_of(dataset)), dataset.manifest["split_by"])
    assert clusters.resampled == {"unit": "file", "clusters": 10, "lone_rows": 0}
