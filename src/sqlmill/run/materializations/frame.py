"""What every materialization does around its own work: hooks, one transaction, grants and comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlmill.builtins.statements import run_statement
from sqlmill.context.scope import Scope
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, DataError
from sqlmill.events import COMMITTED, COMMITTING, REFUSED, Note
from sqlmill.graph.nodes import Built, Code, Json
from sqlmill.run.partial_builds import MissingRows, PartialBuilds
from sqlmill.run.row_hooks import changes_rows
from sqlmill.run.source_tables import refuse_to_replace_raw_table, refuse_to_write_own_source

_CHANGES_RELATIONS = re.compile(r"\b(drop|rename|create)\b|\{\{(?! this \}\})", re.I)


class Frame:
    """`with Frame(scope, "table") as frame:` runs its block between the node's hooks."""

    def __init__(self, scope: Scope, kind: str) -> None:
        assert scope.node is not None
        self.scope, self.connection = scope, scope.connection
        self.node: Built = scope.node
        self.config = self.node.config
        self.target = scope.run.relation_of(self.node).replace(type=kind)
        self.existing: Relation | None = scope.run.database.find(self.target)
        self.was_replaced = False
        self.missing_rows: MissingRows | None = None  # of its parents, so that its own may only be added to
        self.spared_by: str | None = None  # the flag under which its rows are left alone
        self.renamed: dict[str, str] = {}  # each column's new name, and its old one

    @classmethod
    def for_history(cls, scope: Scope, is_refresh: bool = False, can_add: bool = True, removes: bool = True) -> Frame:
        """For a table whose rows cannot be rebuilt, and whose writing `removes` or changes stored rows."""
        frame = cls(scope, "table")
        if frame.existing and frame.existing.is_table:
            if scope.workspace.options.empty:
                frame.spared_by = "--empty"
            elif not is_refresh:
                frame._allow_for_missing_rows(can_add, removes)
        if frame.spared_by:  # hooks would not see the parents' rows, and may delete accordingly
            scope.values |= {"pre_hooks": [], "post_hooks": []}
        if set(frame.node.parents) & set(scope.workspace.sources_at(frame.target)):
            frame.refuse_to_replace_own_source()
        return frame

    def _allow_for_missing_rows(self, can_add: bool, removes: bool) -> None:
        hooks = self.node.hooks
        if (missing := PartialBuilds(self.scope.run).missing_from_inputs(self.node)) is None:
            return
        has_row_hooks = any(changes_rows(self.scope, hook) for hook in hooks)
        if not (removes or has_row_hooks) or not self.connection.has_rows(f"select 1 from {self.target}"):
            return
        if parent := missing.parent:
            raise DataError(
                f"The {parent.resource_type} {parent.name} was last built under {missing.flag}, so stored rows would "
                f"be lost or changed to match it. Build it whole first: sqlmill build --select +{parent.name}"
            )
        self.missing_rows = missing
        if has_row_hooks or not can_add:
            self.spared_by = missing.flag

    def __enter__(self) -> Frame:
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
            self._mark(COMMITTED)
        if config["grants"]:
            revokes = scope.call("should_revoke", self.existing, full_refresh_mode=self.was_replaced)
            scope.call("apply_grants", self.target, config["grants"], should_revoke=revokes)
        if config["persist_docs"] or scope.workspace.macros.is_overridden("persist_docs", scope.package):
            scope.call("persist_docs", self.target, scope.lookup("model"))
        self._run_hooks(scope.lookup("post_hooks"), inside_transaction=True)
        if not self.spared_by:
            PartialBuilds(scope.run).record(self.node, self.target, self.was_replaced or not self.existing)
        if not (scope.batch and scope.batch["shares_transaction"]):
            if self.connection.driver.in_transaction:
                self._mark(COMMITTING)
            self.connection.commit()
            self._mark(COMMITTED)
        self._run_hooks(scope.lookup("post_hooks"), inside_transaction=False)

    def _mark(self, step: str) -> None:
        """Tell the journal, so that a retry does not append the same rows again."""
        if self.node.materialized != "incremental" or self.node.unique_id in self.scope.run.staging:
            return
        strategy = self.config["incremental_strategy"]
        if strategy == "append" or not (self.config["unique_key"] or strategy in ("microbatch", "insert_overwrite")):
            self.scope.workspace.reporter.emit(Note("debug", f"{step}: {self.node.unique_id}", step, self.node))

    def _run_hooks(self, hooks: list[Json], inside_transaction: bool) -> None:
        if hooks:
            self.scope.call("run_hooks", hooks, inside_transaction=inside_transaction)

    @property
    def made(self) -> Json:
        """What a materialization returns."""
        return {"relations": [self.target]}

    def note(self, text: str) -> None:
        self.scope.workspace.reporter.info(f"{self.node.name}: {text}", self.node)

    def run_main(self, sql: object) -> None:
        if self.connection.capabilities.has_transactions or not self.existing:
            run_statement(self.scope, "main", str(sql))
            return
        self._mark(COMMITTING)  # the statement is its own commit, and may outlive this process
        try:
            run_statement(self.scope, "main", str(sql))
        except DatabaseError:
            if not self.connection.driver.cancelled:
                self._mark(REFUSED)
            raise

    def report(self, message: str, rows: int | None = None) -> None:
        self.scope.store_raw_result("main", message, message.split()[0], rows)

    def replace(self, create_sql: Callable[[Relation], object]) -> None:
        self.replace_by(lambda relation: self.run_main(create_sql(relation)))

    def replace_by(self, create: Callable[[Relation], object]) -> None:
        if self.existing is not None:
            if self.connection.skips_existing(self.existing):
                self.report("OK, kept as it is")
                return
            self.refuse_to_replace_own_source()
        is_indexed = self.config.get("indexes") and not self.target.is_view

        def create_indexed(relation: Relation) -> None:
            create(relation)
            # Readers do not wait for an index made before the swap, and foreign keys find it there.
            if is_indexed and self.connection.capabilities.renames_with_indexes:
                self.scope.call("create_indexes", relation)

        self.connection.replace(self.existing, self.target, create_indexed)
        self.was_replaced = True
        if is_indexed and not self.connection.capabilities.renames_with_indexes:
            self.scope.call("create_indexes", self.target)

    def refuse_to_replace_own_source(self) -> None:
        if sources := self.scope.workspace.sources_at(self.target):
            refuse_to_write_own_source(self.scope, str(self.target), lambda source: source.unique_id in sources)

    @contextmanager
    def query(self) -> Iterator[str]:
        """SQL for the model's rows, whatever language the model is in."""
        if isinstance(self.node, Code) and self.node.language == "python":
            from sqlmill.run.python_models import call_model

            with self.connection.python_result(lambda session: call_model(self.scope, session)) as sql:
                refuse_to_replace_raw_table(self.scope, self.node, sql)
                yield sql
        else:
            yield self.scope.lookup("sql")

    @contextmanager
    def staged(self, sql: str, with_model_settings: bool = True) -> Iterator[Relation]:
        """A query's rows in a temporary table, so that they are read once and can be checked."""
        table = self.connection.temporary(self.target)
        if with_model_settings:
            run_statement(self.scope, None, str(self.scope.call("get_create_table_as_sql", True, table, sql)))
        else:
            run_statement(self.scope, None, self.connection.ddl.create_table(table, sql, {}, temporary=True))
        with self.connection.discarding(table):
            yield table

    def keeps_history_unchanged(self, sql: str) -> bool:
        """The SQL of a table that is spared is only checked."""
        if not self.spared_by:
            return False
        if header := self.config.get("sql_header"):
            self.connection.execute(header)
        self.connection.catalog.describe(sql)
        self.report(f"OK, unchanged under {self.spared_by}")
        return True
