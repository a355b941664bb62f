import random

import pytest

from pipelines.languages.catalogue import LANGUAGES
from pipelines.parsing.secrets import redact
from pipelines.parsing.summaries import summary_of
from pipelines.rejection import Rejected
from tests.support import outcomes


@pytest.mark.parametrize(
    ("comment", "summary"),
    [
        (
            "/** Returns the {@code size} of a <b>list</b>, e.g. 3. More text. @param x ... */",
            "Returns the size of a list, e.g. 3.",
        ),
        ('"""Wrapped over\n    three whole\n    lines. Then more."""', "Wrapped over three whole lines."),
        ('"""Has no full stop\n    Args:\n        x: a number"""', "Has no full stop"),
        ('"""Has no full stop\n\n    Another paragraph."""', "Has no full stop"),
        ('"""Has none\n    Parameters\n    ----------\n    x : int"""', "Has none"),
        ("/** Has no full stop\n * @param x a number */", "Has no full stop"),
        ("/** Has no full stop @return a number */", "Has no full stop"),
        ("/** Ends at a paragraph<p>More */", "Ends at a paragraph"),
        ('"""返回两数之和。其余说明。"""', "返回两数之和。"),
        (
            "/** Gives a {@code List<T>} from {@link Map#get(Object) the map} or {@link #other}. */",
            "Gives a List<T> from the map or other.",
        ),
        ("/** {@return the size} */", "Returns the size."),
        ("/** Tells if a &lt; b, or a < c. */", "Tells if a < b, or a < c."),
        ("/** Returns a List&lt;Value&gt; */", "Returns a List<Value>"),
        ("/// Wraps [`Vec::new`] as [the book](https://example.org/a.html) says.", "Wraps Vec::new as the book says."),
        ('"""Calls :func:`~os.walk` with ``*args``. More."""', "Calls os.walk with *args."),
        ('"""area(r) -> float\n\n    Gives the area."""', "Gives the area."),
        ("# Converts paths to strings;\n# leaves the rest", "Converts paths to strings; leaves the rest"),
        ("/** A mutator for $this->list; */", "A mutator for $this->list;"),
        ("// region (see above) is kept.", "region (see above) is kept."),
        ('"""Todos are listed here."""', "Todos are listed here."),
        ('"""Hacks the path."""', "Hacks the path."),
        ("'It\\'s joined ' \"from two.\"", "It's joined from two."),
        ('"""#!/bin/sh lines are skipped."""', "#!/bin/sh lines are skipped."),
        ("/** Balances tags.\n * @copyright 2001 */", "Balances tags."),
        ("/*********************\n * Opens the file.\n *********************/", "Opens the file."),
    ],
)
def test_the_summary_is_the_first_sentence_without_markup(comment, summary):
    for language in LANGUAGES.values():
        assert summary_of(comment, markup=language.markup) == summary


@pytest.mark.parametrize(
    ("comment", "reason"),
    [
        ("/** {@inheritDoc} */", "inherited"),
        ("/** @stable\n * @inheritDoc */", "inherited"),
        ('"""TODO"""', "placeholder"),
        ("// FIXME(#12): slow", "placeholder"),
        ("/** TODO Auto-generated method stub */", "placeholder"),
        ('"""_summary_\n\n    Args:\n        x (_type_): _description_"""', "placeholder"),
        ("/** Created by someone on 1/2/2020. */", "placeholder"),
        ("/** @param x a number */", "no_summary"),
        ("/** area */", "no_summary"),
        ("// Issue 10879", "cross_reference"),
        ("# (see Action#up)", "cross_reference"),
        ("/* Copyright (c) 2020 The Authors. All rights reserved. */", "licence"),
        ("// Tool\n//\n// SPDX-License-Identifier: MIT", "licence"),
        ("// ----------\n// Helpers\n// ----------", "banner"),
        ("// ===== Getters =====", "banner"),
        ("/********** Color support **********/", "banner"),
        ("// int old = compute(x);\n// return old;", "commented_code"),
        ("// public static final int old(int a) {\n// }", "commented_code"),
        ("// Reader reader = new Reader();", "commented_code"),
        ("# def old(a)\n#   a\n# end", "commented_code"),
        ('"""Gives the area. [she]"""', "machine_written"),
    ],
)
def test_comments_that_describe_nothing_are_rejected(comment, reason):
    with pytest.raises(Rejected) as rejected:
        summary_of(comment, "area")
    assert rejected.value.reason == reason


def test_chinese_summaries_are_scored_by_character():
    row = outcomes("python", 'def add(a, b):\n    """返回两数之和。其余说明。"""\n    return a + b')["add"]
    assert row["reference"] == "返 回 两 数 之 和 。"
    assert "其余说明" in row["comment"]


def test_a_key_becomes_a_placeholder_in_every_column():
    key = "".join(random.Random(1).choices("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", k=40))
    row = outcomes("python", f'def login():\n    """Logs in with {key}."""\n    return send("Bearer {key}")')["login"]
    assert row["code"] == 'def login():\n    return send("Bearer REDACTED")'
    assert row["summary"] == "Logs in with REDACTED."
    assert key[:6].lower() not in str(row).lower()


@pytest.mark.parametrize(
    ("alphabet", "length", "share"),
    [
        ("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/", 40, 0.99),
        ("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", 24, 0.95),
        ("abcdefghijklmnopqrstuvwxyz0123456789", 32, 0.95),
        ("0123456789abcdef", 32, 1),
    ],
)
def test_random_keys_are_recognised(alphabet, length, share):
    generator = random.Random(0)
    keys = ["".join(generator.choices(alphabet, k=length)) for _ in range(1000)]
    assert sum(redact(key) != key for key in keys) >= share * len(keys)


@pytest.mark.parametrize(
    "text",
    [
        "AbstractSingletonProxyFactoryBean",
        "org/apache/commons/lang3/StringUtils",
        "application/x-www-form-urlencoded",
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "test_utf8ToUtf16LE_withBom",
        "getHTTPStatusByXMLRpcId",
        "abcdefghijklmnopqrstuvwxyz",
        "https://{user}:{password}@host",
    ],
)
def test_long_names_are_not_keys(text):
    assert redact(text) == text


def test_a_key_wrapped_over_two_lines_reaches_no_summary():
    source = 'def login():\n    """Uses 9f86d081884c7d659a\\\n2feaa0c55ad015a3bf."""\n    return 1'
    assert outcomes("python", source)["login"]["summary"] == "Uses REDACTED."


def test_a_password_in_a_url_is_hidden():
    assert redact("postgres://admin:hunter22@db/x") == "postgres://admin:REDACTED@db/x"
