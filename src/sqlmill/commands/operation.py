"""run-operation."""

from __future__ import annotations

from collections.abc import Mapping

from sqlmill.commands.compiling import inline_node
from sqlmill.commands.journal import LastRun, recorded_session
from sqlmill.commands.session import Outcome
from sqlmill.context.scope import operation_scope
from sqlmill.errors import UsageError, suggest
from sqlmill.events import Listener, Note
from sqlmill.graph.results import Result
from sqlmill.project.options import Options
from sqlmill.run.attempt import Stopwatch, attempt
from sqlmill.run.compiler import Compiler
from sqlmill.workspace.macros import UserMacro


def run_operation(
    macro: str | None,
    options: Options | None = None,
    *,
    args: Mapping[str, object] | None = None,
    sql: str | None = None,
    listener: Listener | None = None,
) -> Outcome:
    """Call a macro, or run SQL. What it writes is committed if it succeeds."""
    if (macro is None) == (sql is None):
        raise UsageError("Give a macro's name, or --sql.")
    arguments = {"macro": macro, "args": dict(args or {}), "sql": sql}
    with recorded_session("run-operation", options, listener, LastRun(args=arguments)) as (session, journal):
        journal.plan(session.workspace, [])
        node = inline_node(session, sql or "")
        context = session.context
        macros = context.workspace.macros
        package, _, name = (macro or "").rpartition(".")
        places = [package] if package else [macros.root, *macros.packages, "dbt"]
        found = next(filter(None, (macros.find_in(place, name) for place in places)), None)
        if macro and found is None:
            known = [*macros.builtins, *(name for place in places for name in macros.packages.get(place, ()))]
            raise UsageError(f"No macro named '{macro}' was found.{suggest(name, known)}")
        if isinstance(found, UserMacro):
            node.name, node.unique_id, node.resource_type = name, found.node.unique_id, "macro"
            node.package_name, node.original_file_path = found.node.package_name, found.node.original_file_path

        def work(stopwatch: Stopwatch) -> Result:
            scope = operation_scope(context, node.package_name, found.node if isinstance(found, UserMacro) else None)
            if found:
                scope.bind(found)(**args or {})
            else:
                scope.connection.execute(Compiler(context, write_files=False).compile(node).sql, 0)
            return Result(node=node, status="success", failures=0)

        result = attempt(context, node, work)
        if result.error:
            result.failures = 1
            session.reporter.emit(Note("error", str(result.error), "RunningOperationCaughtError"))
        return journal.end(session.conclude([result], arguments=arguments))
