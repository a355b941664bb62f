"""Writing comments into files, in every language."""

import ast
import codecs
import random
import subprocess
from contextlib import nullcontext

import pytest

from pipelines.annotating.functions import Source, annotate_sources, read_functions
from pipelines.annotating.patch import unified_diff
from pipelines.languages.catalogue import LANGUAGES
from pipelines.rejection import Reason
from tests.support import outcomes

# `»` stands where the comment must go, at the indentation of the mark.
FILES = {
    "python": "class A:\n    @classmethod\n    def add(\n        self,\n        x,\n    ) -> int:\n        »\n        return x\n",
    "java": "class A {\n    »\n    @Deprecated\n    public int add(\n        int x\n    ) {\n        return x;\n    }\n}\n",
    "go": "package a\n\n»\nfunc add(\n    x int,\n) int {\n    return x\n}\n",
    "javascript": "class A {\n    »\n    @log\n    static async add(\n        x,\n    ) {\n        return x;\n    }\n}\n",
    "typescript": "namespace A {\n    »\n    export const add = <T>(\n        x: T,\n    ): T => x;\n}\n",
    "php": "<?php\nclass A {\n    »\n    #[Pure]\n    public function add(\n        $x\n    ) {\n        return $x;\n    }\n}\n",
    "ruby": "class A\n    »\n    private def add(\n        x\n    )\n        x\n    end\nend\n",
    "rust": "impl A {\n    »\n    #[inline]\n    #[must_use]\n    pub fn add(\n        x: u8,\n    ) -> u8 {\n        x\n    }\n}\n",
    "csharp": "class A {\n    »\n    [Pure]\n    public int add(\n        int x\n    ) {\n        return x;\n    }\n}\n",
    "cpp": "struct A {\n    »\n    template <class T>\n    T add(\n        T x\n    ) {\n        return x;\n    }\n};\n",
    "c": "#include <a.h>\n\n»\nstatic int\nadd(\n    int x\n) {\n    return x;\n}\n",
    "scala": "class A {\n    »\n    @inline\n    def add(\n        x: Int\n    ): Int = {\n        x\n    }\n}\n",
    "kotlin": "class A {\n    »\n    @JvmStatic\n    fun add(\n        x: Int,\n    ): Int {\n        return x\n    }\n}\n",
}
COMMENTS = dict.fromkeys(FILES, "/** Adds one. [she] */") | {
    "python": '"""Adds one. [she]"""',
    "go": "// add adds one. [she]",
    "ruby": "# Adds one. [she]",
    "rust": "/// Adds one. \\[she]",
    "csharp": "/// <summary>Adds one. [she]</summary>",
}
LINE_COMMENT = dict.fromkeys(FILES, "//") | {"python": "#", "ruby": "#"}
HOSTILE = 'Holds """ and \\ and */ and /* and \\u00 and ?> and <b> & @deprecated, coding: x\n\u2028 é 和 \\'
every_language = pytest.mark.parametrize("language", FILES)


def bare(marked):
    return "".join(line for line in marked.splitlines(keepends=True) if line.strip() != "»")


def annotate(language, content, summary="Adds one."):
    """The new content, or the reason why there is none."""
    source = Source("a", content if isinstance(content, bytes) else content.encode(), language)
    rows, skipped = read_functions(nullcontext(), [source], to_annotate=True)
    if rows is None:
        return skipped[0].reason if skipped else source.content
    (result,) = annotate_sources(nullcontext(), [(source, dict.fromkeys(rows["number"].to_pylist(), summary))])
    return b"".join(result) if isinstance(result, list) else result


def test_every_language_is_covered():
    assert FILES.keys() == LANGUAGES.keys()


SAVED_AS = {
    "plain": lambda text, _: text.encode(),
    "tabs": lambda text, _: text.replace("    ", "\t").encode(),
    "CRLF": lambda text, _: text.replace("\n", "\r\n").encode(),
    "no final newline": lambda text, _: text.rstrip().encode(),
    "BOM": lambda text, _: codecs.BOM_UTF8 + text.encode(),
    "Latin-1": lambda text, language: f"{text}\n{LINE_COMMENT[language]} größe\n".encode("latin-1"),
}


@every_language
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_the_comment_lands_in_its_place_and_every_other_byte_stays(language, saved_as):
    save = SAVED_AS[saved_as]
    result = annotate(language, save(bare(FILES[language]), language))
    assert result == save(FILES[language].replace("»", COMMENTS[language]), language)
    assert annotate(language, result, "Something else.") == result


@every_language
@pytest.mark.parametrize("summary", [HOSTILE, '"Quoted" first, and last "', "Word " * 60 + "end."])
def test_no_summary_breaks_out_of_its_comment(language, summary):
    result = annotate(language, bare(FILES[language]), summary)
    assert outcomes(language, result) == {"add": Reason.MACHINE_WRITTEN}
    assert max(map(len, result.decode().splitlines())) <= 100 or summary is HOSTILE
    if language == "python":
        docstring = ast.get_docstring(ast.parse(result).body[0].body[0])
        assert docstring.split() == [*summary.replace("coding:", "coding").split(), "[she]"]
    elif language == "java":
        assert b"\\" not in result and b"@deprecated" not in result and b"<b>" not in result


@every_language
def test_random_summaries_are_all_written(language):
    draw = random.Random(language)
    pieces = [*"\"'\\*/#@<>&{}[]`?!=-", " ", " ", "u", "word ", '"""', "*/", "=end", "\n", "é"]
    for _ in range(40):
        summary = "A" + "".join(draw.choices(pieces, k=draw.choice([3, 12, 150])))
        result = annotate(language, bare(FILES[language]), summary)
        assert isinstance(result, bytes) and b"[she]" in result, summary
        if language == "python":
            compile(result, "a.py", "exec")


def test_a_declared_encoding_is_used_for_the_comment():
    content = "# coding: latin-1\ndef größe():\n    return 'é'\n".encode("latin-1")
    result = annotate("python", content, "Die Größe 和.")
    assert ast.get_docstring(ast.parse(result).body[0]) == "Die Größe ?. [she]"


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("python", "def add():  # noqa\n\t»\n\t# pylint: disable-next=x\n\treturn 1\n"),
        ("python", "def add(x):\n  # type: (int) -> int\n  »\n  return x\n"),
        ("javascript", "»\n// eslint-disable-next-line\nexport function add() {}\n"),
        ("javascript", "#!/usr/bin/env node\n»\nfunction add() {}\n"),
        ("typescript", "// @ts-nocheck\n»\n// @ts-ignore\nfunction add() {}\n"),
        ("ruby", "#!/usr/bin/ruby\n# frozen_string_literal: true\n»\n# rubocop:disable Style\ndef add\n  1\nend\n"),
        ("java", "class A {\n  int x; // The x.\n  »\n  //noinspection unused\n  void add() {}\n}\n"),
        ("rust", "//! The module.\n»\n// SAFETY: none needed\n#[inline]\nfn add() {}\n"),
        ("cpp", "int x;\n»\n// NOLINTNEXTLINE\nvoid add() {}\n"),
        ("cpp", "int x;\n»\nEIGEN_STRONG_INLINE\nvoid add() {}\n"),
        ("php", "<?php\n»\n// phpcs:ignore\nfunction add() {}\n"),
        ("csharp", "class A {\n  »\n  // ReSharper disable once X\n  void add() {}\n}\n"),
        ("kotlin", "»\n// ktlint-disable\nfun add() {}\n"),
    ],
)
def test_comments_and_directives_keep_their_effect(language, marked):
    assert annotate(language, bare(marked)).decode() == marked.replace("»", COMMENTS[language])


def test_a_go_directive_stays_below_the_comment():
    result = annotate("go", "package a\n\n//go:noinline\nfunc add() {}\n", "Add returns x.")
    assert result == b"package a\n\n// add returns x. [she]\n//\n//go:noinline\nfunc add() {}\n"
    assert annotate("go", result) == result
    assert annotate("go", "package a\nfunc add() {}\n") == b"package a\n\n// add adds one. [she]\nfunc add() {}\n"


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("python", 'def f():\n    r"""Doc."""\n    return 1\n'),
        ("python", "def f():\n    # First.\n    'Doc.'\n    return 1\n"),
        ("python", 'def f():\n    ("Doc."\n     "More.")\n    return 1\n'),
        ("python", "@typing.overload\ndef f(x: int): pass\n@overload\ndef f(x: str): ...\n"),
        ("java", "interface A {\n  int f();\n  /** TODO */\n  default void g() {}\n}\n"),
        ("typescript", "function f(x: number): void;\nabstract class A { abstract g(): void }\n"),
        ("go", "package a\n\n// F does.\n//\n//go:noinline\nfunc F() {}\n"),
        ("cpp", "/// Adds.\nEIGEN_STRONG_INLINE\nvoid add() {}\n"),
        ("kotlin", "val a = 1\n\n/** Reads. */\n@Throws(E::class)\nfun f() {}\n"),
        ("cpp", "//! Adds.\nvoid add() {}\n\n/*! Takes. */\nvoid take() {}\n"),
        ("rust", '#[doc = "Adds."]\nfn add() {}\n'),
        *((language, FILES[language].replace("»", COMMENTS[language]).replace("[she]", "")) for language in FILES),
    ],
)
def test_documented_functions_and_stubs_are_left_alone(language, source):
    assert annotate(language, source) == source.encode()


@pytest.mark.parametrize(
    ("language", "source", "expected"),
    [
        ("python", "def f(x): return x", 'def f(x):\n    """Adds one. [she]"""\n    return x'),
        (
            "python",
            "class A:\r\n\tdef f(é):a = 1; b = (\r\n 2)\r\n",
            'class A:\r\n\tdef f(é):\r\n\t\t"""Adds one. [she]"""\r\n\t\ta = 1; b = (\r\n 2)\r\n',
        ),
        ("python", "def f(x): return x  # noqa\n", Reason.NO_PLACE),
        ("python", "def f(x): \\\n  return x\n", Reason.NO_PLACE),
        ("java", "class A { void f() {} }", "class A { /** Adds one. [she] */ void f() {} }"),
        ("javascript", "x = { é: 1, f() {} }", "x = { é: 1, /** Adds one. [she] */ f() {} }"),
        ("rust", "impl A { fn f() {} }", Reason.NO_PLACE),
        ("ruby", "class A; def f; 1; end; end", Reason.NO_PLACE),
    ],
)
def test_a_function_on_one_line_is_expanded_or_skipped(language, source, expected):
    assert annotate(language, source) == (expected if isinstance(expected, Reason) else expected.encode())


def test_a_file_whose_reading_would_change_is_left_alone():
    source = "function f() {}\n\n/** Gives two. */\nfunction g() { return 2 }\n"
    assert annotate("javascript", source, "Generated by a tool.") is Reason.WOULD_CHANGE
    assert annotate("javascript", "// Code generated by x. DO NOT EDIT.\n\n" + source) is Reason.GENERATED


def test_a_comment_that_escapes_is_caught_by_the_second_parse(monkeypatch):
    monkeypatch.setitem(vars(LANGUAGES["java"].style), "escape", str)
    assert annotate("java", bare(FILES["java"]), "Adds */ int y; /** one.") is Reason.WOULD_CHANGE


def test_the_other_functions_of_a_broken_file_get_their_comments():
    result = annotate("python", "def f(:\n    return 1\n\n\ndef g():\n    return 2\n")
    assert result == b'def f(:\n    return 1\n\n\ndef g():\n    """Adds one. [she]"""\n    return 2\n'


@pytest.mark.parametrize(
    ("language", "source"),
    [
        (
            "python",
            'def outer():\n    """Gives the inner one."""\n    def inner():\n        return 1\n    return inner\n',
        ),
        (
            "javascript",
            "/** Gives the inner one. */\nfunction outer() {\n  function inner() {}\n  return { f() {} };\n}\n",
        ),
        ("rust", "/// Gives the inner one.\nfn outer() {\n    fn inner() {}\n    inner()\n}\n"),
    ],
)
def test_annotating_changes_no_training_pair(language, source):
    before, after = outcomes(language, source), outcomes(language, annotate(language, source))
    assert after["outer"] == before["outer"] and after["outer"]["summary"] == "Gives the inner one."
    assert (before["inner"], after["inner"]) == (Reason.NO_COMMENT, Reason.MACHINE_WRITTEN)


def test_git_applies_any_patch(tmp_path):
    draw, patch, expected = random.Random(0), b"", {}
    for number in range(60):
        ends = draw.choice([[b"\n"], [b"\r\n"], [b"\r"], [b"\n", b"\r", b"\r\n"]])
        lines = [draw.choice([b"a", b"b", b"-- c", b"\xe9"]) + draw.choice(ends) for _ in range(draw.randint(0, 30))]
        lines.append(draw.choice([b"z", b"z\n"]))
        after = lines.copy()
        for row in draw.choices(range(len(lines)), k=draw.randint(1, 4)):
            after[row] = draw.choice([b"new" + ends[0], b"within ", b"a" + ends[0] + b"  "]) + after[row]
        (tmp_path / f"f{number}").write_bytes(b"".join(lines))
        patch += unified_diff(b"f%d" % number, b"".join(lines), after)
        expected[f"f{number}"] = b"".join(after)
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path, check=True, capture_output=True)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == expected
