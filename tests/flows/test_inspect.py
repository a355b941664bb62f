"""`she inspect`, and the examples of rejections that it shares with reports."""

import shutil

import fsspec
import pytest

from flows.jobs.report import report
from flows.jobs.workspace import Run, Workspace
from flows.reports.corpus.reasons import meaning_of
from pipelines.rejection import Reason
from tests.support import build, write_corpus, write_files

SHED = '''class Shed:
    def mow_twice(self):
        """Mow, and mow again."""
        return self.mow() + self.mow()

    def mow(self):
        """Cut the grass."""
        return self.blade.turn()

    def rake(self):
        """TODO \x1b[2J"""
        return 1
'''


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    garden = write_files(folder / "garden", {"shed.py": SHED, "gate.go": "package gate\n\nfunc Mow() { turn() }\n"})
    return build(folder, garden, write_corpus(folder / "app"))


def test_every_reason_has_a_meaning():
    assert [reason for reason in Reason if not meaning_of(reason)] == []


def test_the_overview_counts_rows_and_explains_rejections(dataset, cli):
    overview = cli("inspect", dataset.path, "--json")
    assert {repo: sum(rows.values()) for repo, rows in overview["repositories"].items()} == {"app": 150, "garden": 2}
    text = cli("inspect", dataset.path)
    assert "152 functions were kept of 154 read." in text
    assert "1 no_comment. The function has no comment to learn from.\n    garden/gate.go:3 Mow\n" in text


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--search=mow"], ["mow", "Mow", "mow_twice"]),
        (["--search=Mow", "--limit=1"], ["Mow"]),
        (["--search=Shed.mow"], ["mow", "mow_twice"]),
        (["--search=GRASS garden/shed.py"], ["mow"]),
        (["--search=blade"], []),
        (["--search=blade", "--code"], ["mow"]),
        (["--search=.*"], []),
        (["--language=golang"], ["Mow"]),
        (["--reason=placeholder"], ["rake"]),
        (["--reason=banner"], []),
        (["--repo=garden", "--language=python"], ["mow_twice", "mow", "rake"]),
    ],
)
def test_kept_and_rejected_functions_are_found_with_an_exact_name_first(dataset, cli, options, names):
    assert [row["name"] for row in cli("inspect", dataset.path, *options, "--json")["rows"]] == names


def test_a_dataset_at_a_url_gives_the_same_answers(dataset, cli):
    store = fsspec.filesystem("memory")
    store.put(str(dataset.path), "/inspected", recursive=True)
    there = cli("inspect", "memory://inspected", "--search=mow", "--json")
    store.rm("/inspected", recursive=True)
    assert there == cli("inspect", dataset.path, "--search=mow", "--json")


def test_a_split_is_counted_whole(dataset, cli):
    found = cli("inspect", dataset.path, "--split=train", "--limit=2", "--json")
    assert (found["kept"], found["rejected"], len(found["rows"])) == (dataset.rows("train"), 0, 2)


def test_a_comment_cannot_command_the_terminal(dataset, cli):
    text = cli("inspect", dataset.path, "--search=rake")
    assert 'garden/shed.py:10  rake  (rejected: placeholder)\n    """TODO' in text
    assert "\x1b" not in text


def test_mistakes_get_their_cause_and_fix(dataset, cli, tmp_path):
    assert "This dataset has no_comment, placeholder." in cli("inspect", dataset.path, "--reason=x", status=1)
    assert "not both" in cli("inspect", dataset.path, "--reason=banner", "--split=test", status=1)
    assert "is not a dataset" in cli("inspect", tmp_path, status=1)


def test_a_dataset_of_the_first_release_is_found_by_its_run(request, cli, tmp_path):
    workspace = shutil.copytree(request.config.rootpath / "tests/fixtures/format-1", tmp_path / "workspace")
    overview = cli("inspect", "champion", "--workspace", workspace, "--json")
    kept = sum(sum(rows.values()) for rows in overview["repositories"].values())
    assert kept == overview["manifest"]["counts"]["kept"]
    assert cli("inspect", "--workspace", workspace, "--search=.", "--json")["kept"] == kept


def test_damaged_rejections_fail_an_inspection_but_not_a_report(two_nights, cli, tmp_path):
    workspace = Workspace(shutil.copytree(two_nights[1].workspace.path, tmp_path / "workspace"))
    run = Run(workspace, two_nights[1].id)
    (run.dataset_path / "rejected" / "part-00000.parquet").write_bytes(b"")
    assert "is missing or damaged" in cli("inspect", run.dataset_path, status=1)
    assert "The comment is a note such as TODO" in report(run).read_text()
