"""Maps each grammar's rules onto the shared node types. Grammars name their rules alike, so patterns serve all."""

import re
from functools import cache

from pipelines.languages.description import Language
from pipelines.languages.grammars import grammar_of
from pipelines.languages.roles import Role
from schemas.graph import NodeType

# A role, the grammar's name and a node type. The graph builder unpacks a plain tuple of plain numbers fastest.
Kind = tuple[Role, str, int]


# comment, or line_comment
COMMENT = re.compile(r".*comment")
_SYMBOLS = {*"()[]{},;:.\"'`$#@\\", "::", "->", "${", "#{", "#[", "[[", "]]", "?.", "&.", "%w(", "%i("}
# Keywords that say nothing which their rule does not.
_IMPLIED = {"def", "fn", "func", "fun", "function", "end", "then", "do", "operator"}
# A named rule takes the role and the type of the first pattern that matches the whole of its name.
_NAMED_KINDS = [
    # block_comment
    (Role.COMMENT, NodeType.STRING, COMMENT.pattern),
    # string_literal, template_string or heredoc
    (
        Role.STRING,
        NodeType.STRING,
        r"(\w+_)?(string|char|character|rune|regex)_literal|(template_|encapsed_|bare_)?string|regex|character"
        r"|interpolated_string_expression|heredoc(_body)?|nowdoc|subshell|delimited_symbol|jsx_text|text|preproc_arg",
    ),
    # type_identifier or primitive_type
    (
        Role.WORDS,
        NodeType.TYPE_NAME,
        r"type_identifier|(primitive|predefined|void|boolean|implicit)_type|constant|auto",
    ),
    # identifier or field_identifier, but not scoped_identifier
    (
        Role.WORDS,
        NodeType.IDENTIFIER,
        r"(?!scoped_|qualified_|nested_)(\w+_)?identifier(_pattern)?|(variable_|label_)?name"
        r"|(instance|class|global)_variable|(simple|hash_key)_symbol",
    ),
    # decimal_integer_literal, true or nil
    (
        Role.WORDS,
        NodeType.CONSTANT,
        r"\w*(integer|int|float|floating_point|real|number|imaginary|hex|bin|long|unsigned|boolean|null)_literal"
        r"|integer|float|number|true|false|boolean|none|nil|null|nullptr|undefined|iota|ellipsis",
    ),
    # this or visibility_modifier
    (Role.WORDS, NodeType.KEYWORD, r"this|self|super|crate|\w*modifier|(storage_class|mutable|virtual)_specifier"),
    # expression_statement
    (Role.STATEMENT, NodeType.STATEMENT, r"expression_statement"),
    # parenthesized_expression, argument or type_annotation
    (
        Role.WRAPPER,
        NodeType.EXPRESSION,
        r"parenthesized_expression|(value_)?argument|(expression|statement)_list|statements|modifiers|condition_clause"
        r"|(integral|floating_point|user|named)_type|type(_annotation|_descriptor|_elem|_qualifier|_projection)?"
        r"|(call|navigation)_suffix|concatenated_string|line_continuation|empty_statement|attribute_group"
        r"|directly_assignable_expression|block_body|literal_element|self_parameter|variable_declaration",
    ),
    # marker_annotation or decorator
    (Role.BRANCH, NodeType.ANNOTATION, r"(marker_)?annotation|decorator|attribute_list|(inner_)?attribute_item"),
    # lambda_expression or arrow_function
    (Role.BRANCH, NodeType.FUNCTION, r"lambda\w*|closure_expression|func_literal|anonymous_\w+|arrow_function"),
    # formal_parameters
    (Role.BRANCH, NodeType.PARAMETER, r"\w*parameter\w*"),
    # block or class_body
    (Role.BRANCH, NodeType.BLOCK, r"\w*(block|body)|body_statement|compound_statement|then"),
    # call or method_invocation
    (
        Role.BRANCH,
        NodeType.CALL,
        r"call|\w*call_expression|\w*invocation(_expression)?|(new|object_creation)_expression",
    ),
    # if_statement, catch_clause or match_expression
    (
        Role.BRANCH,
        NodeType.STATEMENT,
        r"\w+_(statement|declaration|clause|definition|item|case)|(if|unless|while|until|rescue)(_modifier)?|elsif|else"
        r"|for|case|when|ensure|begin|return|yield|break|next|retry"
        r"|(if|while|for|loop|match|when|try|return|break|continue|jump)_expression",
    ),
    # generic_type
    (Role.BRANCH, NodeType.TYPE, r"\w*type\w*"),
    # binary_expression, and all the rest
    (Role.BRANCH, NodeType.EXPRESSION, r".*"),
]


def _classify(name: str, named: bool, language: Language) -> Kind:
    if not named:
        if name in _SYMBOLS or name in _IMPLIED or not name.strip():
            return (Role.SYMBOL, name, NodeType.OPERATOR)
        if name[0].isalpha():
            return (Role.KEYWORD, name, NodeType.KEYWORD)
        return (Role.OPERATOR, name, NodeType.OPERATOR)
    if name in language.functions:
        return (Role.BRANCH, name, NodeType.FUNCTION)
    if name in language.kinds:
        role, node_type = language.kinds[name]
        return (role, name, node_type)
    matching = ((role, name, node_type) for role, node_type, pattern in _NAMED_KINDS if re.fullmatch(pattern, name))
    return next(matching)


@cache
def kinds_of(language: Language) -> list[Kind]:
    """Indexed by a node's `kind_id`."""
    grammar = grammar_of(language)
    kinds = []
    for kind_id in range(grammar.node_kind_count):
        rule = grammar.node_kind_for_id(kind_id) or ""
        role, name, node_type = _classify(rule, grammar.node_kind_is_named(kind_id), language)
        kinds.append((role, name, int(node_type)))
    return kinds
