"""A series that the first release began goes on. `format-1-series` is its workspace after two runs on `corpus()`."""

import shutil

import pyarrow.parquet as pq
import pytest

from flows.jobs.evaluate import evaluate
from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from flows.jobs.scoring.seen import knows_edited_copies, seen_rows
from flows.jobs.storage.series import find_run
from flows.jobs.train import train
from flows.jobs.workspace import Workspace
from schemas.errors import SheError
from she_model.metrics import meteor_jar
from tests.support import edited_function, noun, rows_of, tiny_settings, write_files


def logs_in(number, summary="Logs in to {}."):
    """Today's redaction changes its keys."""
    word = noun(number)
    return f'def open_{word}(db):\n    """{summary.format(word)}"""\n    db.{word}(password="s3cret!{number}")\n\n'


def corpus():
    """The first twenty files have an edited copy of a function of the last twenty."""
    return {f"m{n}.py": edited_function(n % 20, n) + edited_function(20 + n, 0) + logs_in(n) for n in range(40)}


@pytest.fixture
def champion(request, tmp_path, monkeypatch):
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
    path = shutil.copytree(request.config.rootpath / "tests/fixtures/format-1-series", tmp_path / "workspace")
    return find_run(Workspace(path), "champion")


def next_dataset(champion, files):
    source = write_files(champion.workspace.path.with_name("src"), files)
    return preprocess(Request([str(source)], str(champion.workspace.path), "src", workers=1))


def test_the_series_keeps_its_splits_and_its_edited_copies_leave_the_test_rows(champion):
    before = rows_of(champion.dataset())
    pages = {page: page.read_bytes() for page in champion.workspace.path.glob("series/src/ledger/*")}
    trained = {row["name"] for row in before if row["split"] == "train"}
    assert trained & {row["name"] for row in before if row["split"] == "test"}

    dataset = next_dataset(champion, corpus())
    for row in rows_of(dataset):
        earlier = {each["split"] for each in before if each["name"] == row["name"]}
        assert row["split"] == next(split for split in ("train", "valid", "test") if split in earlier)
    assert {row["name"] for row in rows_of(dataset)} == {row["name"] for row in before}
    assert not seen_rows([champion], dataset, "test").any()
    assert all(page.read_bytes() == content for page, content in pages.items())

    child = train(champion.workspace, dataset, tiny_settings(train__steps=2, train__warm_start=True))
    assert child.record["parent"] == champion.id
    assert child.metrics(evaluate(child))["rows_unseen"] == dataset.rows("test")


def test_a_trained_function_whose_key_has_changed_never_reaches_the_test_rows(champion):
    trained = next(row for row in rows_of(champion.dataset(), "train") if row["name"].startswith("open_"))
    test_file = rows_of(champion.dataset(), "test")[0]["path"]
    files = corpus()
    del files[trained["path"]]
    files[test_file] += logs_in(int(trained["path"][1:-3]), "Has another summary.")
    (moved,) = (row for row in rows_of(next_dataset(champion, files)) if row["name"] == trained["name"])
    assert moved["near_key"] != trained["near_key"]
    assert moved["split"] == "train"


def test_an_earlier_model_has_seen_the_edited_copies_in_its_test_rows(champion, tmp_path):
    trained = {row["name"] for row in rows_of(champion.dataset(), "train")}
    expected = [row["name"] in trained for row in rows_of(champion.dataset(), "test")]
    assert seen_rows([champion], champion.dataset(), "test").tolist() == expected
    assert any(expected) and knows_edited_copies(champion)
    shutil.rmtree(champion.dataset_path)
    assert not knows_edited_copies(champion)


def test_keys_of_a_later_release_are_refused(champion):
    for file in (champion.model_path / "seen.parquet", champion.workspace.path / "series/src/ledger/000001.parquet"):
        pq.write_table(pq.read_table(file).replace_schema_metadata({"key_version": "99"}), file)
    with pytest.raises(SheError, match="seen.parquet has keys of version 99.*Upgrade SHE"):
        seen_rows([champion], champion.dataset(), "test")
    with pytest.raises(SheError, match="000001.parquet has keys of version 99.*Upgrade SHE"):
        next_dataset(champion, corpus())
