"""Redacts string literals, which the code around them can show to be secrets: `password = "hunter2"`."""

import re
from typing import NamedTuple

from tree_sitter import Node

from pipelines.parsing.secret_names import SECRET_WORD, is_secret_value, mentions_secret
from pipelines.parsing.secrets import PLACEHOLDER, SHORTEST, redact

_TOKENS_BEFORE = 14
_CHARACTERS_AROUND = 160

# The `: Optional [ str ] ` of a declaration, but not the `: error ` of `if not password: error = "Required"`
_TYPE = r"(?:\?\ )?:\ (?:(?:[A-Z]\w*|str|string|bytes|null|undefined|any|typing|t|static|[&'.<>\[\]|?])\ ){1,7}"
# What comes before the literal, as tokens with a space after each.
_BOUND = re.compile(
    rf"""{SECRET_WORD}(?:
        # password == , or password.equals(
        ["']?\ (?:[\])]\ |\(\ \)\ )?(?P<comparison>[!=]==?\ |\.\ (?i:equals\w*|compareTo)\ \(\ )
        # password = , "password": , settings["password"] = , or password: Optional[str] =
      | ["']?\ (?:\]\ |\[\ \w*\ ?\]\ |string\ |{_TYPE})?(?:=|:=|:|=>|\|\|=|\?\?=|to)[ ]
        # Then perhaps a wrapper, a fallback or a heredoc: String::from( , given or , <<~TEXT
        (?: \(\ | (?:new\ )?(?:String\ ::\ from|Some|String|Secret\w*|\[\ \]\ byte)\ \([ ]
          | (?:[\w$.]+\ ){{1,5}}(?:or|\|\||\?\?|\?:)\ | <<[~-]?\w+\ )?
        # getenv("PASSWORD", , or environ["PASSWORD"] or
      | ["']\ (?:(?P<argument>,)|[\])]\ (?:or|\|\||\?\?|\?:))[ ]
        # setPassword( , or process.env.PASSWORD ||
      | \ (?:(?P<call>\()|or|\|\||\?\?|\?:)[ ]
    )\Z""",
    re.VERBOSE,
)
# The put( of put("password", ...)
_TAKES_NAME_AND_VALUE = re.compile(
    r"(?i:\b(?:get|getenv|env|fetch|put|set|add|insert|define|of|header|setdefault|setenv|getOrDefault"
    r"""|\w*(?:property|header|variable)) \( ["'][\w.-]*)\Z"""
)
# The set of setPassword(, or the . of builder.password(
_SETTER = re.compile(r"(?:\b(?i:set|with)\w*|\. )\Z")
# What follows the literal in "hunter2" == user.password, or in "hunter2".equals(password)
_COMPARED_AFTER = re.compile(
    rf"\s*(?:[!=]==?\s*|\.(?i:equals\w*)\()(?:[\w$@]+(?:\.|->))*(?P<name>[\w$@]*?{SECRET_WORD})(?![\w.\[])"
)
# The db_ of db_password
_START_OF_NAME = re.compile(r"(?<![\w-])[\w-]*\Z")
# The name itself, at the start of what `_BOUND` matched
_END_OF_NAME = re.compile(r"[\w-]+")

# A whole literal, by its opening and its closing.
_DELIMITED = [
    re.compile(rf"(?P<opening>{opening})(?P<body>.*)(?P<closing>{closing})", re.DOTALL)
    for opening, closing in [
        (r'(?:u8|[uUL])?R"(?P<tag>\w{0,16})\(', r'\)(?P=tag)"'),  # R"tag(text)tag"
        (r"""[a-zA-Z@$]{0,3}#{0,8}(?P<quote>"{3}|'{3}|["'`])""", r"(?P=quote)(?:#{0,8}|u8)"),  # r#"text"#
        (r"%[a-zA-Z]?[^\w\s]|/", r"[^\w\s][a-z]{0,8}"),  # %q(text), or /text/g
        (r"<<<[^\n]{1,64}\n|\n", r"\n[ \t]{0,64}\w{1,64}"),  # A heredoc
    ]
]
# The text around an interpolation, such as f"text or }text${
_FRAGMENT = re.compile(
    r"""(?P<opening>[a-zA-Z@$]{0,3}["'`]{1,3}|\}?)(?P<body>[^\s"'`\\{}]*?)(?P<closing>["'`]{1,3}|[$#]?\{?)"""
)
# The scheme of an Authorization header
_SCHEME = re.compile(r"(?:basic|bearer|token) ", re.IGNORECASE)


class Binding(NamedTuple):
    """The name, like `password`, that a literal is given to or compared with."""

    name: str
    is_compared: bool


def find_binding(literal: Node, tokens_before: list[str], source: bytes) -> Binding | None:
    """Tokens look much alike in every language, and hold no comments or layout, so one pattern serves all."""
    if "char" in literal.type or "rune" in literal.type or "regex" in literal.type or literal.type.endswith("text"):
        return None
    tokens = tokens_before[-_TOKENS_BEFORE:]
    # The later parts of `"hunter" + "2"` are bound like the first.
    while len(tokens) > 2:
        if tokens[-1].endswith(("'", '"')):
            del tokens[-1]
        elif tokens[-1] in ("+", ".") and tokens[-2].endswith(("'", '"')):
            del tokens[-2:]
        else:
            break
    if tokens[-2:-1] == ["#define"]:
        tokens.append("=")
    before = " ".join(tokens)[-_CHARACTERS_AROUND:] + " "
    if mentions_secret(before.lower()) and (binding := _binding_before(before)):
        return binding
    after = source[literal.end_byte : literal.end_byte + _CHARACTERS_AROUND].decode(errors="ignore")
    compared = _COMPARED_AFTER.match(after)
    return Binding(compared["name"], is_compared=True) if compared else None


def _binding_before(before: str) -> Binding | None:
    bound = _BOUND.search(before)
    if bound is None:
        return None
    lead = before[: bound.start()]
    if bound["argument"] and not _TAKES_NAME_AND_VALUE.search(lead):
        return None
    if bound["call"] and not _SETTER.search(lead):
        return None
    name = _START_OF_NAME.findall(lead)[0] + _END_OF_NAME.findall(bound[0])[0]
    # In `hidden ? "password" : "text"`, the colon binds nothing.
    if before.endswith((f'? "{name}" : ', f"? '{name}' : ")):
        return None
    return Binding(name, is_compared=bound["comparison"] is not None)


def redact_literal(text: str, binding: Binding | None) -> str:
    """A literal, or its text around an interpolation, without secrets. Its delimiters stay, so it still parses."""
    if binding is None and (len(text) < SHORTEST or redact(text) == text):
        return text
    for pattern in (*_DELIMITED, _FRAGMENT):
        if parts := pattern.fullmatch(text):
            return parts["opening"] + _redact_body(parts["body"], binding) + parts["closing"]
    return redact(text)


def _redact_body(body: str, binding: Binding | None) -> str:
    if binding is not None:
        scheme = _SCHEME.match(body)
        start = scheme.end() if scheme else 0
        if is_secret_value(binding.name, body[start:], binding.is_compared):
            return body[:start] + PLACEHOLDER
    return redact(body)
