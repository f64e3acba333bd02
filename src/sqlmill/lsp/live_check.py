"""What `check --no-introspect` says of a project, worked out a node at a time and kept up to date through edits."""

from __future__ import annotations

import dataclasses
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from operator import eq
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
from sqlmill.errors import SqlmillError
from sqlmill.files import FileSource
from sqlmill.graph.manifest import Manifest
from sqlmill.graph.nodes import Built, Code, GenericTest, Node, UnitTest
from sqlmill.graph.walking import reachable
from sqlmill.parse.one_file import OneFileParser
from sqlmill.parse.one_yaml_file import OneYamlFileParser
from sqlmill.parse.parser import Parser
from sqlmill.parse.stand_in import StandIn
from sqlmill.project.project import PROJECT_FILE
from sqlmill.sql.analysis.remembering import Remembered, RememberingAnalyzer
from sqlmill.workspace.diagnostics import Diagnostic
from sqlmill.workspace.macros import syntax_errors_in
from sqlmill.workspace.workspace import Workspace

_SEMANTIC = "semantic layer"  # reports in place of a unique_id
_MAY_DEPEND_ON_ENGINE = re.compile(
    r"adapter\.dispatch|disabled|would both be built|does not support|There is no (materialization|strategy)"
)
_log = logging.getLogger(__name__)


class Found(NamedTuple):
    problem: Problem
    severity: Literal["error", "warning", "information"]
    diagnostic: Diagnostic | None = None  # if parsing found it. That knows its column and its fix.
    around: tuple[str, str] | None = None  # the compiled line of a syntax error, before its place and from there on


class LiveCheck:
    """Paths are as messages show them. Methods that yield do one node's work between two yields."""

    def __init__(
        self,
        context: RunContext,
        parser: Parser,
        stored: Mapping[str, CatalogTable],
        memory: dict[str, Remembered],
        stand_in: StandIn | None,
    ) -> None:
        everything, self.stand_in = context.manifest.nodes, stand_in
        self._knows_engine = not stand_in or stand_in.has_right_type
        nodes = with_ancestors(context, everything)
        self.context = dataclasses.replace(context, selected=set(filter(None, map(_checked_id, everything.values()))))
        self.analysing = Analysing(
            self.context, nodes, dict(stored), False, False, partial(RememberingAnalyzer, memory)
        )
        self._parser, self.one_file = parser, OneFileParser(parser)
        self._one_yaml_file = OneYamlFileParser(parser)
        self._macro_files = {file.shown: file for files in parser.files.values() for file in files.macros}
        self._unread_macros = {path for path, file in self._macro_files.items() if not file.project.shown_root}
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
        # The paths whose problems may have changed.
        self.changed = dict.fromkeys([*self._of_parsing, *self._unread_macros, *self._in_file])
        self.semantic = [key for key, node in everything.items() if node.resource_type in SEMANTIC_TYPES]
        self.is_semantic_stale = bool(self.semantic) and self._knows_engine

    def freeing(self) -> Iterator[None]:
        """Once another has taken its place. Cycles would hold all of it until a full collection, which stalls."""
        manifests = self._parser.manifest, self.context.manifest
        for key in list(self.context.manifest.nodes):
            self.analysing.remove(key)
            yield
        parts = (
            part for each in manifests for part in (each.nodes, each.by_name, each.declarations, each.config_calls)
        )
        for part in (self._parser.patches, *parts):
            while part:
                part.popitem()
                yield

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
        self._drop(old)
        return parsed.is_final

    def _drop(self, manifest: Manifest) -> None:
        """A copy that was made for one key. Scopes hold it in cycles, and it would keep `freeing` from any effect."""
        if manifest is not self._parser.manifest and manifest is not self.context.manifest:
            manifest.nodes.clear()
            manifest.by_name.clear()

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
        self.is_semantic_stale |= self._knows_engine and not children.isdisjoint(self.semantic)

    def _path_of(self, unique_id: str) -> str:
        return self.context.workspace.shown_path(self.context.manifest.nodes[unique_id])

    def checking(self, path: str) -> Iterator[None]:
        """Bring a file's problems up to date."""
        if path in self._unread_macros:
            self._unread_macros.remove(path)
            self.set_report(path, self._macro_syntax(path, self.context.workspace.project.files))
        for key in [*self._in_file.get(path, ()), *self._reports.get(path, ())]:
            yield from self._analysing([key])
            if key in self._unreported:
                self._unreported.remove(key)
                with _logging_faults(key):
                    self.set_report(key, self._report_on(self.context.manifest.nodes[key]))
                yield
        self.changed.pop(path, None)

    def _macro_syntax(self, path: str, files: FileSource) -> list[Found]:
        try:
            errors = syntax_errors_in(files.read_text(self._macro_files[path].full_path, path), path)
        except SqlmillError:  # parsing tells of a file that cannot be read
            errors = []
        return [self._masked(found_of(error)) for error in errors]

    def _report_on(self, node: Node) -> list[Found]:
        analysed, report = self.analysing.found, CheckReport([], [], [], {})
        if not (self._knows_engine and _checked_id(node)) or self.is_broken(node) or self._plain_tests.is_right(node):
            return []
        if (error := analysed.errors.get(node.unique_id)) and self._parser.diagnostics.failed_macro_in(error.message):
            return []  # the macro's own file shows why it is missing
        self._checking.add_node(node, report)
        found = self._found_in(report)
        if (wrong := analysed.syntax_errors.get(node.unique_id)) and wrong.offset is not None:
            sql = analysed.sql[node.unique_id]
            around = sql[: wrong.offset].rpartition("\n")[2], sql[wrong.offset :].partition("\n")[0]
            found = [each._replace(around=around) if each.problem.kind == "syntax error" else each for each in found]
        is_own = node.package_name == self.context.workspace.project.name and not isinstance(node, GenericTest)
        if report.unchecked and is_own and (failure := self._checking.problems.not_understood(node)):
            found.append(self._masked(Found(failure, "information")))
        return found

    def _found_in(self, report: CheckReport) -> list[Found]:
        errors = [self._masked(Found(problem, "error")) for problem in report.errors]
        return errors + [self._masked(Found(problem, "warning")) for problem in report.warnings]

    def _masked(self, found: Found) -> Found:
        return found._replace(problem=replace(found.problem, message=self.context.reporter.mask(found.problem.message)))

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
            self._explained[path] = self._listed(workspace)
        return self._explained[path]

    def _listed(self, workspace: Workspace) -> list[Found]:
        return [
            self._masked(Found(as_problem(each), "error" if is_error else "warning", each))
            for each, is_error in listed(workspace)
            if self._knows_engine or not _MAY_DEPEND_ON_ENGINE.search(each.message)
        ]

    def found_in(self, path: str) -> list[Found]:
        reported = (each for found in self._reports.get(path, {}).values() for each in found)
        return _distinct([*reported, *self.found_by_parsing(path)])

    def found_in_edited(self, path: str, files: FileSource) -> list[Found] | None:
        """What a file's new text shows by itself, until a whole parse takes it up. None but for YAML and macros.

        What was found through the project's SQL stays, unless its line is among those that were edited.
        """
        workspace, found = self.context.workspace, list[Found]()
        if path in self._macro_files:
            found += self._macro_syntax(path, files)
        elif is_yaml(path):
            with _logging_faults(path):
                found += self._listed(parsed := self._one_yaml_file.parse(workspace, path, files))
                self._drop(parsed.manifest)
        else:
            return None
        earlier = [each for reported in self._reports.get(path, {}).values() for each in reported]
        with suppress(SqlmillError):
            old, new = (
                each.read_text(workspace.project.root / path, path) for each in (workspace.project.files, files)
            )
            found[:0] = _moved((each for each in earlier if not each.diagnostic), old, new)
        return _distinct(found)


def is_yaml(path: str) -> bool:
    return path.lower().endswith((".yml", ".yaml"))


def found_of(error: SqlmillError) -> Found:
    diagnostic = Diagnostic.of("error", "MainEncounteredError", error.at(PROJECT_FILE))
    return Found(as_problem(diagnostic), "error", diagnostic)


def _distinct(found: Iterable[Found]) -> list[Found]:
    """A mistake in a macro is found by each of its callers, which later lines name."""
    by_place = {(each.problem.line, each.problem.message.partition("\n")[0]): each for each in found}
    return [by_place[key] for key in sorted(by_place)]


def _moved(found: Iterable[Found], old_text: str, new_text: str) -> Iterator[Found]:
    """Those above the first line that differs or below the last, each at its new line."""
    old, new = old_text.split("\n"), new_text.split("\n")
    above, below = (sum(takewhile(bool, map(eq, old[::step], new[::step]))) for step in (1, -1))
    for each in found:
        if each.problem.line <= above:
            yield each
        elif each.problem.line > len(old) - below:
            yield each._replace(problem=replace(each.problem, line=max(1, each.problem.line + len(new) - len(old))))


@contextmanager
def _logging_faults(name: str) -> Iterator[None]:
    """A fault of sqlmill's in one node must not end the checking of the others."""
    try:
        yield
    except Exception:
        _log.exception("%s could not be checked.", name)


def _checked_id(node: Node) -> str | None:
    is_empty = isinstance(node, Code) and not node.raw_code.strip()
    return node.unique_id if node.resource_type in REPORTED_TYPES and not is_empty else None
