"""Compiling and analysing a project in one pass, parents first, without building anything."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from sqlmill.check.branches import Branch, Rendering
from sqlmill.check.dry_run import DryRunDatabase, Uncertainty
from sqlmill.check.inputs import Inputs, with_ancestors
from sqlmill.check.stored import stored_tables
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope, scope_for
from sqlmill.engines.catalog import CatalogTable
from sqlmill.errors import DatabaseError, SqlmillError
from sqlmill.graph.nodes import Code, GenericTest, Node
from sqlmill.run.compiler import Compiler
from sqlmill.run.hooks import hooks_of
from sqlmill.sql.analysis.project import Analyzer
from sqlmill.sql.analysis.punctuation import wrong_punctuation
from sqlmill.sql.analysis.values import NodeAnalysis, Query, Relation

_AT_ONCE = 64


class ProjectAnalysis(Struct):
    """All by unique_id."""

    analysis: dict[str, NodeAnalysis]
    stored: dict[str, CatalogTable]
    inputs: Inputs
    connected: bool
    other_branch: Callable[[str], Branch | None]  # of an incremental model, if its SQL differs from run to run
    sql: dict[str, str] = {}  # each node's own, without the ephemeral models that it reads
    uncertainty: dict[str, Uncertainty] = {}
    errors: dict[str, SqlmillError] = {}  # mistakes in Jinja and in seeds
    syntax_errors: dict[str, DatabaseError] = {}  # sure ones; `offset` is in `sql`

    def is_sure(self, unique_id: str) -> bool:
        """Whether the node's SQL is what a run would send."""
        return unique_id in self.sql and not self.uncertainty[unique_id].provisional


def analyze_project(
    context: RunContext, unique_ids: Iterable[str], connect: bool = True, keep_sql: bool = False
) -> ProjectAnalysis:
    """Work out these nodes and their ancestors. `keep_sql` also does what `compile` does with their SQL."""
    analysing = start_analysing(context, unique_ids, connect, keep_sql)
    for level in analysing.analyzer.levels():
        analysing.add_all(level)
    return analysing.found


def start_analysing(context: RunContext, unique_ids: Iterable[str], connect: bool, keep_sql: bool = False) -> Analysing:
    """Ready for these nodes and their ancestors, with none of them compiled yet.

    If the database cannot be reached, a warning says so, and YAML stands in for it.
    """
    nodes = with_ancestors(context, unique_ids)
    stored: dict[str, CatalogTable] = {}
    if connect:
        try:
            stored = stored_tables(context, nodes)[0]
        except DatabaseError as error:
            connect = False
            text = f"The database cannot be reached, so sources have only their YAML columns. {error.message}"
            context.reporter.warn("DatabaseUnreachable", text)
    return Analysing(context, nodes, stored, connect, keep_sql)


class Analysing:
    """`analyze_project`, a node at a time, for a caller that chooses the order or has a node that changed."""

    def __init__(
        self,
        context: RunContext,
        nodes: list[Node],
        stored: dict[str, CatalogTable],
        connect: bool,
        keep_sql: bool,
        new_analyzer: Callable[[str, list[Query], list[Relation]], Analyzer] = Analyzer,
    ) -> None:
        inputs = Inputs(context, stored, connect)
        self._code = {node.unique_id: node for node in nodes if isinstance(node, Code)}
        queries = [inputs.query(node, None) for node in self._code.values()]
        self.analyzer = new_analyzer(context.engine.dialect.name, queries, inputs.relations(nodes))
        self.found = ProjectAnalysis(
            self.analyzer.results, stored, inputs, connect, self._other_branch, errors=dict(inputs.seed_errors)
        )
        self._branches: dict[str, Branch | None] = {}
        self.database = DryRunDatabase(context, inputs, self.analyzer, stored, connect)
        self._parser, self._keep_sql = context.database.connection() if connect else None, keep_sql
        self.context = _dry_run(context, self.database)
        self._compiler = _CompilerOnce(self.context)
        for hook in hooks_of(context, "on-run-start"):  # never sent, but packages set themselves up in them
            self.database.start(hook)
            with suppress(SqlmillError):
                self._compiler.render(scope_for(self.context, hook), hook)

    def change(self, context: RunContext, nodes: Iterable[Code]) -> None:
        """Go on with a project in which these nodes are new or edited. Each is then to be added again."""
        self.context = _dry_run(context, self.database)
        self._compiler = _CompilerOnce(self.context)
        for node in nodes:
            self._code[node.unique_id] = node
            self.analyzer.queries[node.unique_id] = self.found.inputs.query(node, None)

    def _forget(self, unique_id: str) -> None:
        """What adding the node has left behind, other than its columns."""
        found = self.found
        for known in (
            found.sql,
            found.errors,
            found.syntax_errors,
            found.uncertainty,
            self._compiler.rendered,
            self._branches,
        ):
            known.pop(unique_id, None)

    def remove(self, unique_id: str) -> None:
        self._forget(unique_id)
        for known in (self._code, self.analyzer.queries, self.analyzer.relations):
            known.pop(unique_id, None)

    def add(self, unique_id: str) -> None:
        """After its parents. It replaces what was known of the node."""
        self.add_all([unique_id])

    def add_all(self, unique_ids: Sequence[str]) -> None:
        """Of nodes that do not read each other. Each step is taken for many at once, which is much faster."""
        found = self.found
        for start in range(0, len(unique_ids), _AT_ONCE):
            queries = {key: self._render(key) for key in unique_ids[start : start + _AT_ONCE]}
            texts = {key: query.sql for key, query in queries.items() if query.sql is not None}
            sent = {key: sql for key, sql in texts.items() if found.is_sure(key) and self._is_statement(key)}
            # Asking may cost a round trip, which the many tests that macros write are seldom worth.
            tests = {key: sent.pop(key) for key in list(sent) if isinstance(self._code[key], GenericTest)}
            with self._asking_parser(sent) as errors, self.analyzer.parsed_ahead(texts.values()):
                for query in queries.values():
                    self.analyzer.add(query)
            errors |= self._syntax_errors({key: sql for key, sql in tests.items() if found.analysis[key].parse_failure})
            for key, sql in (sent | tests).items():
                if key not in errors and (error := self._wrong_punctuation(sql, found.analysis[key])):
                    errors[key] = error
            found.syntax_errors |= errors
            for key in errors:
                self.analyzer.add(replace(queries[key], provisional=True))  # sqlglot accepts SQL that means nothing

    def _is_statement(self, unique_id: str) -> bool:
        """The text of an analysis, or of a custom materialization, need not be one."""
        node = self._code[unique_id]
        return node.resource_type != "analysis" and not self.found.inputs.has_custom_materialization(node)

    def _syntax_errors(self, texts: dict[str, str]) -> dict[str, DatabaseError]:
        if self._parser and texts:
            answers = self._parser.driver.syntax_errors(list(texts.values()))
        elif texts and (ask := self.context.engine.offline_parser()):
            answers = list(map(ask, texts.values()))
        else:
            return {}
        return {key: error for key, error in zip(texts, answers, strict=True) if error}

    def _wrong_punctuation(self, sql: str, analysis: NodeAnalysis) -> DatabaseError | None:
        """For SQL that no parser of the engine's has refused, as most engines have none to ask."""
        is_dialect_known = bool(self.context.engine.dialect.name)  # or else its quotes and comments are not
        if not (is_dialect_known and (found := wrong_punctuation(sql, self.analyzer.rules, analysis.parse_failure))):
            return None
        error = DatabaseError(found[0])
        error.offset = found[1]
        return error

    @contextmanager
    def _asking_parser(self, texts: dict[str, str]) -> Iterator[dict[str, DatabaseError]]:
        """The errors are there after the block, which must not use the connection."""
        errors: dict[str, DatabaseError] = {}
        if not self._parser:
            yield self._syntax_errors(texts)
            return
        with ThreadPoolExecutor(1) as pool:
            asked = pool.submit(self._syntax_errors, texts)
            yield errors
        errors |= asked.result()

    def _render(self, unique_id: str) -> Query:
        found, compiler = self.found, self._compiler
        node, query = self._code[unique_id], self.analyzer.queries[unique_id]
        self._forget(unique_id)
        uncertainty = found.uncertainty[unique_id] = self.database.start(node)
        scope = scope_for(self.context, node)
        try:
            sql = compiler.render(scope, node)
        except SqlmillError as error:
            if error.message.startswith("connection never acquired"):  # a hosted adapter has none here
                uncertainty.unknown = "asks the adapter what only a connection can tell"
            if node.is_microbatch:
                uncertainty.provisional = "needs a batch"
            uncertainty.unknown = uncertainty.unknown or uncertainty.provisional
            if not uncertainty.unknown:
                found.errors[unique_id] = error
        else:
            if self._keep_sql:
                with suppress(SqlmillError):  # an ephemeral parent's, which is recorded as its own
                    compiler.compile(node, scope)
            if node.language == "sql":
                found.sql[unique_id] = sql
        return replace(query, sql=found.sql.get(unique_id), provisional=bool(uncertainty.provisional))

    def _other_branch(self, unique_id: str) -> Branch | None:
        if unique_id not in self._branches:
            self.add_branches([unique_id])
        return self._branches.get(unique_id)

    def add_branches(self, unique_ids: Iterable[str]) -> None:
        """Of those that are incremental models, once they are added. Only a report needs them."""
        found, has_table = self.found, {}
        for key in unique_ids:
            node, uncertainty = self._code.get(key), found.uncertainty.get(key)
            is_incremental = node is not None and node.materialized == "incremental" and node.language == "sql"
            if is_incremental and uncertainty and uncertainty.has_table is not None:
                has_table[key] = not uncertainty.has_table
        keys = list(has_table)
        for start in range(0, len(keys), _AT_ONCE):
            rendered = ((key, self._render_branch(key, has_table[key])) for key in keys[start : start + _AT_ONCE])
            texts = {key: sql for key, sql in rendered if sql is not None}
            queries = [replace(self.analyzer.queries[key], sql=sql) for key, sql in texts.items()]
            sent = {key: sql for key, sql in texts.items() if self._is_statement(key)}
            with self._asking_parser(sent) as errors, self.analyzer.parsed_ahead(texts.values()):
                analyses = list(map(self.analyzer.in_next_run, queries))
            for (key, sql), analysis in zip(texts.items(), analyses, strict=True):
                error = (errors.get(key) or self._wrong_punctuation(sql, analysis)) if key in sent else None
                self._branches[key] = Branch(has_table[key], Rendering(sql, analysis, error))

    def _render_branch(self, unique_id: str, has_table: bool) -> str | None:
        """Its SQL, if that is sure and is not the same as in the next run."""
        node, sql = self._code[unique_id], None
        uncertainty = self.database.start(node, has_table)
        try:
            sql = Compiler(self.context).render(scope_for(self.context, node), node)
        except SqlmillError as error:  # no mistake: it may refuse a full refresh, or want a var that only one is given
            reason: str | None = uncertainty.unknown or f"stops ({error.message.splitlines()[0].rstrip('.')})"
        else:
            reason = uncertainty.provisional
        self._branches[unique_id] = Branch(has_table, None, reason) if reason else None
        return None if reason or sql == self.found.sql.get(unique_id) else sql


class _CompilerOnce(Compiler):
    """Inlining an ephemeral model must not render it again, in the name of another node."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.rendered: dict[str, tuple[str, dict[str, None]] | None] = {}

    def render(self, scope: Scope, node: Code) -> str:
        if node.unique_id not in self.rendered:
            self.rendered[node.unique_id] = None
            self.rendered[node.unique_id] = super().render(scope, node), scope.ephemerals
        if (rendered := self.rendered[node.unique_id]) is None:
            raise SqlmillError(f"'{node.name}' was not compiled.")
        sql, scope.ephemerals = rendered
        return sql


def _dry_run(context: RunContext, database: DryRunDatabase) -> RunContext:
    """What macros log is about a run that is not taking place, so it goes to no listener."""
    quiet = context.workspace.without_listeners(introspect=True)
    return dataclasses.replace(context, workspace=quiet, database=database)
