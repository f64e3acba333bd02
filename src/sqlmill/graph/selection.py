"""Which nodes a command acts on."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from sqlmill.errors import UsageError, suggest
from sqlmill.graph.criteria import (
    INDIRECT_MODES,
    Combination,
    Criterion,
    Expression,
    one_of,
    parse_arguments,
    parse_definition,
)
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.methods import Matcher
from sqlmill.graph.nodes import Code, Node, UpstreamModel
from sqlmill.graph.state import PreviousState
from sqlmill.graph.walking import reachable

SELECTORS_FILE = "selectors.yml"
_TESTS = frozenset({"test", "unit_test"})
_COMBINE: dict[str, Callable[[set[str], set[str]], None]] = {
    "union": set.update,
    "intersection": set.intersection_update,
    "difference": set.difference_update,
}


class Selection(Struct, frozen=True, kw_only=True):
    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    selector: str | None = None
    indirect_selection: str = "eager"
    project_dir: Path
    include_empty: bool = False  # `ls` shows a node whose file is empty; nothing runs it
    on_unmatched: Callable[[str], None] | None = None  # told of each selected filter that matches nothing
    on_excluded_nothing: Callable[[str, str], None] | None = None  # told the method and value of each excluded one


def select_nodes(
    manifest: Manifest, selection: Selection, resource_types: Collection[str], previous: Callable[[], PreviousState]
) -> set[str]:
    """The unique_ids of the selected, enabled nodes of these types."""
    one_of(INDIRECT_MODES, selection.indirect_selection, "indirect selection")
    chosen = _Evaluator(manifest, selection, previous).selected()
    return {
        unique_id
        for unique_id in chosen
        if (node := manifest.nodes[unique_id]).resource_type in resource_types
        and (selection.include_empty or not _is_empty(node))
    }


def _is_empty(node: Node) -> bool:
    return isinstance(node, UpstreamModel) or (isinstance(node, Code) and not node.raw_code.strip())


class _Found(NamedTuple):
    nodes: set[str]
    waiting: set[str]  # tests with only some parents selected, which a wider selection may complete


class _Evaluator:
    def __init__(self, manifest: Manifest, selection: Selection, previous: Callable[[], PreviousState]) -> None:
        self.manifest, self.selection, self.previous = manifest, selection, previous
        self._open_selectors: list[str] = []
        self._selector_results: dict[tuple[str, bool], _Found] = {}

    def selected(self) -> Iterable[str]:
        select, exclude, selector = self.selection.select, self.selection.exclude, self.selection.selector
        if selector and (select or exclude):
            raise UsageError(
                f"--selector cannot be combined with --select or --exclude. Use --select selector:{selector}."
            )
        if not (select or exclude):
            selector = selector or self._default_selector()
            return self._named(selector, strict=True).nodes if selector else self.manifest.nodes
        excluded = parse_arguments(exclude)
        if not select:
            return self.manifest.nodes.keys() - self._evaluate(excluded, strict=False).nodes
        included = parse_arguments(select)
        if not included.parts:
            raise UsageError("--select is empty. Leave it out to select everything.")
        return self._evaluate(Combination("difference", [included, excluded]), strict=True).nodes

    def _default_selector(self) -> str | None:
        defaults = [name for name, entry in self.manifest.selectors.items() if entry.get("default") is True]
        if len(defaults) > 1:
            raise UsageError(f"Only one selector can be the default, not {' and '.join(defaults)}.", SELECTORS_FILE)
        return defaults[0] if defaults else None

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.manifest.nodes.values(), self.manifest, self.selection.project_dir, self.previous)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        return self.manifest.children()

    def _evaluate(self, expression: Expression, strict: bool) -> _Found:
        """Where `strict`, a name that matches nothing is an error."""
        if isinstance(expression, Criterion):
            return self._criterion(expression, strict)
        nodes: set[str] = set()
        reached: set[str] = set()  # with the waiting tests
        for position, part in enumerate(expression.parts):
            operator = expression.operator if position else "union"
            found = self._evaluate(part, strict and operator != "difference")
            _COMBINE[operator](nodes, found.nodes)
            _COMBINE[operator](reached, found.nodes | found.waiting)
        waiting = reached - nodes
        mode = self.selection.indirect_selection
        # In selectors.yml each criterion decides alone, so parts never complete each other's tests.
        if waiting and mode in ("cautious", "buildable") and not self._open_selectors:
            nodes |= self._covered(waiting, self._with_ancestors(nodes) if mode == "buildable" else nodes)
        return _Found(nodes, waiting - nodes)

    def _criterion(self, criterion: Criterion, strict: bool) -> _Found:
        if criterion.method == "selector":
            names = fnmatch.filter(self.manifest.selectors, criterion.value) or [criterion.value]
            parts = [self._named(name, strict) for name in names]
            nodes = self._with_relatives(set().union(*(part.nodes for part in parts)), criterion)
            return _Found(nodes, set())
        matched = self._matcher.match(criterion.method, criterion.value)
        if strict and not matched:
            self._matcher.refuse_unmatched_name(criterion.method, criterion.value)
            if self.selection.on_unmatched:
                self.selection.on_unmatched(f"{criterion.method}:{criterion.value}")
        elif not matched and self.selection.on_excluded_nothing:
            self.selection.on_excluded_nothing(criterion.method, criterion.value)
        mode = criterion.indirect_selection or self.selection.indirect_selection
        return self._with_tests(self._with_relatives(matched, criterion), mode)

    def _named(self, name: str, strict: bool) -> _Found:
        if name not in self.manifest.selectors:
            raise UsageError(f"{SELECTORS_FILE} has no selector '{name}'.{suggest(name, self.manifest.selectors)}")
        if name in self._open_selectors:
            cycle = " -> ".join([*self._open_selectors[self._open_selectors.index(name) :], name])
            raise UsageError(f"Selectors refer to each other in a circle: {cycle}.", SELECTORS_FILE)
        if (name, strict) not in self._selector_results:
            self._open_selectors.append(name)
            try:
                expression = parse_definition(self.manifest.selectors[name].get("definition"))
                self._selector_results[name, strict] = self._evaluate(expression, strict)
            except UsageError as error:
                if error.path:
                    raise
                raise UsageError(f"In selector '{name}': {error.message}", SELECTORS_FILE) from None
            self._open_selectors.pop()
        return self._selector_results[name, strict]

    def _with_relatives(self, nodes: set[str], criterion: Criterion) -> set[str]:
        found = set(nodes)
        if criterion.childrens_parents:
            found |= self._with_ancestors(reachable(nodes, self._children.__getitem__))
        if criterion.parents:
            found |= self._with_ancestors(nodes, criterion.parents_depth)
        if criterion.children:
            found.update(reachable(nodes, self._children.__getitem__, criterion.children_depth))
        return found

    def _with_tests(self, nodes: set[str], mode: str) -> _Found:
        if mode == "empty":
            return _Found(nodes, set())
        everything = self.manifest.nodes
        tests = {
            child for parent in nodes for child in self._children[parent] if everything[child].resource_type in _TESTS
        }
        ready = tests if mode == "eager" else self._covered(tests, nodes)
        if mode == "buildable" and ready != tests:
            # A source needs no building, so it holds no test back.
            parents = {parent for test in tests for parent in everything[test].parents}
            sources = {parent for parent in parents if everything[parent].resource_type == "source"}
            ready = self._covered(tests, sources | self._with_ancestors(nodes))
        return _Found(nodes | ready, tests - ready)

    def _covered(self, tests: set[str], nodes: set[str]) -> set[str]:
        return {test for test in tests if nodes.issuperset(self.manifest.nodes[test].parents)}

    def _with_ancestors(self, nodes: Iterable[str], depth: int | None = None) -> set[str]:
        return set(reachable(nodes, lambda unique_id: self.manifest.nodes[unique_id].parents, depth))
