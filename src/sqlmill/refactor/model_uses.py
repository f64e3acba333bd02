"""Where files name a model, a seed, a snapshot, a source or a test."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import yaml

from sqlmill.graph.nodes import Code, Node, Snapshot, UnitTest
from sqlmill.graph.selection import SELECTORS_FILE
from sqlmill.project.project import PROJECT_FILE
from sqlmill.refactor.calls import calls_in
from sqlmill.refactor.reader import Reader
from sqlmill.refactor.texts import word_pattern
from sqlmill.refactor.values import Place
from sqlmill.refactor.yaml_nodes import down_to, get, items, pairs, text_of

# In a selector, a node's name follows no method such as `tag:`, and is the last part of a path or an fqn.
_BEFORE_SELECTED = r"(?:^|[\s,])(?:@|\d*\+)?(?:fqn:|path:|file:)?(?:[\w./*-]+[./])?"
_AFTER_SELECTED = r"(?=(?:\.sql|\.py|\.csv|\.v\w+)?(?:[+\s,]|$))"


def is_same(one: Node, other: Node) -> bool:
    """The versions of a model share its name."""
    shares_name = (one.package_name, one.name) == (other.package_name, other.name)
    return one is other or (shares_name and one.resource_type == other.resource_type == "model")


class ModelUses:
    def __init__(self, reader: Reader, node: Node) -> None:
        self._reader, self._texts, self._node = reader, reader.texts, node
        self._manifest = reader.context.manifest

    def definition(self) -> Place:
        """The name of a snapshot or a source's table, and the start of any other node's file."""
        node, path = self._node, self._reader.workspace.shown_path(self._node)
        if declared := self._texts.declaration(node):
            return next(self._named(declared[0], get(declared[1][-1], "name")), Place(declared[0], 0, 0))
        opening = re.compile(rf"\{{%[-+]?\s*snapshot\s+({re.escape(node.name)})\b")
        block = opening.search(self._texts.read(path)) if isinstance(node, Snapshot) else None
        return Place(path, *(block.span(1) if block else (0, 0)))

    def in_readers(self) -> Iterator[Place]:
        """The calls in the files of its children, and of the macros that those use."""
        workspace, paths = self._reader.workspace, {PROJECT_FILE: None}
        for child in self._children():
            macros = self._manifest.macros_reached(child.depends_on.macros) if isinstance(child, Code) else ()
            paths |= dict.fromkeys(workspace.macros.by_id[key].shown_path for key in macros)
            paths |= dict.fromkeys([workspace.shown_path(child), *(path for path, _ in self._texts.entries(child))])
            tests = (self._reader.nodes[key] for key in self._reader.children[child.unique_id])
            paths |= dict.fromkeys(workspace.shown_path(test) for test in tests if isinstance(test, UnitTest))
        return self.in_calls(paths)

    def in_calls(self, paths: Iterable[str]) -> Iterator[Place]:
        for path in paths:
            if self._node.name in (text := self._texts.read(path)):
                calls = calls_in(self._manifest, text, self._manifest.project_name)
                yield from (Place(path, *call.name) for call in calls if is_same(call.node, self._node))

    def in_settings(self) -> Iterator[Place]:
        """Its own entry, its unit tests' entries, dbt_project.yml and selectors.yml."""
        node, texts = self._node, self._texts
        for path, entry in texts.entries(node):
            yield from self._named(path, get(entry, "name"))
        configured = [(f"{node.resource_type}s", node), *[("data_tests", node)] * (node.resource_type == "test")]
        for test in self._children():
            if isinstance(test, UnitTest):
                configured.append(("unit_tests", test))
                for path, entry in texts.entries(test):
                    yield from self._named(path, get(entry, "model"))
        for section, each in configured:
            depth = len(each.fqn) - each.fqn[::-1].index(node.name) - 1
            way = down_to(texts.yaml(PROJECT_FILE), [section, *each.fqn[:depth]])
            if len(way) == depth + 2 and node.name in pairs(way[-1]):
                yield from self._named(PROJECT_FILE, pairs(way[-1])[node.name][0])
        for selector in items(texts.yaml(SELECTORS_FILE), "selectors") if self._manifest.selectors else ():
            yield from self._in_selector(get(selector, "definition"))

    def _children(self) -> list[Node]:
        return [self._reader.nodes[key] for key in self._reader.children.get(self._node.unique_id, ())]

    def _named(self, path: str, scalar: yaml.Node | None) -> Iterator[Place]:
        if text_of(scalar) == self._node.name:
            yield from self._texts.in_scalar(path, scalar, self._node.name)

    def _in_selector(self, definition: yaml.Node | None) -> Iterator[Place]:
        name, text = self._node.name, text_of(definition)
        if isinstance(definition, yaml.ScalarNode):
            ends = {each.end() for each in re.finditer(_BEFORE_SELECTED + re.escape(name) + _AFTER_SELECTED, text)}
            matches = word_pattern(name).finditer(text)
            places = zip(matches, self._texts.in_scalar(SELECTORS_FILE, definition, name), strict=False)
            yield from (place for match, place in places if match.end() in ends)
        elif isinstance(definition, yaml.SequenceNode):
            for each in definition.value:
                yield from self._in_selector(each)
        else:
            by_name = ("value",) * (text_of(definition, "method") in ("fqn", "path", "file"))
            for key in ("union", "intersection", "exclude", "fqn", "path", "file", *by_name) if definition else ():
                yield from self._in_selector(get(definition, key))
