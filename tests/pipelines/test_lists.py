"""A file that lists sources."""

import http.server
import shutil

import pytest

from schemas.errors import SheError, TransientError
from tests.pipelines.reading import files_of
from tests.support import build, commit_all, rejections_of, rows_of, write_corpus, write_files


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    commit_all(write_corpus(folder / "cloned", files=2))
    write_corpus(folder / "near by", files=2, start=2)
    shutil.make_archive(folder / "packed", "zip", write_corpus(folder / "loose", files=2, start=4))
    write_files(folder, {"prose/notes.md": "Words.", "broken.zip": "Not one."})
    return folder, [f"git+file://{folder}/cloned", "near by", f"{folder}/packed.zip"]


def test_a_list_gives_the_dataset_of_its_entries(tmp_path, good):
    folder, entries = good
    write_files(folder, {"good.txt": "\ufeff# Ours\r\n\r\n" + "".join(f" {entry}\r\n" for entry in entries * 2)})
    listed = build(tmp_path / "listed", folder / "good.txt")
    named = build(tmp_path / "named", entries[0], folder / entries[1], entries[2])
    assert listed.manifest["digest"] == named.manifest["digest"]


def test_each_failure_is_counted_up_to_the_limit(tmp_path, good, caplog):
    folder, entries = good
    bad = ["gone", "prose", "broken.zip", f"git+file://{folder}/gone.git"]
    source = write_files(folder, {"mixed.txt": "\n".join(bad + entries)}) / "mixed.txt"
    with pytest.raises(TransientError, match="4 of the listed sources failed, and data.max_failed_sources allows 3"):
        build(tmp_path, source, max_failed_sources=3)
    with pytest.raises(SheError, match="allows 0.*gone does not exist") as failure:
        build(tmp_path, source)
    assert not isinstance(failure.value, TransientError)

    dataset = build(tmp_path, source, max_failed_sources=4)
    assert dataset.manifest["counts"] == {"read": 34, "kept": 30, "rejected": {"source_failed": 4}}
    assert {row["repo"] for row in rejections_of(dataset)} == set(bad)
    assert {row["repo"] for row in rows_of(dataset)} == {"cloned", "near by", "packed"}
    assert caplog.text.count("Left out a listed source") == 4
    # The limit covers neither a source that is named, nor what must stay out.
    with pytest.raises(SheError, match="broken.zip is damaged"):
        build(tmp_path, source, folder / "broken.zip", max_failed_sources=9)
    with pytest.raises(SheError, match="gone does not exist"):
        build(tmp_path, folder / "loose", exclude_corpus=[str(source)], max_failed_sources=9)


def test_a_list_at_a_url_names_nothing_on_this_machine(tmp_path, good, serve):
    folder, entries = good
    host = f"http://{serve(http.server.SimpleHTTPRequestHandler, directory=str(folder))}"
    write_files(folder, {"remote.txt": f"{host}/packed.zip\n", "empty.txt": "# None yet\n"})
    assert files_of(tmp_path, f"{host}/remote.txt") == [("packed", "module_4.py"), ("packed", "module_5.py")]
    with pytest.raises(SheError, match="lists no source"):
        files_of(tmp_path, f"{host}/empty.txt")
    for entry in (*entries, f"file://{folder}/loose"):
        write_files(folder, {"local.txt": entry})
        with pytest.raises(SheError, match="which is on this machine"):
            files_of(tmp_path, f"{host}/local.txt")
