"""A function in C or C++ has the comment of its declaration in a header."""

from contextlib import nullcontext

import pytest

from flows.describing.files import Selection
from pipelines.annotating.functions import read_functions
from pipelines.parsing.headers import MAX_HEADERS, headers_of
from tests.support import build, noun, rows_of, write_corpus, write_files

FILES = {
    "include/lawn/mower.h": "#ifndef M\n#define M\n/** Mows the whole lawn. */\nLAWN_API int mow(int);\n#endif\n",
    "src/tools.h": "#include <lawn/mower.h>\r\n\r\n/* Rakes the dry leaves. */\r\nvoid rake(void);\r\n",
    "src/other.h": "/** Belongs to another file. */\nint water(void);\n",
    "src/tools.c": '#include "tools.h"\nint mow(int a) { return a; }\nvoid rake(void) { pull(); }\nint water() {}\n',
    "src/shed.hpp": "namespace yard { class Shed {\n  /// Locks the only door.\n  void lock(const Key& key);\n}; }\n",
    "src/shed.cc": '#include "shed.hpp"\nusing namespace yard;\nvoid Shed::lock(const Key &k) { turn(k); }\n',
}


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return tmp_path / "project"


def test_annotate_leaves_alone_what_a_header_documents(project):
    sources = list(Selection([project / "src"]).sources())
    rows, skipped = read_functions(nullcontext(), sources, to_annotate=True)
    assert (rows["name"].to_pylist(), skipped) == (["water"], [])


def summaries_in(dataset):
    return {row["name"]: row["summary"] for row in rows_of(dataset)}


def test_a_change_to_a_header_reaches_the_cached_rows_of_its_source(project, tmp_path):
    write_corpus(project / "more")
    found = summaries_in(build(tmp_path, project))
    assert [found[name] for name in ("mow", "rake", "lock")] == [
        "Mows the whole lawn.",
        "Rakes the dry leaves.",
        "Locks the only door.",
    ]
    assert "water" not in found

    write_files(project, {"include/lawn/mower.h": "/** Cuts the long grass. */\nint mow(int);\n"})
    (project / "src/shed.hpp").rename(tmp_path / "outside.hpp")
    (project / "src/shed.hpp").symlink_to(tmp_path / "outside.hpp")
    found = summaries_in(build(tmp_path, project))
    assert found["mow"] == "Cuts the long grass."
    assert "lock" not in found


@pytest.mark.parametrize(("chosen", "expected"), [("", "c"), ("cpp", "cpp")])
def test_a_header_is_read_in_the_chosen_language(tmp_path, chosen, expected):
    files = {
        f"{noun(n)}.h": f"/** Counts each {noun(n)}. */\nint count() {{ return {noun(n)}({'1, ' * n}0); }}\n"
        for n in range(9)
    }
    rows = rows_of(build(tmp_path, write_files(tmp_path / "source", files), language=chosen))
    assert {row["language"] for row in rows} == {expected}


def test_endless_includes_are_cut_short():
    includes = b"".join(b'#include "%d/a.h"\n' % number for number in range(100))
    assert len(headers_of("/p/a.c", includes, lambda location: includes)) == MAX_HEADERS
    assert len(headers_of("/p/a.c", b'#include "b/a.h"', lambda location: b'#include "b/a.h"')) == 2
