"""One sample for each language: its ways of writing a documented function, and what must not count as a comment."""

import pytest

from pipelines.languages.catalogue import LANGUAGES, language_named, language_of_file
from pipelines.parsing.rows import read_source, read_table_row
from pipelines.record import Record
from tests.support import outcomes

# Each comment that says HIDDEN lies inside a function. Expected: a summary with a class, or a reason.
SAMPLES = {
    "python": (
        '''# größe 日本語
def area(r):
    r"""Gives the area."""
    s = "# kept"  # HIDDEN
    "HIDDEN"
    return helper(r, f"{r} kept")
class Shape:
    @cached(1)
    async def fetch(self):
        # HIDDEN
        'Fetches it.'
        def inner():
            """HIDDEN inside."""
            return 1
        class Empty:
            """HIDDEN"""
        return inner
    def short(self): "Is short."; return 2
    def abstract(self):
        """Has no body."""
def bare(): return 3
''',
        {
            "area": ("Gives the area.", ""),
            "fetch": ("Fetches it.", "Shape"),
            "inner": ("HIDDEN inside.", "Shape"),
            "short": ("Is short.", "Shape"),
            "abstract": "no_body",
            "bare": "no_comment",
        },
    ),
    "java": (
        """/* größe 日本語 */ class Shape<T> {
  /** Gives the area. */
  @Override
  public <U> int area(int r) { String u = "http://a/*kept*/"; /* HIDDEN */ return a.<U>helper(r); } // trailing
  /**
   * Makes one.
   */
  // NOSONAR
  Shape() { new Object() { /** HIDDEN inside. */ void inner() {} }; }
  /// Is in Markdown.
  void modern() {}
  // A remark, which Javadoc ignores.
  void bare() {}
  /** Has no body. */ abstract void missing();
}""",
        {
            "area": ("Gives the area.", "Shape"),
            "Shape": ("Makes one.", "Shape"),
            "inner": ("HIDDEN inside.", "Shape"),
            "modern": ("Is in Markdown.", "Shape"),
            "bare": "no_comment",
            "missing": "no_body",
        },
    ),
    "go": (
        """package p // größe 日本語
// Gives the
// area. More.
//
//go:noinline
func area[T any](r int) int { u := "// kept"; /* HIDDEN */ return p.helper(r) }
/* Grows it. */
func (s *Shape[T]) Grow() { // HIDDEN
}
//go:noinline
func pinned() {}
// About the section.

func bare() {}
// line returns one row.
func line() {}
// export writes it out.
func export() {}
""",
        {
            "area": ("Gives the area.", ""),
            "Grow": ("Grows it.", "Shape"),
            "pinned": "directive",
            "bare": "no_comment",
            "line": ("line returns one row.", ""),
            "export": ("export writes it out.", ""),
        },
    ),
    "javascript": (
        """// größe 日本語

/** Gives the area. */
// eslint-disable-next-line
export async function area(r) { const u = `//kept ${r /* HIDDEN */}`; return a.helper(r, /[/*]/) }
/** Adds one. */ export const inc = x => x + 1
class Shape {
  // Makes one.
  constructor() { items.map(function () { return <p>{/* HIDDEN */}</p> }) }
  /** Handles it. */ handle = () => 1
}
/** Grows it. */
Shape.prototype.grow = function () {}
const table = { /** Looks up. */ find: function () {} } // trailing
function bare() {}
// eslint-disable-next-line
function pinned() {}
""",
        {
            "area": ("Gives the area.", ""),
            "inc": ("Adds one.", ""),
            "constructor": ("Makes one.", "Shape"),
            "handle": ("Handles it.", "Shape"),
            "grow": ("Grows it.", ""),
            "find": ("Looks up.", ""),
            "bare": "no_comment",
            "pinned": "directive",
        },
    ),
    "typescript": (
        """/** Gives the area. */
export function area<T>(r?: T): number { const u = "/*kept*/"; /* HIDDEN */ return helper<T>(r) }
abstract class Shape {
  /** Grows it. */
  @Input()
  public grow(by: number): void {}
}
// @ts-ignore
function pinned() {}
""",
        {"area": ("Gives the area.", ""), "grow": ("Grows it.", "Shape"), "pinned": "directive"},
    ),
    "php": (
        """<?php // größe 日本語
/** Gives the area. */
function area($r) { $u = "# kept $r"; # HIDDEN
  return $this->helper($r); }
class Shape {
  /** Makes one.
   * @param int $a */
  #[Inject]
  public function __construct(int $a) { /* HIDDEN */ }
  // A remark.
  function bare() {}
}""",
        {"area": ("Gives the area.", ""), "__construct": ("Makes one.", "Shape"), "bare": "no_comment"},
    ),
    "ruby": (
        """# frozen_string_literal: true
def pinned; 1; end
module Shape
  # Gives the
  # area.
  # rubocop:disable Metrics
  def area(r) # HIDDEN
    u = "# kept #{r}"
    a.helper r if r
  end
=begin
Makes one.
=end
  def self.build; 1; end
  # Tells a secret.
  private def secret?; 1; end
end
""",
        {
            "pinned": "directive",
            "area": ("Gives the area.", "Shape"),
            "build": ("Makes one.", "Shape"),
            "secret?": ("Tells a secret.", "Shape"),
        },
    ),
    "rust": (
        """//! About the crate, größe 日本語.
fn bare() {}
impl<T> Area for Shape<T> {
    /// Gives the
    /// area.
    #[inline]
    pub fn area(&self) -> u8 {
        let u = r"// kept"; // HIDDEN
        #[doc = "HIDDEN inside."]
        fn inner() {}
        self.helper::<T>(u)
    }
    #[inline]
    /** Grows it. */
    fn grow() {}
}""",
        {
            "bare": "no_comment",
            "area": ("Gives the area.", "Shape"),
            "inner": ("HIDDEN inside.", "Shape"),
            "grow": ("Grows it.", "Shape"),
        },
    ),
    "csharp": (
        """class Shape { // größe 日本語
  /// <summary>
  /// Gives the <see cref="T:area"/>.
  /// </summary>
  /// <param name="r">The radius.</param>
  [Pure]
  public int area<T>(int r) { var u = @"// kept"; /// HIDDEN
    return a.helper<T>($"{r}"); }
  /// <summary>Makes one.</summary>
  Shape() => Run(); // trailing
  /// <inheritdoc />
  void Copy() {}
  // A remark.
  void bare() {}
}""",
        {
            "area": ("Gives the area.", "Shape"),
            "Shape": ("Makes one.", "Shape"),
            "Copy": "inherited",
            "bare": "no_comment",
        },
    ),
    "cpp": (
        """int x; ///< größe 日本語
void bare() {}
/*! \\brief Gives the area.
 *  \\param r The radius. */
template <class T> LIB_FORCEINLINE const int* Shape<T>::area(int r) LIB_NOEXCEPT {
#define TWO 2 // HIDDEN
  auto u = R"(// kept)"; /* HIDDEN */ return n::helper<T>(r); }
struct Box {
  // Box - Makes one.
  Box() {}
  /// Tells if it is full.
  operator bool() const { return true; }
};
// NOLINTNEXTLINE
void pinned() {}
""",
        {
            "bare": "no_comment",
            "area": ("Gives the area.", "Shape"),
            "Box": ("Makes one.", "Box"),
            "operator bool": ("Tells if it is full.", "Box"),
            "pinned": "directive",
        },
    ),
    "kotlin": (
        """package a // größe 日本語
import b.c
/** Gives the [area]. */
@Pure fun <T> List<T>.area(r: Int): Int { val u = "// kept ${r}" // HIDDEN
  return a.helper(r) }
class Shape {
  /** Makes one. */
  constructor(a: Int) { }
  // A remark.
  fun bare() = 1
}
""",
        {"area": ("Gives the area.", ""), "constructor": ("Makes one.", "Shape"), "bare": "no_comment"},
    ),
    "c": (
        """int x; ///< größe 日本語
void bare(void) {}
/** \\ingroup shapes
 * Gives the area. */
LIB_EXPORT const int * LIB_CALL area(int r) {
#define TWO 2 // HIDDEN
  char *u = "// kept"; /* HIDDEN */ return shape->helper(r); }
/* Grows it. */
static void
grow(by) int by; { }
/* ARGSUSED */
void pinned(int unused) {}
""",
        {"bare": "no_comment", "area": ("Gives the area.", ""), "grow": ("Grows it.", ""), "pinned": "directive"},
    ),
    "scala": (
        """package a // größe 日本語
trait Shape {
  /** Gives the area. */
  @inline def area[T](r: Int): Int = { val u = s"// kept ${r}" // HIDDEN
    a.helper(r) }
  /** Has no body. */
  def missing: Int
  // A remark.
  def bare = 1
}
""",
        {"area": ("Gives the area.", "Shape"), "missing": "no_body", "bare": "no_comment"},
    ),
}
EACH = list(LANGUAGES)


@pytest.mark.parametrize("language", EACH)
def test_functions_are_found_with_their_comments(language):
    source, expected = SAMPLES[language]
    found = outcomes(language, source)
    assert {n: r if isinstance(r, str) else (r["summary"], r["class_name"]) for n, r in found.items()} == expected


@pytest.mark.parametrize("language", EACH)
def test_no_comment_reaches_the_code_or_the_graph(language):
    rows = [row for row in outcomes(language, SAMPLES[language][0]).values() if isinstance(row, dict)]
    for row in rows:
        seen = f"{row['code']} {row['tokens']} {row['node_values']} {row['api_calls']}".lower()
        assert "hidden" not in seen
        assert row["summary"].lower() not in seen


@pytest.mark.parametrize("language", EACH)
def test_strings_that_look_like_comments_survive(language):
    row = outcomes(language, SAMPLES[language][0])["area"]
    assert "kept" in row["code"]
    assert "kept" in row["node_values"]
    assert "helper" in row["api_calls"]


@pytest.mark.parametrize("language", EACH)
def test_line_ends_and_a_bom_change_nothing(language):
    source = SAMPLES[language][0]
    assert outcomes(language, b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode()) == outcomes(language, source)


@pytest.mark.parametrize("language", EACH)
def test_stored_code_gives_the_same_graph_as_a_corpus_row(language):
    for name, row in outcomes(language, SAMPLES[language][0]).items():
        if isinstance(row, dict) and name not in ("fetch", "handle", "find", "secret?"):
            (again,) = read_table_row(Record(row["code"], "Some words.", language=language))
            assert again.columns["node_values"] == row["node_values"], name


def test_a_latin_1_file_with_a_coding_line():
    source = '# coding: latin-1\ndef size():\n    """Die Größe."""\n    return "ä"\n'
    assert outcomes("python", source.encode("latin-1")) == outcomes("python", source.replace("latin-1", "utf-8"))


def test_tsx_files_use_their_own_grammar():
    (outcome,) = read_source(b"/** Draws it. */ const App = (p: P) => <b>{p.x}</b>", language_of_file("App.TSX"))
    assert (outcome.columns["language"], outcome.columns["summary"]) == ("typescript", "Draws it.")


def test_a_php_row_without_its_tag_is_parsed_as_php():
    (outcome,) = read_table_row(Record("function f($a) { return $a; }", "Gives it back.", language="php"))
    assert outcome.columns["node_values"][1:] == (
        "f",
        "formal_parameters",
        "simple_parameter",
        "a",
        "compound_statement",
        "return_statement",
        "a",
    )


@pytest.mark.parametrize(
    ("language", "good", "broken"),
    [
        (
            "python",
            'def {}():\n    """Works."""\n    return 1\n',
            'def bad():\n    """Fails."""\n    return 1 +* = 2\n',
        ),
        ("python", 'def {}():\n    """Works."""\n    return 1\n', 'def bad(:\n    """Fails."""\n    return 1\n'),
        (
            "python",
            'def {}():\n    """Works."""\n    return 1\n',
            'def bad():\n    """Fails."""\n    return f((1, [2\n',
        ),
        ("java", "/** Works. */ int {}() {{ return 1; }}\n", "/** Fails. */ int bad() { return 1 + ; }\n"),
        ("java", "/** Works. */\nint {}() {{\n  f();\n}}\n", "/** Fails. */\nint bad() {\n  if (x) {\n}\n"),
        ("go", "// Works.\nfunc {}() {{\n  f()\n}}\n", "// Fails.\nfunc bad() {\n  if x {\n}\n"),
        ("cpp", "/// Works.\nint {}() {{\n  f();\n}}\n", '/// Fails.\nint bad() {\n  f("a);\n}\n'),
        ("go", "// Works.\nfunc {}() {{ f() }}\n", "// Fails.\nfunc bad() { x := := }\n"),
        ("javascript", "/** Works. */ function {}() {{ f() }}\n", "/** Fails. */ function bad() { f(1,, }\n"),
    ],
)
def test_a_syntax_error_costs_one_function(language, good, broken):
    found = outcomes(language, good.format("before") + broken + good.format("after") + good.format("last"))
    assert [name for name, row in found.items() if isinstance(row, dict)] == ["before", "after", "last"]
    assert [row for row in found.values() if isinstance(row, str)] == ["syntax_error"]


def test_languages_answer_to_their_usual_names():
    assert [language_named(name).name for name in ("C#", "c++", "JS", " Python")] == [
        "csharp",
        "cpp",
        "javascript",
        "python",
    ]
