"""What every materialization does around its own work: hooks, one transaction, grants and comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlmill.builtins.materializations.python_models import call_model
from sqlmill.builtins.statements import run_statement
from sqlmill.builtins.steps import REPLACING
from sqlmill.context.scope import Scope
from sqlmill.engines.connection import Steps
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Built, Code, Json

_CHANGES_RELATIONS = re.compile(r"\b(drop|rename|create)\b|\{\{(?! this \}\})", re.I)


class Build:
    """`with Build(scope, "table") as build:` runs its block between the node's hooks."""

    def __init__(self, scope: Scope, kind: str, target: Relation | None = None) -> None:
        assert scope.node is not None
        self.scope, self.connection, self.only_adds = scope, scope.connection, scope.watcher.only_adds
        self.node: Built = scope.node
        self.config = self.node.config
        self.target = target or scope.run.relation_of(self.node).replace(type=kind)
        self.existing: Relation | None = scope.run.database.find(self.target)
        self.was_replaced = False

    def __enter__(self) -> Build:
        self._sets_tag = self.scope.follows("set_query_tag", "unset_query_tag")
        self._former_tag = self.scope.call("set_query_tag") if self._sets_tag else None
        hooks = self.scope.lookup("pre_hooks")
        self._run_hooks(hooks, inside_transaction=False)
        self.connection.begin()
        self._run_hooks(hooks, inside_transaction=True)
        if any(_CHANGES_RELATIONS.search(hook["sql"]) for hook in hooks):
            kind = self.connection.catalog.kind_of(self.target)
            self.existing = self.target.replace(type=kind) if kind else None
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is not None:
            return
        scope, config = self.scope, self.config
        if not self.connection.capabilities.has_transactions:
            scope.watcher.commit(self.connection)  # the rows are stored, whatever fails next
        if config["grants"]:
            revokes = scope.call("should_revoke", self.existing, full_refresh_mode=self.was_replaced)
            scope.call("apply_grants", self.target, config["grants"], should_revoke=revokes)
        if config["persist_docs"] or scope.follows("persist_docs"):
            scope.call("persist_docs", self.target, scope.lookup("model"))
        self._run_hooks(scope.lookup("post_hooks"), inside_transaction=True)
        scope.watcher.written(self.target, self.was_replaced or not self.existing)
        if not (scope.batch and scope.batch.shares_transaction):
            scope.watcher.commit(self.connection)
        self._run_hooks(scope.lookup("post_hooks"), inside_transaction=False)
        if self._sets_tag:
            scope.call("unset_query_tag", self._former_tag)

    def _run_hooks(self, hooks: list[Json], inside_transaction: bool) -> None:
        if hooks or self.scope.follows("run_hooks"):
            self.scope.call("run_hooks", hooks, inside_transaction=inside_transaction)

    @property
    def result(self) -> Json:
        """What a materialization returns."""
        return {"relations": [self.target]}

    def note(self, text: str) -> None:
        self.scope.workspace.reporter.info(f"{self.node.name}: {text}", self.node)

    def run_main(self, sql: object) -> None:
        run_statement(self.scope, "main", str(sql))

    def report(self, message: str, rows: int | None = None) -> None:
        results = self.scope.results
        query_id = "main" in results and getattr(results["main"].response, "query_id", None)
        self.scope.store_raw_result("main", message, message.split()[0], rows)
        if query_id:
            results["main"].response["query_id"] = query_id

    def replace(self, create_sql: Callable[[Relation], object]) -> None:
        self.replace_by(lambda relation: self.run_main(create_sql(relation)))

    def replace_by(self, create: Callable[[Relation], object]) -> None:
        if self.existing and self.connection.skips_existing(self.existing):
            self.report("OK, kept as it is")
            return
        is_indexed = self.config.get("indexes") and not self.target.is_view

        def create_indexed(relation: Relation) -> None:
            create(relation)
            # Readers do not wait for an index made before the swap, and foreign keys find it there.
            if is_indexed and self.connection.capabilities.renames_with_indexes:
                self.scope.call("create_indexes", relation)

        if self.connection.capabilities.has_transactions and self.scope.follows(*REPLACING):
            self.connection.replace_by_steps(self.existing, self.target, create_indexed, self._steps())
        else:
            self.connection.replace(self.existing, self.target, create_indexed)
        self.was_replaced = True
        if self.target.is_table and "persist_constraints" in self.scope.workspace.macros.builtins:
            self.scope.call("persist_constraints", self.target, self.scope.lookup("model"))
        if is_indexed and not self.connection.capabilities.renames_with_indexes:
            self.scope.call("create_indexes", self.target)

    def _steps(self) -> Steps:
        call, kind = self.scope.call, (self.existing or self.target).type
        built, backup = call("make_intermediate_relation", self.target), call("make_backup_relation", self.target, kind)
        for name in (built, backup):  # a project's names may be those of an earlier run
            if leftover := self.scope.run.database.find(name):
                self.scope.adapter.drop_relation(leftover)
        return Steps(built, backup, self.scope.lookup("rename_relation"), self.scope.lookup("drop_relation"))

    @contextmanager
    def query(self) -> Iterator[str]:
        """SQL for the model's rows, whatever language the model is in."""
        if isinstance(self.node, Code) and self.node.language == "python":
            with self.connection.python_result(lambda session: call_model(self.scope, session)) as sql:
                self.scope.watcher.python_ran(sql)
                yield sql
        else:
            yield self.scope.lookup("sql")

    def temporary(self) -> Relation:
        """A name for new rows."""
        name, step = self.connection.temporary(self.target), "resolve_incremental_tmp_relation"
        if self.scope.follows("make_temp_relation"):
            # A node may need several at once, so the end of each name is still ours.
            chosen = self.scope.call("make_temp_relation", self.target)
            name = self.connection.temporary(
                chosen if chosen.schema else self.target.replace(identifier=chosen.identifier)
            )
        return self.scope.call(step, name) if self.scope.follows(step) else name

    @contextmanager
    def staged(self, sql: str, with_model_settings: bool = True) -> Iterator[Relation]:
        """A query's rows in a temporary table, so that they are read once and can be checked."""
        table = self.temporary()
        if with_model_settings:
            run_statement(self.scope, None, str(self.scope.call("get_create_table_as_sql", True, table, sql)))
        else:
            run_statement(self.scope, None, self.connection.ddl.create_table(table, sql, {}, temporary=True))
        with self.connection.discarding(table):
            yield table


# An engine's way to write a query's rows without staging them. It returns False where it cannot, having written none.
Shortcut = Callable[[Build, str], bool]
