"""How a summary begins in each language."""

import pytest

from pipelines.languages.catalogue import LANGUAGES


@pytest.mark.parametrize(
    ("name", "summary", "comment"),
    [
        ("head", "Head returns the first node.", "head returns the first node."),
        ("head", "head Head returns the first node.", "head returns the first node."),
        ("size", "Return the size.", "size returns the size."),
        ("size", "Returns the size.", "size returns the size."),
        ("size", "Size return the size.", "size returns the size."),
        ("size", "size() - Return the size.", "size returns the size."),
        ("size", "This function returns the size.", "size returns the size."),
        ("size", "Len returns the size.", "size returns the size."),
        ("size", "Always returns 0.", "size always returns 0."),
        ("Len", "The number of items.", "Len is the number of items."),
        ("Close", "Close the file.", "Close closes the file."),
        ("Close", "Close closes the file.", "Close closes the file."),
        ("List", "Lists the users.", "List lists the users."),
        ("New", "Create and return a pool.", "New creates and returns a pool."),
        ("dup", "Recursively copy a tree.", "dup recursively copies a tree."),
        ("ReadAll", "Read all reads the rest.", "ReadAll reads the rest."),
        ("ReadAll", "Read all of the input.", "ReadAll reads all of the input."),
        ("NewWriter", "NewReader creates a writer.", "NewWriter creates a writer."),
        ("MountVolume", "Mount mounts the volume.", "MountVolume mounts the volume."),
        ("Get", "This ignores the key.", "Get ignores the key."),
        ("Empty", "Whether it has no items.", "Empty reports whether it has no items."),
        ("Do", "Does nothing.", "Do does nothing."),
        ("Encode", "JSON encodes it.", "Encode JSON encodes it."),
        ("size", "返回大小。", "size 返回大小。"),
        ("size", "Size返回大小。", "size返回大小。"),
        ("size", "", ""),
    ],
)
def test_a_go_summary_begins_with_the_name_once(name, summary, comment):
    worded = LANGUAGES["go"].style.worded
    assert worded(summary, name) == comment
    assert worded(comment, name) == comment


@pytest.mark.parametrize(
    ("name", "summary", "comment"),
    [
        ("foo_bar", "foo_bar - does x.", "Does x."),
        ("foo_bar", "foo_bar(): read_all, but faster.", "read_all, but faster."),
        ("fooBar", "fooBar updates caches.", "Updates caches."),
        ("foo_bar", "foo_bar is a helper.", "A helper."),
        ("size", "Size returns the size.", "Returns the size."),
        ("AddLabel", "AddLabel add a label.", "Add a label."),
        ("writeRow", "Write row - the last one.", None),
        ("close", "Close the file.", None),
        ("sort", "Sort lists by length.", None),
        ("read", "Read-only view of it.", None),
        ("std", "std::move for ranges.", None),
        ("return_code", "Return code of the process.", None),
        ("get", "Get", None),
    ],
)
def test_other_summaries_do_not_echo_the_name(name, summary, comment):
    worded = LANGUAGES["python"].style.worded
    expected = comment or summary
    assert worded(summary, name) == expected
    assert worded(expected, name) == expected
