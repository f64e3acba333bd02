"""What `check --no-introspect` says of a project, worked out a node at a time and kept up to date through edits."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sqlmill.check.analysis import Analysing
from sqlmill.check.inputs import with_ancestors
from sqlmill.check.plain_tests import PlainTests
from sqlmill.check.problems import Problem
from sqlmill.check.slips import listed
from sqlmill.commands.check import REPORTED_TYPES, SEMANTIC_TYPES, Checking, CheckReport, as_problem
from sqlmill.context.run_context import RunContext
from sqlmill.engines.catalog import CatalogTable
from sqlmill.files import FileSource
from sqlmill.graph.nodes import Built, Code, GenericTest, Node, UnitTest
from sqlmill.graph.walking import reachable
from sqlmill.parse.one_file import OneFileParser
from sqlmill.parse.parser import Parser
from sqlmill.project.project import PROJECT_FILE
from sqlmill.sql.analysis.remembering import Remembered, RememberingAnalyzer
from sqlmill.workspace.diagnostics import Diagnostic

_SEMANTIC = "semantic layer"  # reports in place of a unique_id
_log = logging.getLogger(__name__)


class Found(NamedTuple):
    problem: Problem
    severity: Literal["error", "warning", "information"]
    diagnostic: Diagnostic | None = None  # if parsing found it. That knows its column and its fix.


class LiveCheck:
    """Paths are as messages show them. Methods that yield do one node's work between two yields."""

    def __init__(
        self, context: RunContext, parser: Parser, stored: Mapping[str, CatalogTable], memory: dict[str, Remembered]
    ) -> None:
        everything = context.manifest.nodes
        nodes = with_ancestors(context, everything)
        self.context = dataclasses.replace(context, selected=set(filter(None, map(_checked_id, everything.values()))))
        self.analysing = Analysing(
            self.context, nodes, dict(stored), False, False, partial(RememberingAnalyzer, memory)
        )
        self.one_file, self._failed_macro_in = OneFileParser(parser), parser.diagnostics.failed_macro_in
        self._checking = Checking(self.context, self.analysing.found)
        self._plain_tests = PlainTests(self.context, self.analysing.found.analysis)
        self._children = {key: set(children) for key, children in context.manifest.children().items()}
        self._in_file: dict[str, dict[str, None]] = {}  # the nodes that a file holds or describes
        nodes += (node for node in everything.values() if isinstance(node, UnitTest))
        for node in nodes:
            self._index(node)
        # A stale node must be analysed again. An unsure one is stale, or has an ancestor that is.
        self._stale = {node.unique_id for node in nodes}
        self._unsure, self._unreported = set(self._stale), set[str]()
        self._reports: dict[str, dict[str, list[Found]]] = {}  # by path, and by the node that has the problems
        self._reported_in: dict[str, set[str]] = {}  # the paths, by node
        self._of_parsing: dict[str, list[Diagnostic]] = {}
        self._explained: dict[str, list[Found]] = {}
        self._group_diagnostics()
        self.changed = dict.fromkeys([*self._of_parsing, *self._in_file])  # paths whose problems may have
        self.semantic = [key for key, node in everything.items() if node.resource_type in SEMANTIC_TYPES]
        self.is_semantic_stale = bool(self.semantic)

    def _index(self, node: Node) -> None:
        workspace = self.context.workspace
        self._in_file.setdefault(workspace.shown_path(node), {})[node.unique_id] = None
        if isinstance(node, Built) and node.patch_path:
            package, _, path = node.patch_path.partition("://")
            self._in_file.setdefault(workspace.packages[package].shown(path), {})[node.unique_id] = None

    def _group_diagnostics(self) -> list[str]:
        """Returns the paths for which parsing now says something else."""
        workspace, before = self.context.workspace, self._of_parsing
        self._of_parsing = {}
        for each in workspace.diagnostics:
            node = workspace.manifest.nodes.get(each.node or "")
            path = each.path or (workspace.shown_path(node) if node else PROJECT_FILE)
            self._of_parsing.setdefault(path, []).append(each)
        self._broken = {each.node for each in workspace.diagnostics if each.severity == "error"}
        return [path for path in before | self._of_parsing if before.get(path) != self._of_parsing.get(path)]

    def nodes_in(self, path: str) -> list[Node]:
        return [self.context.manifest.nodes[key] for key in self._in_file.get(path, ())]

    def code_in(self, path: str) -> Code | None:
        """The node whose SQL the file holds, if there is just one."""
        nodes = self.nodes_in(path) if self.one_file.takes(path) else []
        return nodes[0] if len(nodes) == 1 and isinstance(nodes[0], Code) else None

    def is_broken(self, node: Node) -> bool:
        return node.unique_id in self._broken

    def edit(self, path: str, files: FileSource) -> bool:
        """Take the new text of a file that `one_file` takes. Returns whether the rest of the parse still holds."""
        old, parsed = self.context.manifest, self.one_file.parse(self.context.workspace, path, files)
        self.context = dataclasses.replace(self.context, workspace=parsed.workspace)
        self.analysing.change(self.context, parsed.nodes)
        self._checking = Checking(self.context, self.analysing.found, self._checking.problems.yaml_files)
        for changed in self._group_diagnostics():
            self._explained.pop(changed, None)
            self.changed[changed] = None
        for node in parsed.nodes:
            self._index(node)
            self._children.setdefault(node.unique_id, set())
            for parent in old.nodes.get(node.unique_id, node).parents:
                self._children[parent].discard(node.unique_id)
            for parent in node.parents:
                self._children[parent].add(node.unique_id)
            self._stale.add(node.unique_id)
        edited = [node.unique_id for node in parsed.nodes]
        self._unsure.update(reachable(edited, lambda key: self._children[key] - self._unsure))
        self._unreported.update(self._in_file.get(path, ()))
        self.changed[path] = None
        return parsed.is_final

    def analyse(self, unique_ids: Iterable[str]) -> None:
        """Bring these nodes and their ancestors up to date."""
        for _ in self._analysing(unique_ids):
            pass

    def _analysing(self, unique_ids: Iterable[str]) -> Iterator[None]:
        pending, entered = list(unique_ids), set[str]()
        while pending:
            key = pending[-1]
            if key in self._unsure and key not in entered:
                entered.add(key)  # so that a cycle ends
                pending += [parent for parent in self.context.manifest.nodes[key].parents if parent not in entered]
                continue
            self._unsure.discard(pending.pop())
            if key in self._stale:
                self._stale.remove(key)
                with _logging_faults(key):
                    self._analyse_one(self.context.manifest.nodes[key])
                yield

    def _analyse_one(self, node: Node) -> None:
        key, analyzer = node.unique_id, self.analysing.analyzer
        self._unreported.add(key)
        self.changed[self._path_of(key)] = None
        if key not in analyzer.queries or self._plain_tests.is_right(node):
            return
        before = analyzer.names.get(key), analyzer.shapes.get(key)
        self.analysing.add(key)
        children = self._children[key] & self._unsure  # in a cycle, one is already done
        if before == (analyzer.names[key], analyzer.shapes[key]):
            # A unit test is held to more of its model than a child sees, such as the other branch.
            children = {child for child in children if isinstance(self.context.manifest.nodes[child], UnitTest)}
        self._stale |= children
        self.changed |= dict.fromkeys(map(self._path_of, children))
        self.is_semantic_stale |= not children.isdisjoint(self.semantic)

    def _path_of(self, unique_id: str) -> str:
        return self.context.workspace.shown_path(self.context.manifest.nodes[unique_id])

    def checking(self, path: str) -> Iterator[None]:
        """Bring a file's problems up to date."""
        for key in [*self._in_file.get(path, ()), *self._reports.get(path, ())]:
            yield from self._analysing([key])
            if key in self._unreported:
                self._unreported.remove(key)
                with _logging_faults(key):
                    self.set_report(key, self._report_on(self.context.manifest.nodes[key]))
                yield
        self.changed.pop(path, None)

    def _report_on(self, node: Node) -> list[Found]:
        analysed, report = self.analysing.found, CheckReport([], [], [], {})
        if not _checked_id(node) or self.is_broken(node) or self._plain_tests.is_right(node):
            return []
        if (error := analysed.errors.get(node.unique_id)) and self._failed_macro_in(error.message):
            return []  # the macro's own file shows why it is missing
        self._checking.add_node(node, report)
        found = self._found_in(report)
        is_own = node.package_name == self.context.workspace.project.name and not isinstance(node, GenericTest)
        if report.unchecked and is_own and (failure := self._checking.problems.not_understood(node)):
            found.append(Found(self._masked(failure), "information"))
        return found

    def _found_in(self, report: CheckReport) -> list[Found]:
        errors = [Found(self._masked(problem), "error") for problem in report.errors]
        return errors + [Found(self._masked(problem), "warning") for problem in report.warnings]

    def _masked(self, problem: Problem) -> Problem:
        return replace(problem, message=self.context.reporter.mask(problem.message))

    def semantic_report(self) -> list[Found]:
        """It may take seconds and changes nothing, so another thread may call it."""
        report = CheckReport([], [], [], {})
        self._checking.add_semantic(self.semantic, report)
        return self._found_in(report)

    def set_report(self, owner: str, found: list[Found]) -> None:
        for path in self._reported_in.pop(owner, ()):
            del self._reports[path][owner]
            self.changed[path] = None
        for each in found:
            self._reports.setdefault(each.problem.path, {}).setdefault(owner, []).append(each)
            self._reported_in.setdefault(owner, set()).add(each.problem.path)
            self.changed[each.problem.path] = None

    def set_semantic_report(self, found: list[Found]) -> None:
        self.set_report(_SEMANTIC, found)

    def found_by_parsing(self, path: str) -> list[Found]:
        if path not in self._of_parsing:
            return []
        if path not in self._explained:
            workspace = dataclasses.replace(self.context.workspace, diagnostics=tuple(self._of_parsing[path]))
            self._explained[path] = [
                Found(self._masked(as_problem(each)), "error" if is_error else "warning", each)
                for each, is_error in listed(workspace)
            ]
        return self._explained[path]

    def found_in(self, path: str) -> list[Found]:
        reported = (each for found in self._reports.get(path, {}).values() for each in found)
        # A mistake in a macro is found by each of its callers.
        distinct = {
            (each.problem.line, each.problem.message): each for each in (*reported, *self.found_by_parsing(path))
        }
        return [distinct[key] for key in sorted(distinct)]


@contextmanager
def _logging_faults(unique_id: str) -> Iterator[None]:
    """A fault of sqlmill's in one node must not end the checking of the others."""
    try:
        yield
    except Exception:
        _log.exception("%s could not be checked.", unique_id)


def _checked_id(node: Node) -> str | None:
    is_empty = isinstance(node, Code) and not node.raw_code.strip()
    return node.unique_id if node.resource_type in REPORTED_TYPES and not is_empty else None
