"""What `she annotate` leaves alone. `--check` lists the functions that it does not, and needs no model."""

import json
import re

import pytest

from flows.cli.main import main
from tests.support import commit_all, write_files

# A function's name tells its fate: `plain…` gets a comment, and the others are counted under their kind.
SOURCES = {
    "overrides.py": """
import abc, typing as t
from elsewhere import Far, TimeoutError
class Pipe(abc.ABC, t.Generic[T], metaclass=M):
    def override_a(self): "Closes."
    override_b = None
    def plain_a(self): pass
class FilePipe(Pipe[int]):
    if X:
        def override_a(self): pass
    def plain_b(self): pass
class Deeper(FilePipe):
    @property
    def override_b(self): pass
class Near(Far):
    def override_c(self):
        def plain_c(): pass
    def __plain_d(self): pass
class Below(Near):
    def override_d(self): pass
class LogMixin:
    def override_i(self): pass
class Before:
    def override_j(self): pass
class Both(Before, Far): pass
class Cooperative:
    def override_e(self): super().override_e()
    @t.override
    def override_f(self): pass
class Failure(ValueError):
    def plain_e(self): pass
class Late(TimeoutError):
    def override_g(self): pass
class Loop(Loop):
    def override_h(self): pass
""",
    "frameworks.py": """
import click, cmd, functools, typer
from functools import lru_cache as remember
from caches import cache
@app.get("/")
def read_a(): pass
@click.command()
@functools.cache
def read_b(): pass
@cache
def read_c(): pass
class Model:
    @computed_field
    @property
    def read_d(self): pass
    @size.setter
    def plain_a(self, size): pass
    @staticmethod
    @remember(3)
    def plain_b(): pass
class Shell(cmd.Cmd):
    def do_read_e(self, line): pass
def t_read_f(t): pass
def p_read_g(p): pass
def p_plain_c(a, b): pass
def do_plain_d(): pass
def read_h(): pass
def read_i(): pass
def read_j(): pass
def read_k(): pass
typer.run(read_h), print(read_i.__doc__), app.add_api_route("/", endpoint=read_j), app.get("/")(read_k)
click.Option(["-a"], callback=do_plain_d)
""",
    "inline.py": """
import unittest
def test_a():
    def test_inner(): pass
class Case(unittest.TestCase):
    def test_b(self): pass
    def helper_test_c(self): pass
def plain_a(): pass
""",
    "A.java": """
class A extends Far {
  plain_e() {}
  @Override public void override_a() {}
  public void override_b() {}
  private void plain_a() {}
  static void plain_b() {}
  @org.junit.Test(timeout = 1) void test_a() {}
  @GetMapping("/") void read_a() {}
}
interface Near<T> { void override_c(); }
class B implements Near<B>, Serializable {
  public void override_c() {}
  public void plain_c() { new Far() { void override_d() {} }; }
}
enum E { X { void override_e() {} }; void plain_d() {} }
""",
    "a.kt": """
class A : Far() {
    override fun override_a() {}
    fun plain_a() {}
    @Test
    fun test_a() {}
    @GetMapping("/")
    fun read_a() {}
}
actual fun override_b() {}
""",
    "a.js": """
class A extends Far { override_a() {} override_b = () => 1; #plain_a() {} }
class Near { /** Does. */ override_c() {} }
class B extends Near { override_c() {} plain_b() { return { plain_c() {} } } @Get() read_a() {} }
describe("a", () => { function test_a() {} })
""",
    "a.ts": """
interface Near { override_a(): void }
class A implements Near { override_a() {} plain_a() {} @Get(":id") @Other() read_a() {} }
class B extends Far<A> { override override_b() {} private plain_b() {} }
if (import.meta.vitest) { const test_a = () => 1 }
""",
    "a.php": """<?php
interface Near { function override_a(); }
class A implements Near { function override_a() {} function plain_a() {} #[Route("/")] function read_a() {} }
class B extends \\Far { function override_b() {} private function plain_b() {} }
class C extends TestCase { function test_a() {} }
""",
    "a.rb": """
class Near
  # Does.
  def override_a; 1; end
end
class A < Near
  def override_a; 1; end
  def plain_a; 1; end
end
class B
  include Far
  private def override_b; 1; end
end
class C < Minitest::Test
  def test_a; 1; end
end
""",
    "a.rs": """
impl Far for A { fn override_a() { fn plain_a() {} } }
impl A { #[inline] fn plain_b() {} }
trait Near { fn plain_c() {} }
#[tokio::test]
// A note.
async fn test_a() {}
#[cfg(test)]
mod checks { fn test_b() {} impl Far for B { fn test_c() {} } }
#[cfg(all(unix, test))] fn test_d() {}
mod inner { #![cfg(test)] fn test_e() {} }
#[cfg(not(test))] fn plain_d() {}
#[cfg(any(test, unix))] fn plain_e() {}
#[pyfunction] fn read_a() {}
#[pymethods] impl A { fn read_b() {} }
""",
    "a.cs": """
class A : Far, IDisposable {
  public override void override_a() {}
  void IFar.override_b() {}
  public void plain_a() {}
  [Fact] public void test_a() {}
  [HttpGet("/")] public void read_a() {}
}
class B : IFar { public void override_c() {} void plain_b() {} }
""",
    "a.cpp": """
struct Near { virtual int override_a(); int plain_a(); };
struct A : Near { int override_a() { return 1; } int plain_b() { return 1; } int& override_b() override { return x; } };
struct B : public far::Far<int> { int override_c() { return 1; } static int plain_c() { return 1; } };
int Near::plain_a() { return 1; }
int Unseen::override_d() { return 1; }
class Fixture : public ::testing::Test { void test_a() {} };
""",
    "a.go": "package a\nfunc (a A) plain_a() {}\n",
}


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Gives the listed functions, and how many overrides, tests and functions of frameworks were left alone."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["annotate", "--check", "--json", *arguments])
        printed = capsys.readouterr()
        listed = json.loads(printed.out)
        assert status == (1 if listed else 0) and "Skipped" not in printed.err
        counts = re.search(r"Left alone: (\d+) overrides?, (\d+) test functions? and (\d+) function", printed.err)
        return [each["name"] for each in listed], tuple(map(int, counts.groups())) if counts else (0, 0, 0)

    return run


@pytest.mark.parametrize("file", SOURCES)
def test_overrides_tests_and_what_frameworks_read_are_left_alone_and_counted(check, tmp_path, file):
    write_files(tmp_path, {file: SOURCES[file]})
    everything, nothing_left = check(file, "--all")
    listed, counts = check(file)
    assert listed == [name for name in everything if "plain_" in name]
    assert set(re.findall(r"plain_\w", " ".join(listed))) == set(re.findall(r"plain_\w", SOURCES[file]))
    assert counts == tuple(sum(kind in name for name in everything) for kind in ("override_", "test_", "read_"))
    assert nothing_left == (0, 0, 0)


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.java", "class A { public String toString() { return null; } }"),
        ("a.py", "class A(dict):\n    def get(self): pass\n"),
        ("a.cs", "class A : IDisposable { public void Dispose() {} }"),
    ],
)
def test_a_method_of_the_standard_library_is_inherited(check, tmp_path, file, source):
    write_files(tmp_path, {file: source})
    assert check(file) == ([], (1, 0, 0))


TEST_FILES = {
    "test_a.py": "class TestA(Far):\n    def test_f(self): pass\n",
    "conftest.py": "def f(): pass\n",
    "tests/deep/helpers.py": "def f(): pass\n",
    "a_test.go": "package a\nfunc TestF() {}\n",
    "src/test/java/Helper.java": "class A extends Far { @Test void f() {} }",
    "CartTest.kt": "fun f() {}\n",
    "a.spec.tsx": "function f() {}",
    "__tests__/a.js": "function f() {}",
    "CartTest.php": "<?php function f() {}",
    "spec/support.rb": "def f\n  1\nend\n",
    "src/tests.rs": "#[test]\nfn f() {}\n",
    "Shop.Tests/A.cs": "class A { [Fact] void F() {} }",
    "a_test.cc": "TEST(A, B) { f(); }\n",
}


def test_test_files_are_left_alone_unless_they_are_named(check, tmp_path):
    write_files(tmp_path, TEST_FILES | {"contest.py": "def plain(): pass\n", "Latest.java": "class A { void g() {} }"})
    assert check(".") == (["g", "plain"], (0, len(TEST_FILES), 0))
    assert len(check(".", "--all")[0]) == len(check(".", *TEST_FILES)[0]) == len(TEST_FILES) + 2
    assert check("tests") == check("tests/deep") == (["f"], (0, 0, 0))
    assert check("src") == ([], (0, 2, 0))


def test_a_project_below_a_folder_named_test_is_no_test(check, tmp_path):
    project = write_files(tmp_path / "test/project", {"a.py": "def f(): pass\n", "test_a.py": "def g(): pass\n"})
    commit_all(project)
    assert check("test/project") == (["f"], (0, 1, 0))


def test_only_changed_functions_are_counted_since_a_revision(check, tmp_path):
    source = "class A(Far):\n    def f(self): pass\n"
    commit_all(write_files(tmp_path, {"a.py": source}))
    write_files(tmp_path, {"a.py": source + "    def g(self): pass\n"})
    assert check(".", "--since", "HEAD") == ([], (1, 0, 0))


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_local_and_top_level_functions_of_csharp_never_get_a_comment(check, tmp_path, options):
    source = "int Top() { return 1; }\nclass Hall {\n  int Seats() {\n    int Local() { return 1; }\n  }\n}\n"
    write_files(tmp_path, {"a.cs": source})
    assert check("a.cs", *options) == (["Seats"], (0, 0, 0))


def test_check_needs_no_model_and_lists_even_what_only_a_person_can_document(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_files(tmp_path, {"a.rs": "impl A { fn f() {} }\n"}))
    assert main(["annotate", ".", "--check", "--run", "no-such-model", "--min-confidence", "1"]) == 1
    assert capsys.readouterr().out == "a.rs:1: A.f\n"
    main(["annotate", ".", "--check", "--json"])
    assert json.loads(capsys.readouterr().out) == [{"path": "a.rs", "name": "f", "line": 1, "class_name": "A"}]
    assert [path.name for path in tmp_path.iterdir()] == ["a.rs"]
