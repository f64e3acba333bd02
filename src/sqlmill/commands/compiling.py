"""The commands that show a node's SQL or its rows, and write nothing to the database."""

from __future__ import annotations

from itertools import islice

from sqlmill.commands.protection import refuse_second_database_file
from sqlmill.commands.session import Outcome, Session, open_session
from sqlmill.context.results import open_seed
from sqlmill.context.scope import scope_for
from sqlmill.errors import UsageError
from sqlmill.events import Listener, NodeShown
from sqlmill.graph.nodes import Code, Node, Seed, Source
from sqlmill.graph.results import Result, Rows
from sqlmill.parse.queries import query_node
from sqlmill.parse.relation_configs import follow_relations
from sqlmill.project.options import Options
from sqlmill.run.attempt import attempt
from sqlmill.run.compiler import Compiler
from sqlmill.run.execution import Execution

COMPILED_TYPES = ("model", "seed", "snapshot", "test", "analysis", "operation", "function")


def compile(options: Options | None = None, *, inline: str | None = None, listener: Listener | None = None) -> Outcome:
    """Write each node's SQL under target/compiled. It is also in `result.node.compiled_code`."""
    with open_session("compile", options, listener) as session:
        if inline is not None:
            node = inline_node(session, inline)
            Compiler(session.context, write_files=False).compile(node)
            node = session.context.outputs.added_to(node)
            results, interrupted = [Result(node=node, status="success")], False
        else:
            selected = session.select(COMPILED_TYPES)
            execution = Execution(session.context, selected)
            results, interrupted = execution.compile(), execution.was_interrupted
        # As in dbt, an ephemeral model has no result of its own.
        kept = [result for result in results if result.error or not result.node.is_ephemeral]
        outcome = session.conclude(kept, interrupted)
        for result in [] if interrupted else results:
            if result.error:
                raise result.error
            if inline is not None or _is_named(session, result.node):
                session.reporter.emit(NodeShown(result))
        return outcome


def _is_named(session: Session, node: Node) -> bool:
    return any(node.name == word.partition(".v")[0] for text in session.options.select for word in text.split())


def inline_node(session: Session, sql: str) -> Code:
    session.select(())
    return query_node(session.workspace, sql, "inline_query", "--inline")


def show(
    options: Options | None = None,
    *,
    inline: str | None = None,
    limit: int = 5,
    cte: str | None = None,
    listener: Listener | None = None,
) -> Outcome:
    """Run a node's query, or one CTE of it. The rows are in `result.preview`; a negative limit gives all."""
    with open_session("show", options, listener, read_only=True) as session:
        refuse_second_database_file(session.workspace)
        nodes: list[Node]
        if inline is not None:
            nodes = [inline_node(session, inline)]
        elif session.options.select or session.options.selector:
            nodes = [session.manifest.nodes[key] for key in sorted(session.select((*COMPILED_TYPES, "source")))]
            # A model's tests come with it, and are not what was asked for.
            nodes = [n for n in nodes if n.resource_type != "test" or _is_named(session, n)] or nodes
        else:
            raise UsageError("Say what to show, with --select or --inline.")
        results = [preview_of(session, node, None if limit < 0 else limit, cte) for node in nodes]
        outcome = session.conclude(results)
        for result in results:
            if result.error:
                raise result.error
            session.reporter.emit(NodeShown(result))
        return outcome


def preview_of(session: Session, node: Node, limit: int | None, cte: str | None, write_files: bool = True) -> Result:
    context = session.context

    def rows() -> Rows:
        if isinstance(node, Seed):
            with open_seed(context, node) as seed:
                return Rows([column.name for column in seed.columns], list(map(tuple, islice(seed.rows(), limit))))
        if isinstance(node, Source):
            if cte:
                raise UsageError("--cte is for a query, and this is a source.")
            connection = scope_for(context, node).connection
            response = connection.preview(f"select * from {context.relation_to_read(node)}", limit)
            return Rows(response.columns, response.rows)
        assert isinstance(node, Code)
        if node.language != "sql":
            raise UsageError("Only SQL can be shown, and this is a Python model.")
        scope = scope_for(context, follow_relations(context, node))
        sql = Compiler(context, write_files and node.resource_type != "sql_operation").compile(node, scope).sql
        if cte:
            from sqlmill.sql.analysis.ctes import select_cte

            sql = select_cte(sql, cte, context.engine.dialect.name)
        header = node.config.get("sql_header")
        if scope.follows("get_show_sql", "get_limit_subquery_sql", "get_limit_sql"):
            response = scope.connection.execute(str(scope.call("get_show_sql", sql, header, limit)), limit)
            return Rows(response.columns, response.rows)
        if header:
            scope.connection.execute(header)
        response = scope.connection.preview(sql, limit)
        return Rows(response.columns, response.rows)

    return attempt(context, node, lambda stopwatch: Result(node=node, status="success", preview=rows()))
