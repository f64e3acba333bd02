"""on-run-start and on-run-end."""

from __future__ import annotations

from sqlmill.context.macro_scope import Overrides
from sqlmill.context.records import result_record
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import scope_for
from sqlmill.events import NodeFinished, NodeStarted
from sqlmill.graph.nodes import Built, Hook, Json
from sqlmill.graph.results import Result
from sqlmill.run.attempt import Stopwatch, attempt
from sqlmill.run.compiler import Compiler


def hooks_of(context: RunContext, when: str) -> list[Hook]:
    """Packages' hooks by name, and the root project's last."""
    hooks = [node for node in context.manifest.nodes.values() if isinstance(node, Hook) and when in node.tags]
    return sorted(
        hooks, key=lambda hook: (hook.package_name == context.workspace.project.name, hook.package_name, hook.index)
    )


def run_hooks(compiler: Compiler, hooks: list[Hook], names: Json) -> list[Result]:
    context = compiler.context
    results: list[Result] = []
    compiled: set[str] = set()

    def work(stopwatch: Stopwatch) -> Result:
        scope = scope_for(context, hook, overrides=Overrides(names))
        sql = compiler.compile(hook, scope).sql.strip()
        stopwatch.lap("compile")
        compiled.add(hook.unique_id)
        if sql:
            scope.connection.execute(sql, 0)
        return Result(node=hook, status="success", message=f"{hook.name} passed", failures=0)

    for number, hook in enumerate(hooks, 1):
        if any(result.failed for result in results):
            results.append(
                Result(node=hook, status="skipped", message="Skipped, as an earlier hook failed.", failures=1)
            )
        else:
            context.reporter.emit(NodeStarted(hook, number, len(hooks)))
            results.append(attempt(context, hook, work))
            # As in dbt, this stops the command. At the end of a run it must not, or the results would be lost.
            if (error := results[-1].error) and "on-run-start" in hook.tags and hook.unique_id not in compiled:
                raise error
            results[-1].failures = int(results[-1].failed)
        context.reporter.emit(NodeFinished(results[-1], number, len(hooks)))
    if hooks:
        context.database.forget()  # a hook may have made or dropped anything
    return results


def end_of_run_names(context: RunContext, results: list[Result]) -> Json:
    ran = [result.node for result in results if result.status not in ("error", "fail", "skipped")]
    stores_all = context.options.store_failures
    built = [n for n in ran if isinstance(n, Built) and (n.relation_name or stores_all)]
    places = list(dict.fromkeys((node.database, node.schema) for node in built))
    return {
        "results": [result_record(context, result) for result in results],
        "database_schemas": places,
        "schemas": list(dict.fromkeys(schema for _, schema in places)),
    }
