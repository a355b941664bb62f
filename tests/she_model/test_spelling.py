import random
import re

import pytest

from schemas.words import reference_of
from she_model.inference.spelling import readable, usual_spellings

CODE = "def parseHTTPHeader(self, raw_line, DEFAULT):\n    return os.path.join(Kafka, HashMap(raw_line), List)"
USUAL = {word: word for word in ["the", "default", "list", "a", "of"]} | {"json": "JSON", "none": "None"}


@pytest.mark.parametrize(
    "sentence",
    [
        "Return the default list, or None.",
        "Call parseHTTPHeader() on a HashMap of JSON from Kafka.",
        "raw_line is a non-empty list (e.g. a key/value pair).",
        "Join with os.path.join, as release 3.11 does.",
        "Don't touch the user's \"own\" list; it isn't ours.",
        "Is x >= -1 and y != 2?",
        "Close the list. This frees all of it.",
        "Wrap HashMap(raw_line) in a list.",
        "Keep 50% of the list: no more.",
        "返回两数之和。",
        "把JSON（或者None）写入HashMap。",
        "raw_line转为“列表”，慢慢读取。",
        "सूची लौटाता है।",
        "ปิดไฟล์ที่เปิดอยู่",
    ],
)
def test_a_sentence_survives_tokenising(sentence):
    assert readable(reference_of(sentence), CODE, USUAL) == sentence


@pytest.mark.parametrize(
    ("tokens", "sentence"),
    [
        ("return the the list of the list of the list", "Return the list of the list."),
        ("get a value ( or", "Get a value or."),
        (', get " a ) value :', "Get a value."),
        ("get the value , , .", "Get the value."),
        ("读 取 读 取 文 件 （ 的 json ，", "读取文件的JSON。"),
        ("( ) .", ""),
        ("", ""),
    ],
)
def test_a_ragged_summary_is_tidied(tokens, sentence):
    assert readable(tokens, CODE, USUAL) == sentence


def test_a_name_between_chinese_words_has_a_usual_spelling():
    assert usual_spellings(["读取JSON文件"] * 5) == {"json": "JSON"}


def test_any_tokens_give_a_sentence():
    draw = random.Random(0)
    for _ in range(2000):
        tokens = draw.choices(
            [*"()[]\"'`.,;:!?-/=<", "s", "t", "get", "the", "list", "3", "\x1b", "和"], k=draw.randint(0, 9)
        )
        sentence = readable(" ".join(tokens), CODE, USUAL)
        assert not sentence or sentence[-1] in ".!?。", tokens
        assert sentence.isprintable() and not sentence[:1].islower(), tokens
        assert not re.search(r"^ |  | [.,;:?)\]]|\b(get|the|list) \1\b", sentence), tokens


def test_usual_spellings_ignore_the_start_of_a_sentence():
    summaries = ["Return JSON or None."] * 6 + ["Return json, or none of it.", "Parse XML."]
    assert usual_spellings(summaries) == {"json": "JSON", "none": "None"}
