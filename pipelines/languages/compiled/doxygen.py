"""Comments in C and C++, as Doxygen reads them. Most code has ordinary comments instead, so those count too."""

import re
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import ClassVar, NamedTuple

from tree_sitter import Node

from pipelines.languages.compiled.declarators import Signature, name_of, scope_of, signature_of
from pipelines.languages.rules.comments import NO_COMMENT, Comment, Definition, directives
from pipelines.languages.rules.comments_above import CommentsAbove

_LONGEST_HEADING = 8
WRAPPERS = ("template_declaration", "friend_declaration", "linkage_specification")
# A comment on what precedes it: ///< or /**<
_TRAILING = re.compile(r"(//[/!]|/\*[*!])<")
# The "\ingroup doors" of "/** \ingroup doors", which only files the comment away
_GROUPING = re.compile(r"[@\\](ingroup|relates|relatesalso|memberof|fn)[ \t]((?!\*/).)*")
# The "cart.h" of #include "cart.h", or of #include <cart.h>
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([\w./+-]+\.\w+)[">]', re.MULTILINE)
# The "Cart" of "~Cart", or the "operator" of "operator==" and of "operatorbool"
_WORD = re.compile(r"operator|\w+")


class Prototype(NamedTuple):
    signature: Signature
    comment: Comment


def included_headers(source: bytes) -> list[str]:
    return [name.decode() for name in _INCLUDE.findall(source)]


def _words_to_declare(signature: Signature) -> list[bytes]:
    """A header that declares the function spells its name, and that of its class or namespace."""
    names = [signature.name, *signature.scopes[-1:]]
    first_words = [_WORD.search(name) for name in names]
    return [word[0].encode() for word in first_words if word]


def _is_in_scope(declared: Signature, defined: Signature) -> bool:
    """After `using namespace`, a definition leaves out the outer scopes."""
    if not defined.scopes:
        return not declared.scopes
    return declared.scopes[-len(defined.scopes) :] == defined.scopes


class Doxygen(CommentsAbove):
    # /**, /*!, /// or //!, but not a rule of stars or slashes
    documentation = re.compile(r"/\*\*(?![*/])|/\*!|///(?!/)|//!")
    reads_remarks = True
    declarations: ClassVar[tuple[str, ...]] = ("declaration", "field_declaration")
    # // NOLINTNEXTLINE, // clang-format off, /* ARGSUSED */, //@{, /// @cond INTERNAL
    directive = directives(
        r"NOLINT | clang-(format|tidy) | cppcheck- | IWYU | coverity\[ | (?<=[/*])lint\ - | \*?INDENT-O | GCOVR_"
        r"| (ARGSUSED|VARARGS\d*|PRINTFLIKE\d*)\s*\*/ | [@\\]([{}]\s*(\*/)?$|(end)?cond\b[\w\ ]*(\*/)?$)"
    )
    # A trailing comment, or one with a command such as @file or \defgroup
    other_subject = re.compile(
        rf"\A{_TRAILING.pattern}|[\s*/!][@\\]"
        r"(file|dir|(def|addto|weak)group|(main)?page|name|namespace|def|typedef|class|struct|union|enum|var)(\s|$)"
    )
    before_header = re.compile(b"")
    # #ifdef _WIN32, or #pragma warning(disable: 4100)
    passed_over = re.compile(rb"(#[ \t]*(if|ifdef|ifndef|endif|pragma(?![ \t]+once))\b.*+\s*+)++")

    @classmethod
    def prose_of(cls, text: str) -> str:
        prose = super().prose_of(text)
        if _TRAILING.match(prose):
            prose = _TRAILING.sub(r"\1", prose)
        return _GROUPING.sub("", prose)

    def documentation_of(self, function: Definition) -> Comment:
        comment = super().documentation_of(function)
        return comment if comment.text else self._documentation_after(function.root)

    def _documentation_after(self, declaration: Node) -> Comment:
        texts = []
        end = declaration.end_byte
        for index in range(bisect_right(self.ends, end), len(self.ends)):
            node = self.preamble[index]
            text, _ = self.read(node)
            if self.source[end : node.start_byte].strip(b"; \t\n") or not _TRAILING.match(text):
                break
            texts.append(text)
            end = node.end_byte
        return self.comment_from("\n".join(texts)) if texts else NO_COMMENT

    @cached_property
    def prototypes(self) -> dict[str, list[Prototype]]:
        """The functions that this file declares, by name."""
        prototypes = defaultdict(list)
        for node in sorted(self.surroundings.declarations, key=lambda node: node.start_byte):
            signature = signature_of(node)
            if signature is None:
                continue
            root = node
            while root.parent is not None and root.parent.type in WRAPPERS:
                root = root.parent
            comment = self.documentation_of(Definition(node, root, name_of(node)))
            if not comment.text:
                comment = self._remark_on_prototype(root)
            if "\ufffd" in comment.text:  # The header's encoding is unknown, so its words are too.
                comment = Comment(is_documentation=True)
            prototypes[signature.name].append(Prototype(signature, comment))
        return prototypes

    def _remark_on_prototype(self, prototype: Node) -> Comment:
        """A few words above a run of prototypes, such as "Forward declarations", are a heading."""
        remark = self.remark_above(prototype.start_byte)
        following = prototype.next_named_sibling
        if following is None or following.is_extra or following.start_point.row > prototype.end_point.row + 1:
            return remark
        is_heading = signature_of(following) is not None and len(remark.prose.split()) <= _LONGEST_HEADING
        return NO_COMMENT if is_heading and not remark.prose.rstrip("*/ ").endswith(".") else remark

    def declared_comment(self, function: Definition) -> Comment:
        defined = signature_of(function.node)
        if defined is None:
            return NO_COMMENT
        headers = self.surroundings.headers(_words_to_declare(defined))
        files = [file for file in (*headers, self) if isinstance(file, Doxygen)]
        namesakes = [prototype for file in files for prototype in file.prototypes.get(defined.name, [])]
        candidates = [prototype for prototype in namesakes if _is_in_scope(prototype.signature, defined)]
        declared = self.declarations_of(function, defined, candidates)
        comments = [prototype.comment for prototype in declared if prototype.comment.is_documentation]
        documentation = [comment for comment in comments if self.documentation.match(comment.text)]
        return next(iter(documentation or comments), NO_COMMENT)

    def declarations_of(self, function: Definition, defined: Signature, namesakes: list[Prototype]) -> list[Prototype]:
        """Which of the prototypes with the function's name and scope declare it, and no overload of it."""
        alike = [
            each
            for each in namesakes
            if each.signature.is_const == defined.is_const
            and len(each.signature.parameter_types) == len(defined.parameter_types)
        ]
        exact = [each for each in alike if each.signature.parameter_types == defined.parameter_types]
        # A qualified name must have been declared. So if only one overload fits, some type has two names.
        if not exact and scope_of(function.node) and len({each.signature for each in alike}) == 1:
            return alike
        return exact
