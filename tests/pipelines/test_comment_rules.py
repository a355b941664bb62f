"""Which comment belongs to a function. Preprocessing and `annotate` must agree on it."""

import importlib.util
from contextlib import nullcontext
from dataclasses import replace

import pytest

from pipelines.annotating.functions import Source, read_functions
from pipelines.languages import catalogue
from pipelines.languages.catalogue import language_named, language_of_file
from pipelines.parsing.recovery import parse_file
from pipelines.parsing.rows import read_source
from pipelines.rejection import Reason, Rejected
from tests.pipelines.test_writing import annotate
from tests.support import outcomes


def summaries(language, source):
    found = outcomes(language, source)
    return {name: row if isinstance(row, str) else row["summary"] for name, row in found.items()}


def comments_written(language, source):
    result = annotate(language, source)
    assert isinstance(result, bytes), result
    return result.count(b"[she]")


HIDDEN_COMMENTS = {
    "note below, js": ("javascript", "/** Mows it. */\n// Slow on hills.\nfunction mow() {}\n"),
    "note below, c": ("c", "/** Mows it. */\n/* Slow on hills. */\nvoid mow(void) {}\n"),
    "note below, cpp": ("cpp", "/// Mows it.\n// TODO: hills\nvoid mow() {}\n"),
    "note below, rust": ("rust", "/// Mows it.\n// Slow on hills.\nfn mow() {}\n"),
    "note below, csharp": ("csharp", "class A {\n/// Mows it.\n// Slow on hills.\nvoid mow() {}\n}"),
    "blank line, rust": ("rust", "/// Mows it.\n\n#[cold]\nfn mow() {}\n"),
    "blank line, csharp": ("csharp", "class A {\n/// Mows it.\n\nvoid mow() {}\n}"),
    "blank line, ruby": ("ruby", "class A\n  # Mows it.\n\n  def mow; 1; end\nend\n"),
    "two runs, rust": ("rust", "/// Mows it.\n#[cold]\n///\n/// Slowly.\nfn mow() {}\n"),
    "inner, rust": ("rust", "fn mow() {\n    //! Mows it.\n    cut()\n}\n"),
    "marker, go": ("go", "package a\n\n// Mows it.\n// +lawn:height=3\n//lint:ignore U1000\nfunc mow() {}\n"),
    "swag, go": ("go", "package a\n\n// mow godoc\n// @Summary Mows it.\n// @Tags lawn\nfunc mow() {}\n"),
    "type, ruby": ("ruby", "#: (Lawn) -> void\n# Mows it.\ndef mow(lawn); 1; end\n"),
    "sig, ruby": ("ruby", "# Mows it.\nsig do\n  void\nend\ndef mow; 1; end\n"),
    "pragma, csharp": ("csharp", "class A {\n/// Mows it.\n#pragma warning disable X1 // Old.\nvoid mow() {}\n}"),
    "if, csharp": ("csharp", "class A {\n/// Mows it.\n#if FAST\n[Hot]\n#endif\nvoid mow() {}\n}"),
    "if, c": ("c", "/** Mows it. */\n#ifdef LAWN\nvoid mow(void) {}\n#endif\n"),
    "after attribute, php": ("php", "<?php\n#[Pure]\n/** Mows it. */\nfunction mow() {}\n"),
    "after attribute, java": ("java", "class A {\n@Slow\n/** Mows it. */\npublic void mow() {}\n}"),
    "after attribute, kotlin": ("kotlin", "class A {\n@Slow\n/** Mows it. */\nfun mow() {}\n}\n"),
    "after template, cpp": ("cpp", "template <class T>\n/// Mows it.\nvoid mow(T) {}\n"),
    "trailing, cpp": ("cpp", "void mow() {} ///< Mows\n              ///< it.\n"),
    "prototype, c": ("c", "/* Mows it. */\nstatic void mow();\n\nstatic void mow(int height) {}\n"),
    "prototype over note": ("c", "void mow(void); /**< Mows it. */\n\n// Slow.\nvoid mow(void) {}\n"),
    "method, cpp": (
        "cpp",
        "namespace n { struct A {\n/// Mows it.\nvoid mow(int h = 3);\n}; }\nvoid n::A::mow(int) {}",
    ),
    "partial, csharp": ("csharp", "class A {\n/// Mows it.\npartial void mow();\npartial void mow() {}\n}"),
    "overload, ts": ("typescript", "class A {\n/** Mows it. */\nmow(): void;\nmow(h: 1): void;\nmow(h?: 1) {}\n}"),
    "overload, python": ("python", '@overload\ndef mow():\n    """Mows it."""\ndef mow(h=3):\n    return h\n'),
    "brackets, python": ("python", 'def mow():\n    ("Mows "\n     "it.")\n    return 1\n'),
    "wrapped": ("javascript", "/** Mows it. */\nexport const mow = React.memo(forwardRef((a, ref) => a), same);"),
    "cast": ("typescript", "/** Mows it. */\nconst mow = (() => 1) as Mower;"),
    "first of two": ("javascript", "/** Mows it. */\nvar mow = function () {}, height = 3;"),
}


@pytest.mark.parametrize(("language", "source"), HIDDEN_COMMENTS.values(), ids=HIDDEN_COMMENTS)
def test_the_comment_is_found_and_no_second_is_written(language, source):
    assert summaries(language, source) == {"mow": "Mows it."}
    assert "Mows" not in outcomes(language, source)["mow"]["code"]
    assert comments_written(language, source) == 0


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("php", "<?php\n/** Tools for lawns. */\n\nfunction mow() {}\n"),
        ("kotlin", "/** Tools for lawns. */\n\nfun mow() {}\n"),
        ("ruby", "# frozen_string_literal: true\n\n# Tools for lawns.\n\ndef mow; 1; end\n"),
        ("javascript", "use();\n/** Tools for lawns.\n * @module lawn */\nfunction mow() {}\n"),
        ("javascript", "use();\n/** Hears of it.\n * @callback Done\n * @param {int} a */\nfunction mow() {}\n"),
        ("typescript", "use();\n/** A lawn.\n * @typedef {object} Lawn */\nfunction mow() {}\n"),
        ("c", "int a;\n/// Tools for lawns.\n/// @file\nvoid mow(void) {}\n"),
        ("cpp", "int a;\n/** \\defgroup lawn Tools for lawns */\nvoid mow() {}\n"),
        ("c", "int height; /**< In inches. */\nvoid mow(void) {}\n"),
        ("c", "/* Local helpers */\nvoid mow(void);\nvoid rake(void);\n\nvoid mow(void) {}\n"),
        ("cpp", "struct A {\n/// Mows a strip.\nvoid mow(int);\nvoid mow(char);\n};\nvoid A::mow(char) {}\n"),
        ("cpp", "struct A {\n/// Mows a strip.\nvoid mow();\n};\nvoid mow() {}\n"),
        ("rust", "//// Old words.\nfn mow() {}\n"),
        ("csharp", "class A {\n//// Old words.\nvoid mow() {}\n}"),
    ],
)
def test_a_comment_on_something_else_is_not_taken(language, source):
    assert summaries(language, source) == {"mow": "no_comment"}
    assert summaries(language, annotate(language, source)) == {"mow": "machine_written"}


@pytest.mark.parametrize(
    ("language", "source", "written"),
    [
        ("go", "package a\n\n//gocyclo:ignore\nfunc mow() {}\n", 1),
        ("go", "package a\n\n// +lawn:height=3\nfunc mow() {}\n", 0),
        ("go", "package a\n\n// mow ...\nfunc mow() {}\n", 0),
        ("javascript", "/* istanbul ignore next */\nfunction mow() {}\n", 1),
        ("ruby", "# @rbs return: void\ndef mow; 1; end\n", 1),
        ("ruby", "#--\n# For us alone.\ndef mow; 1; end\n", 0),
        ("ruby", "def mow # :nodoc:\n  1\nend\n", 0),
        ("rust", '#[doc = include_str!("mow.md")]\nfn mow() {}\n', 0),
        ("rust", '#[cfg_attr(unix,\n    doc = "Mows it.")]\nfn mow() {}\n', 0),
        ("csharp", 'class A {\n/// <include file="a.xml" path="b"/>\nvoid mow() {}\n}', 0),
    ],
)
def test_a_directive_is_no_summary(language, source, written):
    assert summaries(language, source) == {"mow": "directive"}
    assert comments_written(language, source) == written


@pytest.mark.parametrize("prefix", ["f", "b", "rb"])
def test_only_plain_text_is_a_docstring(prefix):
    assert summaries("python", f'def mow():\n    {prefix}"Mows it."\n    return 1\n') == {"mow": "no_comment"}


def test_a_callback_does_not_take_the_name_of_a_result():
    source = "/** All heights. */\nconst heights = lawns.map(a => a.parts.map(b => b.h));"
    assert [outcome.reason for outcome in read_source(source.encode(), language_named("js"))] == ["anonymous"]


def test_a_ruby_file_of_binary_strings_is_read():
    source = "# -*- encoding: binary -*-\n\n# Mäht es ab.\ndef mow; 1; end\n\ndef rake; 2; end\n"
    assert summaries("ruby", source) == {"mow": "Mäht es ab.", "rake": "no_comment"}
    assert comments_written("ruby", source) == 1


NEW_SYNTAX = [
    ("tsx", '/** Mows it. */ const mow = () => <a href="?a=1&b=2" c={d & e}>Cut & rake&amp;c</a>;', "Cut & rake"),
    ("javascript", "/** Mows it. */ const mow = () => <b>R&D</b>;", "R&D"),
    ("kotlin", "/** Mows it. */\nfun mow(n: Int) { for (i in 0..<n) cut(i) }\n", "0..<n"),
    ("kotlin", "class A { /** Mows it. */ fun mow() = 1 }\n", "= 1"),
    ("kotlin", "class A\n@Inject\ninternal constructor(val a: B) : C {\n/** Mows it. */\nfun mow() = 1\n}\n", "= 1"),
    ("java", "class A { /** Mows it. */ void mow() { if (o instanceof a.B(a.C(int h))) cut(h); } }", "a.B(a.C("),
    ("python", 'def mow[T = Lawn](a: T):\n    """Mows it."""\n    return a\n', "[T = Lawn]"),
    ("cpp", "class LAWN_LIB A {\n  Q_OBJECT\nsignals:\n  void done();\npublic slots:\n/// Mows it.\nvoid mow() { emit done(); }\n};", "done()"),
    ("cpp", "/// Mows it.\nvoid mow() { foreach (Lawn a, lawns) { cut(a); } }", "foreach (Lawn a, lawns)"),
    ("cpp", "/// Mows it.\nLAWN_OLD(2) std::size_t mow() LAWN_LOCKS(a) { return 1; }", "std::size_t"),
    ("c", "/** Mows it. */\nBOOL WINAPI mow(int a LAWN_UNUSED) { return 1; }", "BOOL"),
    ("c", "/** Mows it. */\nstatic int __init mow(void) {\n  for_each_lawn(a, struct lawn)\n    cut(a);\n}", "for_each_lawn"),
    ("c", "/** Mows it. */\nvoid mow(void) {\n  if (a &&\n#ifdef B\n b &&\n#endif\n c) cut(T(a, b, <));\n}", "#ifdef B"),
]  # fmt: skip


@pytest.mark.parametrize(("language", "source", "kept_text"), NEW_SYNTAX)
def test_macros_and_newer_syntax_are_read(language, source, kept_text):
    found = outcomes(language, source)
    assert list(found) == ["mow"]
    assert found["mow"]["summary"] == "Mows it."
    assert kept_text in found["mow"]["code"]


@pytest.mark.parametrize("after", ["", "\nfun rake() {}\n"])
@pytest.mark.parametrize("annotations", ['@Slow("hills")\n', '@Slow("hills")\n@Loud\n'])
def test_kotlin_annotations_hide_no_function(annotations, after):
    source = f"val a = 1\n\nfun cut(a: Int): Int = a / 2\n\n{annotations}private fun mow() {{}}\n{after}"
    result = annotate("kotlin", source).decode()
    assert f"/** Adds one. [she] */\n{annotations}private fun mow" in result
    assert result.count("[she]") == source.count("fun ")


def test_aligned_go_functions_stay_aligned():
    source = "package a\n\nfunc mow() int  { return 1 }\nfunc rake() int { return 2 }\n"
    assert summaries("go", annotate("go", source)) == {"mow": "machine_written", "rake": "no_comment"}


def test_the_comment_of_a_broken_function_does_not_pass_to_the_next():
    source = (
        "class A {\n/** Fails. */\nint bad() {\n  if (x) {\n}\nint mow() { return 1; }\nint rake() { return 2; }\n}"
    )
    assert summaries("java", source)["mow"] == "no_comment"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"/* A class of lawn: std::any. */\nstruct lawn { int class; };", "c"),
        (b'#ifdef __cplusplus\nextern "C" {\n#endif\nint mow(void);', "c"),
        (b"class Lawn {};", "cpp"),
        (b"std::size_t mow();", "cpp"),
    ],
)
def test_a_header_is_c_unless_it_has_cpp(content, name):
    assert language_of_file("lawn.h", content).name == name


@pytest.mark.parametrize(
    ("language", "source", "special"),
    [
        ("python", "class A:\n  def __eq__(a): 1\n  def mow(a): 1", ["__eq__"]),
        ("java", "class A { A() {} String toString() {} void mow() {} }", ["A", "toString"]),
        ("cpp", "struct A { ~A() {} int operator+(A) {} void mow() {} };", ["~A", "operator+"]),
        ("ruby", "def initialize; end\ndef <=>(a); end\ndef mow; end", ["initialize", "<=>"]),
        ("rust", "impl A { fn new() {} fn mow() {} } impl ops::Drop for A { fn drop() {} }", ["new", "drop"]),
    ],
)
def test_special_methods_are_known(language, source, special):
    description = language_named(language)
    functions = parse_file(source.encode(), description).functions
    assert [function.name for function in functions if description.is_special(function)] == special


def test_a_language_whose_package_is_missing_is_skipped_with_a_reason(monkeypatch):
    scala = replace(language_named("scala"))  # A copy whose grammar is not loaded yet.
    monkeypatch.setitem(catalogue._BY_SUFFIX, ".scala", [scala])
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(Rejected) as rejected:
        list(read_source(b"def mow = 1", scala))
    assert rejected.value.reason == Reason.NO_GRAMMAR
    sources = [Source("a.scala", b"def mow = 1"), Source("a.py", b"def mow():\n    return 1\n")]
    for to_annotate in (False, True):
        rows, skipped = read_functions(nullcontext(), sources, to_annotate)
        assert (rows["name"].to_pylist(), [each.reason for each in skipped]) == (["mow"], [Reason.NO_GRAMMAR])
