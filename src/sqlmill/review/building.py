"""Building one side in its scratch schemas, without the effects that a real run has on anything else."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from sqlmill.context.batch import Batch
from sqlmill.context.event_time import as_utc, shift, truncate
from sqlmill.context.macro_scope import Overrides
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope, scope_for
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, TemplateError
from sqlmill.graph.compiled import CompiledNode
from sqlmill.graph.nodes import Built, Code, Json, Model, Node
from sqlmill.graph.results import Result
from sqlmill.parse.relation_configs import follow_relations
from sqlmill.project.config_keys import HOOKS
from sqlmill.review.clock import Clock, pinned_modules
from sqlmill.review.guard import GuardedDatabase, NotRun, StatementLog
from sqlmill.review.hooks import run_on_own_rows
from sqlmill.review.python_models import refuse_if_it_writes
from sqlmill.review.sides import has_rows, keeps_rows
from sqlmill.run.attempt import attempt
from sqlmill.run.compiler import Compiler
from sqlmill.run.materializing import materialize
from sqlmill.run.order import Edges
from sqlmill.run.runner import Runner
from sqlmill.run.scheduler import Scheduler

_WITHOUT_EFFECTS: Json = {
    "pre-hook": [],
    "post-hook": [],
    "grants": {},
    "persist_docs": {},
    "indexes": [],
    "on_error": None,
}
# A table is computed once, however many queries compare it, and an external model would write a file.
_BUILT_AS_TABLES = ("view", "materialized_view", "dynamic_table", "interactive_table", "external")

_PLACE = re.compile("location|path", re.I)


def in_parallel(
    context: RunContext, children: Edges, unique_ids: Collection[str], work: Callable[[Node], Result]
) -> dict[str, Result]:
    """Each node after its parents, and none after a parent that failed."""
    scheduler = Scheduler(context, children, unique_ids, work, {})
    results = scheduler.run()
    if scheduler.was_interrupted:
        raise KeyboardInterrupt
    return {result.node.unique_id: result for result in results}


class Builder:
    def __init__(self, context: RunContext, database: GuardedDatabase, adjust: Callable[[str], str] = str) -> None:
        """`adjust` is applied to each node's compiled SQL."""
        self._context, self._database, self._adjust = context, database, adjust
        self.logs: dict[str, StatementLog] = {}
        self.begin({}, Clock(database))

    def begin(self, starts: Mapping[str, Relation], clock: Clock) -> None:
        """Start another run. `starts` are the tables whose rows nodes begin with."""
        self._starts, self._clock = starts, clock
        self._compiler, self._runner = Compiler(self._context, write_files=False), Runner(self._context)

    def run(self, node: Node) -> Result:
        with self._database.guarding() as log:
            if isinstance(node, Built) and node.resource_type != "test":
                result = attempt(self._context, node, lambda stopwatch: self._build(node, log))
            else:
                config = node.config | {"store_failures": False, "store_failures_as": None}
                result = self._runner.run(replace(node, config=config))
        self.logs[node.unique_id] = log
        return result

    def _build(self, node: Built, log: StatementLog) -> Result:
        if isinstance(node, Code) and node.language == "python":
            if not self._context.engine.capabilities.runs_python:
                raise NotRun(f"sqlmill does not run Python on {self._context.engine.profile_type}.")
            refuse_if_it_writes(node.raw_code)
        node = follow_relations(self._context, node)
        before, after = (node.config.get(key) or [] for key in HOOKS)
        node = _without_effects(node, self._context.engine.capabilities.configs)
        target = self._context.relation_of(node).replace(type="table")
        connection = self._database.connection()
        if has_rows(node) and (earlier := self._database.find(target)):
            connection.drop(earlier)
            self._database.dropped(earlier)
        if keeps_rows(node) and (start := self._starts.get(node.unique_id)):
            connection.copy_table(start, target)
            self._database.added(target)
        scope = self._compiled(node)
        self._run_hooks(scope, log, before, target)
        self._materialize(scope, "table" if node.materialized in _BUILT_AS_TABLES else node.materialized)
        if has_rows(node) and not connection.catalog.columns(target):
            self._materialize(self._compiled(node), "table")  # a custom materialization puts its rows somewhere else
        self._run_hooks(scope, log, after, target)
        return Result(node=node, status="success")

    def _run_hooks(self, scope: Scope, log: StatementLog, hooks: list[Json], table: Relation) -> None:
        for hook in hooks:
            try:
                sql = scope.render(hook["sql"])
            except DatabaseError:  # it asks about what only a real run has, such as an audit table
                scope.connection.rollback()
                raise NotRun("One of its hooks runs a query that fails in a review.") from None
            scope.connection.commit()
            run_on_own_rows(scope, log, self._settled(sql), table)

    def _settled(self, sql: str) -> str:
        return self._clock.pin(self._adjust(sql))

    def _compiled(self, node: Built) -> Scope:
        scope = self._scope(node)
        if not isinstance(node, Code):
            return scope
        compiled = self._compiler.compile(node, scope)
        scope.connection.commit()
        if node.language == "sql" and node.resource_type != "function":
            compiled = replace(compiled, sql=self._settled(compiled.sql))
            self._context.outputs.compiled[node.unique_id] = compiled
        return self._scope(node, compiled)

    def _materialize(self, scope: Scope, kind: str) -> None:
        workspace = self._context.workspace
        macro = workspace.macros.materialization(kind)
        if macro is None:
            raise TemplateError(f"{workspace.engine.profile_type} has no materialization '{kind}'.")
        materialize(scope, macro)
        scope.connection.commit()

    def _scope(self, node: Built, compiled: CompiledNode | None = None) -> Scope:
        now, batch = self._clock.started_at, None
        # A snapshot's versions start at the same moment on both sides.
        moment = self._context.engine.dialect.snapshot_string_as_time(f"{now:%Y-%m-%d %H:%M:%S.%f}"[:-3])
        modules = pinned_modules(self._context.workspace.invocation.started_at)
        overrides = Overrides({"modules": modules}, macros={"snapshot_get_time": moment})
        if node.is_microbatch:
            start, grain = as_utc(node.config["begin"]), node.config["batch_size"]
            is_first = node.unique_id not in self._starts or bool(node.config["full_refresh"])
            if not is_first:
                start = max(start, shift(truncate(now, grain), grain, -int(node.config["lookback"] or 0)))
            batch = Batch(f"{start:%Y%m%d}", (start, now), replaces_table=is_first)
        return scope_for(self._context, node, overrides=overrides, compiled=compiled, batch=batch)


def _without_effects(node: Built, storage: Collection[str]) -> Built:
    """A foreign key would tie the scratch table to one that exists. A view has no constraints to enforce."""

    def kept(constraints: list[Json]) -> list[Json]:
        is_table = node.materialized not in _BUILT_AS_TABLES
        return [each for each in constraints if is_table and each["type"] != "foreign_key"]

    node = replace(node, config=_without_places(node.config, storage) | _WITHOUT_EFFECTS)
    if not isinstance(node, Model):
        return node
    columns = {name: each | {"constraints": kept(each["constraints"])} for name, each in node.columns.items()}
    return replace(node, constraints=kept(node.constraints), columns=columns)


def _without_places(config: Json, storage: Collection[str]) -> Json:
    """Where an engine lets a config choose a table's files, the scratch table would take those of the real one."""
    return {
        key: _without_places(value, value) if key in storage and isinstance(value, dict) else value
        for key, value in config.items()
        if not (key in storage and _PLACE.search(str(key)))
    }
