"""Summaries in each language's markup, and in natural languages other than English."""

import pytest

from pipelines.parsing.rows import read_table_row
from pipelines.parsing.summaries import summary_of
from pipelines.record import Record
from pipelines.rejection import Rejected
from schemas.words import count_words, reference_of, split_words
from tests.support import outcomes

BLOCK = ("/** ", "\n * ", " */")
# For each language: how a comment opens, continues and closes, and a function with the place of its comment.
FRAMES = {
    "python": (('"""', "\n    ", '"""'), "def run(x):\n    %s\n    return x\n"),
    "java": (BLOCK, "class A {\n%s\nint run(int x) { return x; } }"),
    "go": (("// ", "\n// ", ""), "package a\n\n%s\nfunc run(x int) int { return x }"),
    "javascript": (BLOCK, "let a;\n%s\nfunction run(x) { return x; }"),
    "typescript": (BLOCK, "let a;\n%s\nfunction run(x: number) { return x; }"),
    "php": (BLOCK, "<?php class A {\n%s\nfunction run($x) { return $x; } }"),
    "ruby": (("# ", "\n# ", ""), "class A\n%s\ndef run(x)\n  x\nend\nend"),
    "rust": (("/// ", "\n/// ", ""), "use a;\n%s\nfn run(x: u8) -> u8 { x }"),
    "csharp": (("/// ", "\n/// ", ""), "class A {\n%s\nint run(int x) { return x; } }"),
    "c": (BLOCK, "int a;\n\n%s\nint run(int x) { return x; }"),
    "cpp": (("/// ", "\n/// ", ""), "int a;\n\n%s\nint run(int x) { return x; }"),
    "kotlin": (BLOCK, "package a\n\n%s\nfun run(x: Int): Int { return x }\n"),
}


def result_of(language, comment):
    """The summary of a function with this raw comment, or the reason for its rejection."""
    outcome = outcomes(language, FRAMES[language][1] % comment)["run"]
    return outcome["summary"] if isinstance(outcome, dict) else outcome


def results_in_every_language(text):
    results = {}
    for language, ((opener, margin, closer), _) in FRAMES.items():
        results[language] = result_of(language, opener + text.replace("\n", margin) + closer)
    return results


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        ("@Description: 按编号读取订单\n@author 小王", "按编号读取订单"),
        ("@Title: run\n@Description:按编号读取订单", "按编号读取订单"),
        ("run\n功能描述：按编号读取订单", "按编号读取订单"),
        ("【功能】按编号读取订单\n【参数】编号", "按编号读取订单"),
        ("按编号读取订单\n说明：找不到时返回空", "按编号读取订单"),
        ("Reads an order\n参数：编号", "Reads an order"),
        ("按编号读取订单，\n返回值: 订单", "按编号读取订单"),
        ("按编号读取订单\n作者：小王", "按编号读取订单"),
        ("按编号读取订单 返回：订单", "按编号读取订单"),
        ("按编号读取订单@param x 编号", "按编号读取订单"),
        ("按编号读取订单<br>找不到时返回空", "按编号读取订单"),
        ("按编号读取订单\n找不到时返回空", "按编号读取订单"),
        ("按编号读取订单，\n找不到时返回空", "按编号读取订单，找不到时返回空"),
        ("读取" * 17 + "订\n单。其余", "读取" * 17 + "订单。"),
        ("按编号读取订单，规则如下：\n\n先查缓存", "按编号读取订单"),
        ("按编号读取订单.找不到时返回空", "按编号读取订单."),
        ("读取订单（很慢！）并缓存。其余", "读取订单（很慢！）并缓存。"),
        ("读取订单(按编号)", "读取订单(按编号)"),
        ("返回参数的个数", "返回参数的个数"),
        ("获取版权所有者", "获取版权所有者"),
        ("待办事项的个数", "待办事项的个数"),
        ("Считает узлы, т. е. вершины графа. Ещё.", "Считает узлы, т. е. вершины графа."),
        ("Считает узлы, рёбра и т. д. Ещё.", "Считает узлы, рёбра и т. д."),
        ("Liest Werte, z. B. Zahlen. Mehr.", "Liest Werte, z. B. Zahlen."),
        ("सूची लौटाता है। बाकी विवरण।", "सूची लौटाता है।"),
        ("Gives the min. height of a shelf. More.", "Gives the min. height of a shelf."),
        ("Gives the avg. of lot no. 5 at 9 a.m. sharp. More.", "Gives the avg. of lot no. 5 at 9 a.m. sharp."),
        ("Gives the max. It may be zero.", "Gives the max."),
        ("Sorts the shelf. x must be positive.", "Sorts the shelf."),
        ("Resolve dependencies", "Resolve dependencies"),
        ("Todo lists of one owner.", "Todo lists of one owner."),
        ("Hack the path to suit Windows.", "Hack the path to suit Windows."),
        ("Undocumented options are dropped.", "Undocumented options are dropped."),
        ("Removes each auto-generated method.", "Removes each auto-generated method."),
        ("Returns the description of the method.", "Returns the description of the method."),
        ("Tells if <![CDATA[a <b> c]]> holds. More.", "Tells if a <b> c holds."),
    ],
)
def test_a_summary_is_the_same_in_every_language(text, summary):
    assert results_in_every_language(text) == dict.fromkeys(FRAMES, summary)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("TODO支持排序", "placeholder"),
        ("Todo: sort them", "placeholder"),
        ("To be added.", "placeholder"),
        ("待实现", "placeholder"),
        ("@Description: TODO(这里用一句话描述这个方法的作用)", "placeholder"),
        ("Module dependencies", "placeholder"),
        ("版权所有 (c) 2021 某某公司", "licence"),
        ("某某公司，保留所有权利。", "licence"),
        ("本文件遵循 MIT 开源协议", "licence"),
        ("参见 Shelf.sort", "cross_reference"),
        ("作者：小王\n日期：2021-01-02", "no_summary"),
    ],
)
def test_a_rejection_is_the_same_in_every_language(text, reason):
    assert results_in_every_language(text) == dict.fromkeys(FRAMES, reason)


@pytest.mark.parametrize(
    ("language", "comment", "summary"),
    [
        ("java", "/// Counts like [List#size()] and [#count].", "Counts like List.size() and count."),
        ("java", r"/** Opens the caf\u00e9, up to \u0000. */", r"Opens the café, up to \u0000."),
        ("python", r'"""Opens the caf\u00e9 \N{BULLET} or caf\xe9."""', "Opens the café • or café."),
        ("python", r'r"""Matches \u00e9."""', r"Matches \u00e9."),
        ("python", '"""L{Worker.run} logs to C{_log}."""', "Worker.run logs to _log."),
        ("go", "// Fills a [*strings.Builder] from [net/url.URL].", "Fills a *strings.Builder from net/url.URL."),
        ("go", "// Fills a map[string]int from [2]byte.", "Fills a map[string]int from [2]byte."),
        ("ruby", "# Calls {Shelf#sort}, {#tidy} and {Shelf the shelf}.", "Calls Shelf#sort, #tidy and the shelf."),
        ("ruby", "# Turns {A => 1} into #{B}.", "Turns {A => 1} into #{B}."),
        ("ruby", "# :call-seq:\n#   index(item)\n#\n# Returns the index of +item+.", "Returns the index of item."),
        ("ruby", "#--\n# Slow for now.\n#++\n# Sorts the shelf.", "Sorts the shelf."),
        ("ruby", "# Sorts the shelf\n#--\n# Slow for now.", "Sorts the shelf"),
        ("rust", "/// Like [Vec::new()], [vec!] or [struct@Vec].", "Like Vec::new(), vec! or Vec."),
        ("csharp", '/// <summary>Fills a <see cref="List{T}"/>.</summary>', "Fills a List<T>."),
        ("cpp", "/// Returns \\c true for version 1.2 of a %list.", "Returns true for version 1.2 of a list."),
        ("c", "/** Sorts a %list. */", "Sorts a list."),
        ("javascript", "/** Fills {Name} with +x+ or %list. */", "Fills {Name} with +x+ or %list."),
    ],
)
def test_each_language_loses_its_own_markup(language, comment, summary):
    assert result_of(language, comment) == summary


LLVM_RULE = "//===" + "-" * 70 + "===//"


@pytest.mark.parametrize(
    ("language", "comment", "result"),
    [
        ("c", "/*\n** Sorts the\n** shelf. More.\n*/", "Sorts the shelf."),
        ("c", "/* Sorts the\r\n ** shelf\r\n **\r\n ** More.\r\n */", "Sorts the shelf"),
        ("c", "/**\n**Sorts the\n**shelf.\n*/", "Sorts the shelf."),
        ("c", "/***\n *** Sorts the\n *** shelf\n ***/", "Sorts the shelf"),
        ("c", "/** Sorts the shelf **/", "Sorts the shelf"),
        ("c", "/*\n** Sorts the shelf\n** @param x its number\n*/", "Sorts the shelf"),
        ("c", "/*\n**Never** sorts the shelf. */", "Never sorts the shelf."),
        ("c", "/*\n * **Never** sorts the shelf. */", "Never sorts the shelf."),
        ("csharp", "/// <devdoc>\n///   <para>Sorts the\n/// shelf</para>\n/// </devdoc>", "Sorts the shelf"),
        ("csharp", "/// <internalonly/>\n/// <devdoc>Sorts the shelf</devdoc>", "Sorts the shelf"),
        ("csharp", "/// <include file='a' path='b/*' />\n/// <devdoc>Sorts the shelf.</devdoc>", "Sorts the shelf."),
        ("csharp", "/// <devdoc>Slow.</devdoc>\n/// <summary>Sorts the shelf.</summary>", "Sorts the shelf."),
        ("csharp", "/// <devdoc>\n/// <para>[To be supplied.]</para>\n/// </devdoc>", "placeholder"),
        ("csharp", "/// <devdoc>\n/// </devdoc>", "no_summary"),
        ("cpp", f"{LLVM_RULE}\n// run - Sorts the shelf.\n//", "Sorts the shelf."),
        ("cpp", f"// Sorts the shelf\n{LLVM_RULE}", "Sorts the shelf"),
        ("cpp", f"{LLVM_RULE}\n// Helper functions\n{LLVM_RULE}", "banner"),
        ("cpp", "//===-- Helper functions ---------===//", "banner"),
        ("cpp", "// -=-=-=-=-=-\n// Sorts the shelf.", "Sorts the shelf."),
        ("cpp", "// **__init__** sorts shelves", "__init__ sorts shelves"),
    ],
)
def test_margins_wrappers_and_rules_reach_no_summary(language, comment, result):
    assert result_of(language, comment) == result


@pytest.mark.parametrize(
    ("language", "comment"),
    [
        ("rust", "//// Sorts the shelf."),
        ("csharp", "//// Sorts the shelf."),
        ("csharp", '/// <include file="docs.xml" path="members/run/*"/>'),
        ("ruby", "#--\n# Sorts the shelf."),
        ("python", 'f"""Sorts the {x} shelf."""'),
        ("python", 'rb"Sorts the shelf."'),
        ("python", '"Sorts " f"the {x} shelf."'),
    ],
)
def test_what_a_documentation_tool_hides_is_no_summary(language, comment):
    assert result_of(language, comment) in ("no_comment", "no_summary", "directive")
    with pytest.raises(Rejected):
        list(read_table_row(Record(FRAMES[language][1] % "", comment, language=language)))


def test_a_function_may_be_named_todo():
    assert summary_of("// TODO gives an empty context.", "TODO") == "TODO gives an empty context."


def test_marks_stay_with_their_letters():
    assert reference_of("सूची लौटाता है।") == "सूची लौटाता है ।"
    assert split_words("सूची_लौटाओ") == ["सूची", "लौटाओ"]
    assert reference_of("ปิดไฟล์") == "ปิ ด ไ ฟ ล์"
    assert [count_words(text) for text in ("सूची लौटाता है।", "ปิดไฟล์", "读取 JSON。")] == [3, 5, 3]


def test_a_corpus_s_own_chinese_tokens_are_cut_into_characters():
    (outcome,) = read_table_row(Record("def f(x): return x", "读取JSON订单", "读取JSON订单", "python", split="test"))
    assert outcome.columns["reference"] == "读 取 json 订 单"
