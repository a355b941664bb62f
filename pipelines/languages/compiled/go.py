"""Go. A method inherits no documentation, and tests live only in their own files."""

import re
from collections.abc import Sequence
from itertools import takewhile

from tree_sitter import Node

from pipelines.languages import markup
from pipelines.languages.description import Language, Named
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rules.base import Rules
from pipelines.languages.rules.comments import Comment, Definition, Place, directives, has_words
from pipelines.languages.rules.comments_above import NOTHING, CommentsAbove
from pipelines.languages.styles import MACHINE_MARK, Style


class GoRules(Rules):
    # cart_test.go
    test_file_name = re.compile(r".*_test\.go")


# Go's own rule, by which its tools hide a line: //go:noinline, //export Add, but not "//export all the rows"
_HIDDEN_LINE = re.compile(r"//([a-z0-9]+:[a-z0-9]|(line|extern|export) (?![a-z]+ [a-z]+ ))")
# Swag's "// ListCarts godoc", or "// Close ...", which only quiets a linter
_NAME_ALONE = r"\w+\ (godoc|\.\.\.)\s*$"
# The "@Summary " of "// @Summary List the carts"
_SWAG_SUMMARY = re.compile(r"(?<=//)\s*@Summary\s+", re.IGNORECASE)
# func (c Carts) Len() int { return len(c) }
_ONE_LINE_FUNCTION = re.compile(rb"func .*\}")
_LONGEST_RUN = 200
_SPECIAL_METHODS = {"String", "GoString", "Error"}


class GoComments(CommentsAbove):
    documentation = NOTHING
    reads_remarks = True
    # //go:noinline, //sys Open(), // +kubebuilder:rbac, // nolint, // #nosec G101, // swagger:route GET /carts
    directive = directives(
        r"(?<=//)([a-z0-9]+:[a-z0-9] | (line|extern|export|sys|sysnb)\s(?![a-z]+\ [a-z]+\ ))"
        r"| \+[a-z][\w-]*(:|=|\s*$) | \+build\b | nolint\b | \#nosec\b | (swagger|lint|revive|go):[a-z]"
        rf"| {_NAME_ALONE}"
    )
    # //go:build linux
    stays_on_top = re.compile(r"//\s*(go:build|\+build)")

    @classmethod
    def prose_of(cls, text: str) -> str:
        return _SWAG_SUMMARY.sub(" ", super().prose_of(text))

    def comment_from(self, text: str) -> Comment:
        """`go doc` shows the markers of other tools, so a function that has one has a comment."""
        shown = "\n".join(line for line in text.split("\n") if not _HIDDEN_LINE.match(line) or MACHINE_MARK in line)
        if not has_words(shown):
            return Comment(text)
        comment = super().comment_from(shown)
        return comment._replace(is_documentation=True) if comment.is_directive else comment

    def place_for(self, function: Definition, lines: Sequence[bytes], style: Style) -> Place | None:
        """gofmt aligns the bodies in a run of one-line functions. A comment within it would leave it misaligned."""
        row = function.root.start_point.row
        if row > 0 and lines[row].endswith(b"}") and _ONE_LINE_FUNCTION.fullmatch(lines[row - 1]):
            above = takewhile(_ONE_LINE_FUNCTION.fullmatch, reversed(lines[max(0, row - _LONGEST_RUN) : row]))
            below = takewhile(_ONE_LINE_FUNCTION.fullmatch, lines[row : row + _LONGEST_RUN])
            if any(b"  {" in line for line in (*above, *below)):
                return None
        return super().place_for(function, lines, style)


def _receiver(function: Node) -> Node | None:
    node = function.child_by_field_name("receiver")
    while node is not None and node.type != "type_identifier":
        node = node.child_by_field_name("type") or next(iter(node.named_children), None)
    return node


def _is_special(function: Named) -> bool:
    if function.node.type == "method_declaration":
        return function.name in _SPECIAL_METHODS
    return function.name == "init"


def _gofmt_separators(line_above: bytes, line_below: bytes) -> tuple[str, str]:
    """gofmt parts a comment from the code above it, and from its directives, with an empty line."""
    before = "\n" if line_above.strip() else ""
    # //go:noinline
    after = "//\n" if re.match(rb"//[a-z]", line_below) else ""
    return before, after


GO = Language(
    "go",
    (".go",),
    from_wheel("go"),
    functions=("function_declaration", "method_declaration"),
    classes=(),
    comments=GoComments,
    style=Style("// ", "// ", starts_with_name=True, separators=_gofmt_separators),
    rules=GoRules,
    owner_of=_receiver,
    is_special=_is_special,
    frames=("%s\n",),
    markup=markup.GO_DOC,
)
