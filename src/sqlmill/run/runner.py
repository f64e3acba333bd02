"""What it means to run each kind of node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.data_test import judge
from sqlmill.builtins.materializations.models import clone_relation, point_at_latest_version
from sqlmill.context.batch import Batch
from sqlmill.context.macro_scope import NO_OVERRIDES, Overrides
from sqlmill.context.run_context import RunContext
from sqlmill.context.scope import Scope, scope_for
from sqlmill.engines.relation import Relation
from sqlmill.errors import SqlmillError, TemplateError, suggest
from sqlmill.events import Note
from sqlmill.graph.compiled import CompiledNode
from sqlmill.graph.nodes import Built, Code, Function, Model, Node, Source, UnitTest
from sqlmill.graph.results import Result
from sqlmill.parse.relation_configs import follow_relations
from sqlmill.run.attempt import Stopwatch, attempt
from sqlmill.run.compiler import Compiler
from sqlmill.run.guards import Guards
from sqlmill.run.materializing import materialize
from sqlmill.run.one_pass import OnePass
from sqlmill.run.source_tables import record_build, refuse_to_replace_own_source
from sqlmill.workspace.diagnostics import Diagnostic, as_error
from sqlmill.workspace.macros import AnyMacro, TemplateMacro, UserMacro


class Runner:
    def __init__(self, context: RunContext) -> None:
        self.context, self.compiler = context, Compiler(context)
        self.one_pass = OnePass(context)
        self._slips: dict[str, list[Diagnostic]] = {}  # by the node that they stop
        for slip in context.workspace.diagnostics:
            for unique_id in slip.stops:
                self._slips.setdefault(unique_id, []).append(slip)

    def compile(self, node: Node) -> Result:
        def work(stopwatch: Stopwatch) -> Result:
            if isinstance(node, Code):
                self.compiler.compile(follow_relations(self.context, node))
            return Result(node=node, status="success")

        return attempt(self.context, node, work)

    def run(self, node: Node) -> Result:
        return attempt(self.context, node, lambda stopwatch: self._run(node, stopwatch))

    def refuse_if_stopped(self, node: Node) -> None:
        if slips := self._slips.get(node.unique_id):
            advice = "Nothing was written, since the result could be wrong." * (not node.resource_type.endswith("test"))
            raise as_error(slips, self.context.manifest, advice)

    def _run(self, node: Node, stopwatch: Stopwatch) -> Result:
        if isinstance(node, UnitTest):
            from sqlmill.run.unit_tests import compile_unit_test

            self.refuse_if_stopped(node)
            return self.run_unit_test(node, *compile_unit_test(self.compiler, node))
        if isinstance(node, Source):
            from sqlmill.run.freshness import check_freshness

            return check_freshness(self.context, node)
        if node.unique_id in self.context.exports:
            return self._export(node, stopwatch)
        if not isinstance(node, Built):
            return Result(node=node, status="no-op", message="NO-OP", failures=0)
        return self.run_built(follow_relations(self.context, node), stopwatch)

    def run_unit_test(self, test: UnitTest, scope: Scope, sql: str) -> Result:
        from sqlmill.run.unit_tests import compare

        return compare(scope, test, sql)

    def run_built(self, node: Built, stopwatch: Stopwatch) -> Result:
        if node.resource_type == "test":
            self.refuse_if_stopped(node)
            return judge(self.materialize(node, stopwatch))
        with self.holding(node):
            return self.build(node, stopwatch)

    def stage(self, node: Built, build: Callable[[Stopwatch], Result], reads_staged: bool) -> Result:
        """Under --test-first, `build` makes a node beside its place."""
        return attempt(self.context, node, build)

    def published(self, result: Result) -> None:
        """What `stage` made has been put in its place, or that has failed."""

    def _export(self, query: Node, stopwatch: Stopwatch) -> Result:
        from sqlmill.run.exports import export_models

        sql = self.context.exports[query.unique_id](self.context)
        stopwatch.lap("compile")
        models = export_models(self.context.workspace, query)
        for model in models:
            with self.holding(model):
                self.build(model, Stopwatch(), Overrides({"query": sql}))
        names = ", ".join(f"{model.schema}.{model.alias}" for model in models)
        return Result(node=query, status="success", message=f"Exported {names}")

    @contextmanager
    def holding(self, node: Built) -> Iterator[Relation | None]:
        """Keep other runs from a node's relation. Yields what is there now."""
        database, relation = self.context.database, self.context.relation_of(node)
        with scope_for(self.context, node).connection.lock(relation, database.find(relation)) as existing:
            if existing is None:
                database.dropped(relation)
            else:
                database.added(existing)
            try:
                yield existing
            except Exception:
                database.forget(relation)  # a rollback may have undone what the listing was told
                raise

    def build(
        self, node: Built, stopwatch: Stopwatch, for_sql: Overrides = NO_OVERRIDES, overrides: Overrides = NO_OVERRIDES
    ) -> Result:
        """Compile and materialize. A lock must come first, since is_incremental() and run_query() read the relation."""
        self.refuse_if_stopped(node)
        if isinstance(node, Model) and node.is_microbatch:
            from sqlmill.run.microbatch import run_batches

            result = run_batches(
                self.context,
                node,
                lambda hooks, batch: self.prepare(node, hooks, batch=batch),
                lambda scope: self.send(scope, None if stopwatch.timing else stopwatch),
            )
            if not result.failed:
                self.after_build(node, scope_for(self.context, node))
            return result
        return self.conclude(node, self.materialize(node, stopwatch, overrides, for_sql), for_sql)

    def conclude(self, node: Built, scope: Scope, for_sql: Overrides = NO_OVERRIDES) -> Result:
        for overload in self._overloads(node) if isinstance(node, Function) else ():
            self.materialize(overload, None, Overrides({"pre_hooks": [], "post_hooks": []}), for_sql)
        self.after_build(node, scope)
        if (main := scope.results.get("main")) is None:
            raise TemplateError(f"The materialization '{node.materialized}' ran no statement named 'main'.")
        response = main.response if isinstance(main.response, Mapping) else {"_message": str(main.response)}
        fields = {key: value for key, value in response.items() if value is not None}
        return Result(node=node, status="success", message=str(main.response), adapter_response=fields)

    def _overloads(self, node: Function) -> Iterator[Function]:
        """Each as a function of its own, under the same name in the database."""
        for each in node.overloads:
            path = self.context.manifest.overload_files[node.unique_id, each["defined_in"]]
            yield replace(
                node,
                unique_id=f"{node.unique_id}.{each['defined_in']}",
                path=path,
                original_file_path=path,
                raw_code=each["raw_body"],
                arguments=each["arguments"],
                returns=each["returns"] or node.returns,
            )

    def after_build(self, node: Built, scope: Scope) -> None:
        """The last steps, and the commit of whatever is still open."""
        if node.unique_id not in self.context.staging:  # nothing may point at a relation that is not published
            record_build(scope, node)
            if isinstance(node, Model) and node.version is not None:
                point_at_latest_version(scope, node)
        scope.connection.commit()

    def materialize(
        self,
        node: Built,
        stopwatch: Stopwatch | None,
        overrides: Overrides = NO_OVERRIDES,
        for_sql: Overrides = NO_OVERRIDES,
    ) -> Scope:
        """The materialization and the hooks see `overrides`, and the node's own SQL sees `for_sql`."""
        return self.send(self.prepare(node, overrides, for_sql), stopwatch)

    def prepare(
        self,
        node: Built,
        overrides: Overrides = NO_OVERRIDES,
        for_sql: Overrides = NO_OVERRIDES,
        batch: Batch | None = None,
    ) -> Scope:
        """Compile a node, and give the scope for its materialization."""
        compiled = None
        if isinstance(node, Code):
            scope = scope_for(self.context, node, overrides=for_sql, batch=batch)
            compiled = self.compiler.compile(node, scope)
            node = scope.node or node  # with what its template did to its config
        return scope_for(self.context, node, overrides=overrides, compiled=compiled, batch=batch)

    def send(self, scope: Scope, stopwatch: Stopwatch | None) -> Scope:
        node = scope.node
        assert node is not None
        if stopwatch:
            stopwatch.lap("compile")
            self.context.reporter.emit(Note("debug", f"Executing {node.unique_id}", "NodeExecuting", node))
        if followers := self.context.followers.get(node.unique_id):
            self.share_pass(scope, [node.unique_id, *followers])
        materialize(scope, self._materialization(node))
        return scope

    def share_pass(self, scope: Scope, unique_ids: list[str]) -> None:
        self.one_pass.run(scope, self.one_pass.members(unique_ids))

    def _materialization(self, node: Built) -> AnyMacro:
        engine, name = self.context.engine, node.materialized
        found, known = self.context.workspace.macros.materialization(name), engine.capabilities.materializations
        if isinstance(found, TemplateMacro) and engine.capabilities.hosts_adapter:
            if (language := getattr(node, "language", "sql")) not in (found.node.supported_languages or ()):
                raise SqlmillError(f"The materialization '{name}' does not take {language} on {engine.profile_type}.")
            return found
        is_users, advice = isinstance(found, UserMacro), engine.dialect.adapter_advice
        if found is None or (isinstance(node, Model) and not is_users and name not in known):
            hint = suggest(name, known) or ("" if engine.capabilities.hosts_adapter else advice)
            raise TemplateError(f"{engine.profile_type} has no materialization '{name}'.{hint}")
        if isinstance(node, Code) and node.language != "sql":
            if not (engine.capabilities.runs_python and isinstance(node, Model)):
                what = f"{node.language.title().replace('script', 'Script')} {node.resource_type}s"
                raise SqlmillError(f"sqlmill does not run {what} on {engine.profile_type}.{advice}")
            if is_users or name not in ("table", "incremental", "external"):
                raise SqlmillError("A Python model must be materialized as table, incremental or external.")
        return found


def clone(scope: Scope, original: Relation | None) -> str:
    """Make a node's relation stand for the one in another environment. Returns what was done."""
    scope.watcher = Guards(scope)
    build, database = Build(scope, "view"), scope.run.database
    is_same = original is not None and database.key(original) == database.key(build.target)
    if is_same and not build.existing:
        raise SqlmillError(f"There is nothing to clone: the state also has it as {original}, which does not exist.")
    if original is None or is_same:
        return "No-op: the state has no other relation to clone"
    if build.existing and not scope.call("should_full_refresh"):
        return "No-op: the relation exists"
    if build.existing and build.existing.is_table and build.node.resource_type == "snapshot":
        return "No-op: a snapshot's history is never replaced"
    if build.existing:
        refuse_to_replace_own_source(scope, build.target)
    if scope.engine.capabilities.hosts_adapter:
        from sqlmill.run.hosted import clone_hosted

        return clone_hosted(scope, original)
    own = scope.workspace.macros.materialization("clone")
    if not isinstance(own, UserMacro):
        return clone_relation(scope, original)
    scope = scope_for(
        scope.run, build.node, overrides=scope.overrides, compiled=CompiledNode(f"select * from {original}")
    )
    materialize(scope, own)
    scope.connection.commit()
    return str(main.response) if (main := scope.results.get("main")) else "No-op"
