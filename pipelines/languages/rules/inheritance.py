"""Finds overrides in the languages that need not mark them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import ClassVar

import tree_sitter
from tree_sitter import Node

from pipelines.languages.rules.base import Rules, field_text

# A class with more is treated as if one could not be seen, so that a long chain costs linear time.
_MAX_ANCESTORS = 50


class InheritanceRules(Rules):
    """Only the file itself is seen. A base class from elsewhere is assumed to document every method."""

    class_kinds: ClassVar[tuple[str, ...]]
    member_kinds: ClassVar[tuple[str, ...]]
    # Kinds that may lie between a member and its class.
    body_kinds: ClassVar[tuple[str, ...]]
    # Base classes of the standard library, with the methods that they declare.
    known_bases: ClassVar[Mapping[str, Collection[str]]] = {}

    def __init__(self, root: Node, grammar: tree_sitter.Language) -> None:
        super().__init__(root, grammar)
        self._inherited_by_class: dict[Node, list[Collection[str]] | None] = {}
        self._bases_by_class: dict[Node, list[str]] = {}

    def base_names(self, class_node: Node) -> list[str]:
        """What the class extends, implements or includes."""
        raise NotImplementedError

    def member_name(self, member: Node) -> str:
        return field_text(member, "name")

    def class_of(self, member: Node) -> Node | None:
        node = member.parent
        while node is not None and node.type in self.body_kinds:
            node = node.parent
        if node is not None and node.type in self.class_kinds:
            return node
        return None

    @cached_property
    def classes_by_name(self) -> dict[str, list[Node]]:
        classes = defaultdict(list)
        for class_node in self.nodes_of(*self.class_kinds):
            name = field_text(class_node, "name")
            if name and class_node.child_by_field_name("body"):
                classes[name].append(class_node)
        return dict(classes)

    def is_inherited(self, member: Node) -> bool:
        """Whether an ancestor of the member's class has, or may have, a member of the same name."""
        class_node = self.class_of(member)
        return class_node is not None and self.inherits(class_node, self.member_name(member))

    def inherits(self, class_node: Node, name: str) -> bool:
        if class_node not in self._inherited_by_class:
            self._inherited_by_class[class_node] = self._members_of_ancestors(class_node)
        ancestors = self._inherited_by_class[class_node]
        return ancestors is None or any(name in members for members in ancestors)

    @cached_property
    def _members_by_class(self) -> dict[Node | None, set[str]]:
        members = defaultdict(set)
        for member in self.nodes_of(*self.member_kinds):
            members[self.class_of(member)].add(self.member_name(member))
        return members

    def _bases(self, class_node: Node) -> list[str]:
        if class_node not in self._bases_by_class:
            self._bases_by_class[class_node] = self.base_names(class_node)
        return self._bases_by_class[class_node]

    def _members_of_ancestors(self, class_node: Node) -> list[Collection[str]] | None:
        """The names that each ancestor declares, or None if one cannot be seen."""
        ancestors: list[Collection[str]] = []
        pending = [class_node]
        while pending:
            for name in self._bases(pending.pop()):
                definitions = self.classes_by_name.get(name, [])
                if len(ancestors) + len(definitions) > _MAX_ANCESTORS:
                    return None
                if definitions:
                    ancestors += [self._members_by_class[definition] for definition in definitions]
                    pending += definitions
                elif name in self.known_bases:
                    ancestors.append(self.known_bases[name])
                else:
                    return None
        return ancestors
