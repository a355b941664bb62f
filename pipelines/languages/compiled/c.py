"""C. C++ builds on this description."""

import re

from pipelines.languages import markup
from pipelines.languages.compiled.declarators import Signature, name_of_function
from pipelines.languages.compiled.doxygen import Doxygen, Prototype, included_headers
from pipelines.languages.compiled.macros import only_code, with_macros_respelled, without_macros
from pipelines.languages.description import Language
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rules.base import Rules
from pipelines.languages.rules.comments import Definition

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

    def declarations_of(self, function: Definition, defined: Signature, namesakes: list[Prototype]) -> list[Prototype]:
        """C has no overloads."""
        return namesakes


C = Language(
    "c",
    (".c", ".h"),
    from_wheel("c"),
    functions=("function_definition",),
    classes=(),
    comments=CComments,
    rules=CRules,
    name_of=name_of_function,
    without_unreadable=without_macros,
    respelled=with_macros_respelled,
    included_headers=included_headers,
    claims=lambda source: _CPP_ONLY.search(only_code(source)) is None,
    comment_in_text={"preproc_arg": "//"},
    markup=markup.DOXYGEN,
)
