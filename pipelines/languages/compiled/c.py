"""C. C++ builds on this description."""

import re

from pipelines.languages import markup
from pipelines.languages.compiled.declarators import name_of
from pipelines.languages.compiled.doxygen import Doxygen, included_headers
from pipelines.languages.compiled.macros import only_code, with_missing_semicolons, without_macros
from pipelines.languages.description import Language
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rules.base import (
    Rules,
)

# What a header has only if it is C++: "class Cart {", "namespace shop", "std::size_t", "public:", "const Cart&"
_CPP_ONLY = re.compile(
    rb"\b(class\s++\w[\w\s]{0,200}+[:{;]|namespace\s++[\w{]|template\s*+<|(public|private|protected)\s*+:|virtual\s++\w"
    rb"|constexpr\s|using\s++\w|operator\s*+[^\w\s,;)])|\w::[\w~]|\bconst\s++\w++\s*+&"
)


class CRules(Rules):
    # cart_test.c, test_cart.c
    test_file_name = re.compile(r"(.*[._-](unit)?tests?|tests?(_.*)?)\.\w+")


class CComments(Doxygen):
    declarations = ("declaration",)


C = Language(
    "c",
    (".c", ".h"),
    from_wheel("c"),
    functions=("function_definition",),
    classes=(),
    comments=CComments,
    rules=CRules,
    name_of=name_of,
    without_unreadable=without_macros,
    respelled=with_missing_semicolons,
    included_headers=included_headers,
    claims=lambda source: _CPP_ONLY.search(only_code(source)) is None,
    comment_in_text={"preproc_arg": "//"},
    markup=markup.DOXYGEN,
)
