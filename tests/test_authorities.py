import shutil

import pytest

from benchmarks.authorities.__main__ import main
from benchmarks.authorities.annotation import NEW_WARNING, SECOND_COMMENT, harm_between
from benchmarks.authorities.comparison import compare
from benchmarks.authorities.ours import our_functions
from benchmarks.authorities.texts import same_as_rendered
from benchmarks.authorities.tools import AUTHORITIES, consult

PYTHON = '''\
def weigh(parcel):
    r"""Returns the weight."""
    return parcel.weight


@cache
def label(parcel):
    "Returns the\\tlabel."
    return parcel.label


def send(parcel):
    return post(parcel)
'''

JAVA = """\
abstract class Parcel {
    /** Makes an empty parcel. */
    Parcel() {}

    /**
     * Returns the weight.
     */
    @Deprecated
    int weigh() { return 1; }

    /** Sends it. */
    abstract void send();

    // No documentation.
    void open() {}
}
"""


def project(folder, name, text):
    folder.mkdir()
    (folder / name).write_text(text)
    return folder


def test_the_table_has_a_row_for_the_language_of_a_folder(tmp_path, capsys):
    main([str(project(tmp_path / "post", "parcel.py", PYTHON))])
    assert capsys.readouterr().out.splitlines()[2:] == ["| python | ast | post | 2 | 100.00% | 2 | 100.00% | 0 | 0 |"]


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
def test_javac_agrees_and_a_method_without_a_body_need_not_be_found(tmp_path, capsys):
    main([str(project(tmp_path / "post", "Parcel.java", JAVA))])
    assert capsys.readouterr().out.splitlines()[2:] == ["| java | javac | post | 3 | 100.00% | 2 | 100.00% | 0 | 0 |"]


def test_a_wrong_pair_and_a_missed_function_both_count(tmp_path):
    folder = project(tmp_path / "post", "parcel.py", PYTHON)
    weigh, label, send = our_functions(folder, ["parcel.py"])["parcel.py"]
    mistaken = [weigh._replace(comment=label.comment), send._replace(comment=weigh.comment)]
    tally = compare({"parcel.py": mistaken}, consult(folder, AUTHORITIES["python"]), AUTHORITIES["python"])
    assert (tally.pairs, tally.agreed, tally.documented, tally.found) == (2, 0, 2, 0)
    assert {each.name: each.kind for each in tally.disagreements} == {
        "weigh": "the comments differ",
        "label": "we miss the function",
        "send": "the tool finds no comment",
    }


def test_the_cache_does_not_outlive_an_edit(tmp_path):
    folder = project(tmp_path / "post", "parcel.py", PYTHON)
    assert len(consult(folder, AUTHORITIES["python"], cached=True).functions["parcel.py"]) == 3
    (folder / "parcel.py").write_text("def send(): pass\n")
    assert len(consult(folder, AUTHORITIES["python"], cached=True).functions["parcel.py"]) == 1


def test_a_second_comment_and_a_new_warning_are_harm_and_a_first_comment_is_not(tmp_path):
    folder = project(tmp_path / "post", "parcel.py", PYTHON)
    annotated = PYTHON.replace("def weigh(parcel):\n", 'def weigh(parcel):\n    """Weighs. [she]"""\n')
    annotated = annotated.replace("def send(parcel):\n", 'def send(parcel):\n    """Sends \\d. [she]"""\n')
    copy = project(tmp_path / "copy", "parcel.py", annotated)
    python = AUTHORITIES["python"]
    harm = harm_between(folder, copy, our_functions(folder, ["parcel.py"]), consult(folder, python), python)
    assert harm.written == 2
    assert [(each.kind, each.name) for each in harm.disagreements] == [(SECOND_COMMENT, "weigh"), (NEW_WARNING, "")]


def test_rendered_text_matches_its_own_comment_and_no_other():
    rendered = "Opens the first door.\n\nkey The key."
    assert same_as_rendered("/** \\brief Opens the first door.\n * \\param[in] key The key. */", rendered)
    assert not same_as_rendered("/** Opens the last door. */", rendered)
    assert not same_as_rendered("/** The key. */", rendered)
