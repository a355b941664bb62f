"""The digest of our own source follows what the code does, and nothing else."""

import pytest

from schemas.io.code_digest import code_digest
from tests.support import write_files

SOURCE = '''"""A module."""


class Counter:
    """Counts."""

    def label(self, count, width=0):
        """Names a count."""
        return f"{count:>{width}} rows", None  # Padded.
'''


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    write_files(tmp_path, {"digested/__init__.py": "", "digested/other.py": "", "digested/page.jinja": ""})
    monkeypatch.syspath_prepend(tmp_path)

    def digest(source, file="other.py", name="digested"):
        (tmp_path / "digested" / file).write_text(source)
        return code_digest(name)

    return digest


def test_comments_docstrings_and_formatting_make_no_difference(digest_of):
    bare = "class Counter:\n  def label(self,count,\n    width = 0,):\n    return (f'{count:>{width}} rows', None)"
    assert digest_of(SOURCE) == digest_of(bare)


@pytest.mark.parametrize(
    ("old", "new"), [("=0", "=1"), ("=0", "=False"), ("=0", "=0.0"), (" rows", "  rows"), ("None", "''"), (">", "<")]
)
def test_any_change_to_the_code_makes_one(digest_of, old, new):
    assert digest_of(SOURCE) != digest_of(SOURCE.replace(old, new))


def test_a_template_counts_as_code(digest_of):
    assert digest_of("one", "page.jinja") != digest_of("two", "page.jinja")


def test_every_python_gives_the_same_digest(digest_of):
    assert digest_of(SOURCE) == "a59b9dd174e59137"


def test_a_single_module_can_be_named():
    assert code_digest("schemas.io.files") == code_digest("schemas/io/files.py") != code_digest("schemas.words")


def test_modules_can_be_left_out(digest_of):
    digests = set()
    for source in ("x = 1", "x = 2"):
        digest_of(source)
        digests.add(code_digest("digested", without=["digested.other"]))
    assert len(digests) == 1


@pytest.mark.parametrize("name", ["shemas", "schemas.missing", "schemas/missing.py"])
def test_a_name_that_does_not_exist_is_refused(name):
    with pytest.raises(ModuleNotFoundError):
        code_digest(name)
