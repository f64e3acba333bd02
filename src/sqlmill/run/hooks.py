"""on-run-start and on-run-end."""

from __future__ import annotations

from typing import Any

from sqlmill.context.macro_scope import Overrides
from sqlmill.context.results import AttributeDict
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import scope_for
from sqlmill.events import NodeFinished, NodeStarted
from sqlmill.graph.nodes import Built, Hook, Json, as_dict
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


class _Record(AttributeDict):
    def to_dict(self, **options: object) -> Json:
        return {key: _as_plain(value) for key, value in self.items()}


class _Config(_Record):
    def __missing__(self, key: str) -> None:
        """As in dbt, a config that a node lacks is none."""
        if key.startswith("_") or key in ("isoformat", "jinja_pass_arg"):
            raise KeyError(key)


def _as_plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_plain(item) for item in value]
    if isinstance(value, _Record):
        return value.to_dict()
    return value.isoformat().replace("+00:00", "Z") if hasattr(value, "isoformat") else value


def end_of_run_names(results: list[Result]) -> Json:
    built = [r.node for r in results if isinstance(r.node, Built) and r.node.relation_name and r.status == "success"]
    places = list(dict.fromkeys((node.database, node.schema) for node in built))
    records = [
        _Record(
            node=_Record(
                as_dict(result.node),
                identifier=getattr(result.node, "identifier", None),
                config=_Config(as_dict(result.node.config)),
            ),
            timing=[_Record(name=t.name, started_at=t.started_at, completed_at=t.completed_at) for t in result.timing],
            **{key: getattr(result, key) for key in ("status", "message", "failures", "execution_time", "thread_id")},
            adapter_response=dict(result.adapter_response),
            batch_results=result.batch_results,
        )
        for result in results
    ]
    return {
        "results": records,
        "database_schemas": places,
        "schemas": list(dict.fromkeys(s for _, s in places)),
    }
