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
        "Read the file(s) in [0, n) - see the list.",
        "Look at the list (default) of a .gem file.",
        "Follow https://example.com/json/3 for the list.",
        "Return the parseHTTPHeader's list of HashMaps.",
        "Pass the -v option to *size in an out-of-the-box list.",
        "Read raw_line->next, which maps a -> the list.",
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


@pytest.mark.parametrize(
    ("code", "sentence"),
    [
        ("return c.MustBindWith(obj, binding.TOML)", "A shortcut for c.MustBindWith(obj, binding.TOML)."),
        ("def __repr__(self): pass", "repr(signal)."),
        ("return(a, b)", "Return (key, value)."),
        ("List.of(a)", "Return the list that List.of gives."),
        ("fn f() -> Vec<T> { Vec::new() }", "Call Vec::new() for a Vec<T>."),
        ("return $this->Items[0];", "Return $this->Items[0]."),
        ("def f(): pass", "Like std::move, or pkg.open(path, mode=1)."),
        ("return end - start", "Return end - start."),
        ("statefulSet := StatefulSet{}", "Return the StatefulSet."),
        ("newThreadPoolTask()", "Return the ThreadPool."),
        ("mountDisk(MAX_SIZE, toGML)", "Return the disk and its size as GML."),
        ("İİ = os.Path", "Return os.Path."),
    ],
)
def test_code_in_a_sentence_is_written_as_code(code, sentence):
    assert readable(reference_of(sentence), code, USUAL) == sentence


@pytest.mark.parametrize(
    ("tokens", "sentence"),
    [
        ("add a item to an list", "Add an item to a list."),
        ("add a user to an ndarray", "Add a user to an ndarray."),
        ("swap a and b", "Swap a and b."),
    ],
)
def test_an_article_agrees_with_a_copied_word(tokens, sentence):
    assert readable(tokens, "f(item, list, user, ndarray, a and b)", USUAL) == sentence


def test_a_name_between_chinese_words_has_a_usual_spelling():
    assert usual_spellings((f"读取JSON文件{number}", "c") for number in range(5)) == {"json": "JSON"}


def test_any_tokens_give_a_sentence():
    draw = random.Random(0)
    for _ in range(2000):
        tokens = draw.choices(
            [*"()[]\"'`.,;:!?-/=<", "s", "t", "get", "the", "list", "3", "\x1b", "和"], k=draw.randint(0, 9)
        )
        sentence = readable(" ".join(tokens), CODE, USUAL)
        assert not sentence or sentence[-1] in ".!?。", tokens
        assert sentence.isprintable() and not re.match(r"[a-z]+ ", sentence), tokens
        assert not re.search(r"^ |  | [,;?)\]]| [.:](?!\w)|\b(get|the|list) \1\b", sentence), tokens


def test_usual_spellings_ignore_the_start_of_a_sentence():
    summaries = [f"Return {number} as JSON or None." for number in range(6)] + ["Return json, or none.", "Parse XML."]
    assert usual_spellings((summary, "python") for summary in summaries) == {"json": "JSON", "none": "None"}


def test_a_capital_that_few_authors_give_is_not_usual():
    repeated = ["Open the Store."] * 9
    disputed = [f"Add {number} to the {word}." for number in range(5) for word in ("List", "list")]
    assert usual_spellings((summary, "java") for summary in repeated + disputed) == {}


def test_a_word_that_authors_call_is_called():
    usual = usual_spellings((f"Return len({name}) as a size (bytes).", "python") for name in "xy")
    usual |= {"len": "len", "size": "size"}
    assert readable("add len ( row ) to the size ( bytes )", "", usual) == "Add len(row) to the size (bytes)."


def test_each_language_and_term_has_its_spelling():
    sentences = {"python": "Return True for {} in UTF-8 or C++.", "java": "Return true for {} in Node.js."}
    usual = usual_spellings(
        (sentence.format(number), language) for language, sentence in sentences.items() for number in range(10)
    )
    for language, sentence in sentences.items():
        assert readable(reference_of(sentence.format(1)), "", usual, language) == sentence.format(1)
