"""Python. A docstring is data here, so any decorator may read it unless it is known not to."""

import builtins
import re
from collections.abc import Sequence
from functools import cached_property

from tree_sitter import Node

from pipelines.languages import markup
from pipelines.languages.description import Language, Parse
from pipelines.languages.grammars import from_wheel
from pipelines.languages.rewriting import end_of_brackets, overwritten
from pipelines.languages.rules.base import children_of, field_text, leading_name, siblings_before, text_of, unqualified
from pipelines.languages.rules.comments import NO_COMMENT, Comment, Comments, Definition, Place, indent_of
from pipelines.languages.rules.inheritance import InheritanceRules
from pipelines.languages.styles import Style

_DECORATORS_THAT_IGNORE_DOCSTRINGS = {
    "abc.abstractmethod",
    "abc.abstractproperty",
    "asyncio.coroutine",
    "atexit.register",
    "classmethod",
    "contextlib.asynccontextmanager",
    "contextlib.contextmanager",
    "functools.cache",
    "functools.cached_property",
    "functools.lru_cache",
    "functools.singledispatch",
    "functools.singledispatchmethod",
    "functools.wraps",
    "property",
    "reprlib.recursive_repr",
    "staticmethod",
    "twisted.internet.defer.inlineCallbacks",
    "types.coroutine",
    "typing.final",
    "typing.no_type_check",
    "typing.override",
    "warnings.deprecated",
    "typing.deprecated",
    "werkzeug.utils.cached_property",
}
_PROPERTY_PARTS = (".getter", ".setter", ".deleter")
# Calls that read the docstring of a function that they are given.
_READING_CALLS = {"add_api_route", "add_tool", "from_function", "getdoc", "register_function"}
_READING_FUNCTIONS = ("argh.", "click.command", "click.group", "clize.", "defopt.", "plac.", "typer.run")
_TEST_PACKAGES = {"pytest", "unittest"}

_BUILTIN_CLASSES = {
    name: set(dir(value)) - set(dir(object)) for name, value in vars(builtins).items() if isinstance(value, type)
}
_BASES_WITHOUT_METHODS = ("abc.ABC", "typing.Generic", "typing.NamedTuple", "typing.Protocol", "enum.Enum")


def _decorators(definition: Node) -> list[Node]:
    holder = definition.parent
    if holder is None or holder.type != "decorated_definition":
        return []
    return children_of(holder, "decorator")


class PythonRules(InheritanceRules):
    # test_cart.py, cart_test.py, tests.py, conftest.py
    test_file_name = re.compile(r"(test_.*|.*_tests?|tests?|conftest)\.pyw?")
    # tests_typing, integration_tests
    test_folder_name = re.compile(r"tests_\w+|\w+_tests")
    class_kinds = ("class_definition",)
    member_kinds = ("function_definition", "assignment")
    body_kinds = (
        "block",
        "decorated_definition",
        "expression_statement",
        "if_statement",
        "elif_clause",
        "else_clause",
        "try_statement",
        "except_clause",
        "with_statement",
    )
    known_bases = _BUILTIN_CLASSES | {name: set() for name in _BASES_WITHOUT_METHODS}

    @cached_property
    def _imports(self) -> dict[str, str]:
        """The full name behind each imported one."""
        imports = {}
        for statement in self.nodes_of("import_statement", "import_from_statement"):
            module = field_text(statement, "module_name")
            for imported in statement.children_by_field_name("name"):
                name = field_text(imported, "name") or text_of(imported)
                full_name = f"{module}.{name}" if module else name
                imports[field_text(imported, "alias") or name] = full_name
        return imports

    @cached_property
    def _imported_packages(self) -> set[str]:
        return {name.partition(".")[0] for name in self._imports.values()}

    def _full_name(self, node: Node) -> str:
        first, dot, rest = leading_name(node).partition(".")
        full_name = self._imports.get(first, first) + dot + rest
        return full_name.replace("typing_extensions.", "typing.")

    def member_name(self, member: Node) -> str:
        return field_text(member, "name") or field_text(member, "left")

    def base_names(self, class_node: Node) -> list[str]:
        bases = class_node.child_by_field_name("superclasses")
        if bases is None:
            return []
        arguments = [child for child in bases.named_children if not child.is_extra]
        return [self._full_name(argument) for argument in arguments if argument.type != "keyword_argument"]

    def is_override(self, function: Node) -> bool:
        name = self.member_name(function)
        is_mangled = name.startswith("__") and not name.endswith("__")
        class_node = self.class_of(function)
        if is_mangled or class_node is None:
            return False
        if any(self._full_name(decorator) == "typing.override" for decorator in _decorators(function)):
            return True
        if self.inherits(class_node, name):
            return True
        # A mixin names no base, and yet its methods hide those of the bases that it is put before.
        class_name = field_text(class_node, "name")
        return class_name.endswith("Mixin") or class_name in self._mixins or f"super().{name}(" in text_of(function)

    @cached_property
    def _mixins(self) -> set[str]:
        """The classes that this file puts before another base."""
        mixins: set[str] = set()
        for class_node in self.nodes_of(*self.class_kinds):
            bases = [name for name in self.base_names(class_node) if name not in _BASES_WITHOUT_METHODS]
            mixins.update(bases[:-1])
        return mixins

    def is_test(self, function: Node) -> bool:
        if any(self._full_name(decorator).startswith("pytest.mark.") for decorator in _decorators(function)):
            return True
        if not self.member_name(function).startswith("test"):
            return False
        class_node = self.class_of(function)
        if class_node is not None:
            return "Test" in field_text(class_node, "name") or self.holds_tests(class_node)
        return not self._imported_packages.isdisjoint(_TEST_PACKAGES)

    def holds_tests(self, node: Node) -> bool:
        if node.type == "class_definition":
            return any(name.endswith("TestCase") for name in self.base_names(node))
        return node.type == "function_definition" and self.is_test(node)

    def is_read_by_framework(self, function: Node) -> bool:
        if not all(self._ignores_docstring(decorator) for decorator in _decorators(function)):
            return True
        name = self.member_name(function)
        if name in self._names_given_to_readers:
            return True
        # Fire turns everything that it can reach into a command.
        if "fire" in self._imported_packages and not name.startswith("_"):
            return True
        is_shell_command = name.startswith("do_") and self.class_of(function) is not None
        return is_shell_command or self._is_grammar_rule(function)

    def _ignores_docstring(self, decorator: Node) -> bool:
        name = self._full_name(decorator)
        return name in _DECORATORS_THAT_IGNORE_DOCSTRINGS or name.endswith(_PROPERTY_PARTS)

    def _is_grammar_rule(self, function: Node) -> bool:
        """PLY finds rules by name and gives each one argument. Their module need not import it."""
        parameters = function.child_by_field_name("parameters")
        if parameters is None or not self.member_name(function).startswith(("t_", "p_")):
            return False
        names = [text_of(child) for child in parameters.named_children if not child.is_extra]
        return len([name for name in names if name != "self"]) == 1

    @cached_property
    def _names_given_to_readers(self) -> set[str]:
        """The `f` of `f.__doc__`, of `typer.run(f)`, and of a decorator that is called: `app.get("/")(f)`."""
        given = []
        for attribute in self.nodes_of("attribute"):
            if field_text(attribute, "attribute") == "__doc__":
                given.append(attribute.child_by_field_name("object"))
        for call in self.nodes_of("call"):
            callee = call.child_by_field_name("function")
            arguments = call.child_by_field_name("arguments")
            if callee and arguments and self._may_read_its_arguments(callee):
                given += [argument.child_by_field_name("value") or argument for argument in arguments.named_children]
        return {unqualified(text_of(node)) for node in given if node and node.type in ("identifier", "attribute")}

    def _may_read_its_arguments(self, callee: Node) -> bool:
        if callee.type == "call":
            return not self._ignores_docstring(callee)
        if (field_text(callee, "attribute") or text_of(callee)) in _READING_CALLS:
            return True
        # In a chain of calls, only the first can be a package's own.
        owner = callee.child_by_field_name("object") or callee
        return owner.type == "identifier" and self._full_name(callee).startswith(_READING_FUNCTIONS)


# @typing.overload
_OVERLOAD = re.compile(r"@\s*(\w+\.)?overload\b")
# A signature in a comment, which must stay right below the `def`: # type: (int) -> int
_TYPE_COMMENT = re.compile(rb"\s*#\s*type:\s*\(")
# The start of f"text" or rb"text", which Python does not take for a docstring
_NOT_TEXT = re.compile(rb"[rR]?[fFbBtT]")
# The "def first" of "def first[T = str]"
_BEFORE_TYPE_PARAMETERS = re.compile(rb"\b(def|class|type) +\w+(?= *\[)")
# "class Cart:", and the indent of the next line of code
_FIRST_BLOCK = re.compile(rb"^\w.*:[ \t]*\n(?:[ \t]*\n)*+(?P<step>[ \t]+)\S", re.MULTILINE)
_STRINGS = ("string", "concatenated_string")


def _bare_string(statement: Node) -> Node | None:
    """The string, if the statement is nothing else."""
    if statement.child_count != 1 or statement.type != "expression_statement":
        return None
    value = statement.children[0]
    while value.type == "parenthesized_expression":
        value = next((child for child in value.named_children if not child.is_extra), value.children[0])
    return value if value.type in _STRINGS else None


def _is_overload(definition: Node) -> bool:
    return any(_OVERLOAD.match(text_of(decorator)) for decorator in children_of(definition, "decorator"))


class Docstrings(Comments):
    reads_comment_nodes = False

    @classmethod
    def prose_of(cls, text: str) -> str:
        return super().prose_of(text) if text.startswith("#") else text

    def comment_of(self, function: Definition) -> Comment:
        comment = self._docstring(function.node)
        if comment.is_documentation or not self._has_overloads:
            return comment
        if _is_overload(function.root):
            return Comment(is_documentation=True)
        return self._docstring_of_overloads(function)

    @cached_property
    def _has_overloads(self) -> bool:
        return b"overload" in self.source

    def _docstring(self, function: Node) -> Comment:
        body = function.child_by_field_name("body")
        first = body.named_child(0) if body and body.named_child_count else None
        string = _bare_string(first) if first else None
        if string is None:
            return NO_COMMENT
        if _NOT_TEXT.match(self.source, string.start_byte):
            # It was meant as one, so a second would only repeat it.
            return Comment(is_documentation=True)
        text = self.source[string.start_byte : string.end_byte].decode()
        return Comment(text, text, is_documentation=True)

    def _docstring_of_overloads(self, function: Definition) -> Comment:
        """That of the first stub which has one."""
        found = NO_COMMENT
        for sibling in siblings_before(function.root, "decorated_definition"):
            stub = sibling.child_by_field_name("definition")
            if stub is None or not _is_overload(sibling) or field_text(stub, "name") != text_of(function.name_node):
                break
            docstring = self._docstring(stub)
            if docstring.text:
                found = docstring
        return found

    def place_for(self, function: Definition, lines: Sequence[bytes], style: Style) -> Place | None:
        """A docstring goes above the body's own comments, which may speak of the next line."""
        body = function.node.child_by_field_name("body")
        assert body is not None
        row, column = children_of(function.node, ":")[0].end_point
        first_statement = next(child for child in body.named_children if not child.is_extra)

        if first_statement.start_point.row > row:
            if lines[row][column:].strip() == b"\\":
                return None
            row += 1
            if _TYPE_COMMENT.match(lines[row]):
                row += 1
            return Place(row, start=0, end=0, indent=indent_of(lines[first_statement.start_point.row]))

        # A comment after a one-line function may be a directive for the `def`, from which expanding would part it.
        body_end = next(child for child in reversed(body.children) if not child.is_extra).end_point
        if lines[body_end.row][body_end.column :].strip():
            return None
        indent = indent_of(lines[function.node.start_point.row]) + self._indent_step
        end = first_statement.start_point.column
        return Place(row, start=column, end=end, indent=indent, before="\n", after=indent)

    @cached_property
    def _indent_step(self) -> str:
        """What the file adds for a block, as its first one shows."""
        block = _FIRST_BLOCK.search(self.source)
        return block["step"].decode() if block else "    "


def _has_body(function: Node) -> bool:
    body = function.child_by_field_name("body")
    statements = [child for child in body.named_children if not child.is_extra] if body else []
    return any(s.type != "expression_statement" or s.children[0].type not in ("string", "ellipsis") for s in statements)


def _without_type_defaults(source: bytes, parse: Parse) -> bytes:
    """The grammar predates `def first[T = str]`, and is given `def first[T , str]`."""
    replacements = []
    for head in _BEFORE_TYPE_PARAMETERS.finditer(source):
        parameters = source[head.end() : end_of_brackets(source, head.end())]
        replacements.append((head.end(), parameters.replace(b"=", b",").replace(b"*", b" ")))
    return overwritten(source, replacements)


def _escaped(text: str) -> str:
    # A backslash, a quote that opens the text, and the first of two quotes: "a\b""
    return re.sub(r'\\|^"|"(?=")', r"\\\g<0>", text)


PYTHON = Language(
    "python",
    (".py", ".pyw"),
    from_wheel("python"),
    functions=("function_definition",),
    classes=("class_definition",),
    comments=Docstrings,
    style=Style('"""', "", '"""', _escaped, opens_alone=False),
    rules=PythonRules,
    wrappers=("decorated_definition",),
    has_body=_has_body,
    is_special=lambda function: function.name.startswith("__") and function.name.endswith("__"),
    frames=("%s", "if 1:\n%s"),
    respelled=_without_type_defaults,
    is_comment_in_code=lambda node: _bare_string(node) is not None,
    indented_block="block",
    empty_statement="pass",
    markup=markup.PYTHON,
)
