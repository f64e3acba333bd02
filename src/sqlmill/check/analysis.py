"""Compiling and analysing a project in one pass, parents first, without building anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from sqlmill.check.dry_run import Doubts, Rehearsal
from sqlmill.check.inputs import Inputs, with_ancestors
from sqlmill.check.stored import stored_tables
from sqlmill.context.scope import Scope, scope_for
from sqlmill.engines.connection import CatalogTable
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.events import Event, Statement
from sqlmill.graph.nodes import Code, GenericTest
from sqlmill.run.compiler import Compiler
from sqlmill.run.hooks import hooks_of
from sqlmill.sql.analysis.project import Analyzer
from sqlmill.sql.analysis.values import NodeAnalysis
from sqlmill.workspace.invocation import Invocation


class Study(Struct):
    """All by unique_id."""

    analysis: dict[str, NodeAnalysis]
    stored: dict[str, CatalogTable]
    inputs: Inputs
    connected: bool
    sql: dict[str, str] = {}  # each node's own, without the ephemeral models that it reads
    doubts: dict[str, Doubts] = {}
    errors: dict[str, SqlmillError] = {}  # mistakes in Jinja and in seeds
    syntax_errors: dict[str, DatabaseError] = {}  # by the engine's own parser; `offset` is in `sql`

    def is_sure(self, unique_id: str) -> bool:
        """Whether the node's SQL is what a run would send."""
        return unique_id in self.sql and not self.doubts[unique_id].provisional


def study(invocation: Invocation, unique_ids: Iterable[str], connect: bool = True, keep_sql: bool = False) -> Study:
    """Work out these nodes and their ancestors. `keep_sql` also does what `compile` does with their SQL.

    If the database cannot be reached, a warning says so, and YAML stands in for it.
    """
    nodes = with_ancestors(invocation, unique_ids)
    stored: dict[str, CatalogTable] = {}
    if connect:
        try:
            stored = stored_tables(invocation, nodes)[0]
        except DatabaseError as error:
            connect = False
            text = f"The database cannot be reached, so sources have only their YAML columns. {error.message}"
            invocation.reporter.warn("DatabaseUnreachable", text)
    inputs = Inputs(invocation, stored, connect)
    code = {node.unique_id: node for node in nodes if isinstance(node, Code)}
    analyzer = Analyzer(
        invocation.engine.name, [inputs.query(node, None) for node in code.values()], inputs.relations(nodes)
    )
    found = Study(analyzer.results, stored, inputs, connect, errors=dict(inputs.seed_errors))
    rehearsal, compiler = Rehearsal(invocation, inputs, analyzer, stored, connect), _CompilerOnce(invocation)
    parser = invocation.database.connection() if connect else None
    with _rehearsing(invocation, rehearsal):
        for hook in hooks_of(invocation, "on-run-start"):  # never sent, but packages set themselves up in them
            rehearsal.start(hook)
            with suppress(SqlmillError):
                compiler.render(scope_for(invocation, hook), hook)
        for query in analyzer.parents_first():
            node, unique_id = code[query.unique_id], query.unique_id
            doubts = found.doubts[unique_id] = rehearsal.start(node)
            scope = scope_for(invocation, node)
            try:
                sql = compiler.render(scope, node)
            except SqlmillError as error:
                if node.config.get("incremental_strategy") == "microbatch":
                    doubts.provisional = "needs a batch"
                doubts.unknown = doubts.unknown or doubts.provisional
                if not doubts.unknown:
                    found.errors[unique_id] = error
            else:
                if keep_sql:
                    with suppress(SqlmillError):  # an ephemeral parent's, which is recorded as its own
                        compiler.compile(node, scope)
                if node.language == "sql":
                    found.sql[unique_id] = sql
            query = replace(query, sql=found.sql.get(unique_id), provisional=bool(doubts.provisional))
            analyzer.add(query)
            if parser and _needs_parser(found, node) and (wrong := parser.syntax_error(found.sql[unique_id])):
                found.syntax_errors[unique_id] = wrong
                analyzer.add(replace(query, provisional=True))  # sqlglot accepts some SQL that means nothing
    return found


def _needs_parser(found: Study, node: Code) -> bool:
    """Asking may cost a round trip, which the many tests that macros write are seldom worth."""
    if not found.is_sure(node.unique_id) or node.resource_type == "analysis":
        return False
    if isinstance(node, GenericTest):
        return found.analysis[node.unique_id].parse_failure is not None
    return not found.inputs.has_custom_materialization(node)  # its text need not be a statement


class _CompilerOnce(Compiler):
    """Inlining an ephemeral model must not render it again, in the name of another node."""

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._rendered: dict[str, tuple[str, dict[str, None]] | None] = {}

    def render(self, scope: Scope, node: Code) -> str:
        if node.unique_id not in self._rendered:
            self._rendered[node.unique_id] = None
            self._rendered[node.unique_id] = super().render(scope, node), scope.ephemerals
        if (rendered := self._rendered[node.unique_id]) is None:
            raise SqlmillError(f"'{node.name}' was not compiled.")
        sql, scope.ephemerals = rendered
        return sql


@contextmanager
def _rehearsing(invocation: Invocation, rehearsal: Rehearsal) -> Iterator[None]:
    """What macros log is about a run that is not taking place, so only their statements are passed on."""
    reporter = invocation.reporter
    database, options, listeners = invocation.database, invocation.options, reporter.listeners

    def statements_only(event: Event) -> None:
        for listener in listeners if isinstance(event, Statement) else ():
            listener(event)

    invocation.database, invocation.options = rehearsal, replace(options, introspect=True)
    reporter.listeners = [statements_only]
    try:
        yield
    finally:
        invocation.database, invocation.options, reporter.listeners = database, options, listeners
