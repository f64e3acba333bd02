"""What every materialization does around its own work: hooks, one transaction, grants and comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError
from sqlmill.graph.nodes import Built, Code, Json, Source
from sqlmill.jinja.builtins.statements import run_statement
from sqlmill.jinja.scope import Scope

_CHANGES_RELATIONS = re.compile(r"\b(drop|rename|create)\b|\{\{(?! this \}\})", re.I)


class Frame:
    """`with Frame(scope, "table") as frame:` runs its block between the node's hooks."""

    def __init__(self, scope: Scope, kind: str) -> None:
        assert scope.node is not None
        self.scope, self.connection = scope, scope.connection
        self.node: Built = scope.node
        self.config = self.node.config
        self.target = scope.invocation.relation_of(self.node).replace(type=kind)
        self.existing: Relation | None = scope.invocation.database.find(self.target)
        self.was_replaced = False

    @classmethod
    def for_history(cls, scope: Scope) -> Frame:
        """For a table whose rows cannot be rebuilt."""
        frame = cls(scope, "table")
        if frame.is_spared:  # hooks would see no rows in the parents, and may delete accordingly
            scope.values |= {"pre_hooks": [], "post_hooks": []}
        if set(frame.node.parents) & set(scope.invocation.sources_at(frame.target)):
            frame.refuse_to_replace_own_source()
        return frame

    @property
    def is_spared(self) -> bool:
        return bool(self.scope.invocation.options.empty and self.existing and self.existing.is_table)

    def __enter__(self) -> Frame:
        hooks = self.scope.lookup("pre_hooks")
        self._run_hooks(hooks, inside_transaction=False)
        self.connection.begin()
        self._run_hooks(hooks, inside_transaction=True)
        if any(_CHANGES_RELATIONS.search(hook["sql"]) for hook in hooks):
            kind = self.connection.kind_of(self.target)
            self.existing = self.target.replace(type=kind) if kind else None
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is not None:
            return
        scope, config = self.scope, self.config
        if config["grants"]:
            revokes = scope.call("should_revoke", self.existing, full_refresh_mode=self.was_replaced)
            scope.call("apply_grants", self.target, config["grants"], should_revoke=revokes)
        if config["persist_docs"] or scope.invocation.macros.is_overridden("persist_docs", scope.package):
            scope.call("persist_docs", self.target, scope.lookup("model"))
        self._run_hooks(scope.lookup("post_hooks"), inside_transaction=True)
        if not (scope.batch and scope.batch["shares_transaction"]):
            self.connection.commit()
        self._run_hooks(scope.lookup("post_hooks"), inside_transaction=False)

    def _run_hooks(self, hooks: list[Json], inside_transaction: bool) -> None:
        if hooks:
            self.scope.call("run_hooks", hooks, inside_transaction=inside_transaction)

    @property
    def made(self) -> Json:
        """What a materialization returns."""
        return {"relations": [self.target]}

    def note(self, text: str) -> None:
        self.scope.invocation.reporter.info(f"{self.node.name}: {text}", self.node)

    def run_main(self, sql: object) -> None:
        run_statement(self.scope, "main", str(sql))

    def report(self, message: str, rows: int | None = None) -> None:
        self.scope.store_raw_result("main", message, message.split()[0], rows)

    def replace(self, create_sql: Callable[[Relation], object]) -> None:
        self.replace_by(lambda relation: self.run_main(create_sql(relation)))

    def replace_by(self, create: Callable[[Relation], object]) -> None:
        if self.existing is not None:
            if self.connection.keeps(self.existing):
                self.report("OK, kept as it is")
                return
            self.refuse_to_replace_own_source()
        is_indexed = self.config.get("indexes") and not self.target.is_view

        def create_indexed(relation: Relation) -> None:
            create(relation)
            # Readers do not wait for an index made before the swap, and foreign keys find it there.
            if is_indexed and self.connection.renames_with_indexes:
                self.scope.call("create_indexes", relation)

        self.connection.replace(self.existing, self.target, create_indexed)
        self.was_replaced = True
        if is_indexed and not self.connection.renames_with_indexes:
            self.scope.call("create_indexes", self.target)

    def refuse_to_replace_own_source(self) -> None:
        if sources := self.scope.invocation.sources_at(self.target):
            self.refuse_to_write_source(str(self.target), lambda source: source.unique_id in sources)

    def refuse_to_write_source(self, place: str, is_there: Callable[[Source], bool]) -> None:
        pending = list(self.node.parents)
        seen = set(pending)
        for unique_id in pending:
            parent = self.scope.invocation.manifest.nodes[unique_id]
            if isinstance(parent, Source) and is_there(parent):
                raise DataError(
                    f"Building this would write over {place}, which is the source "
                    f"'{parent.source_name}.{parent.name}' that it reads. Build it somewhere else."
                )
            pending += [above for above in parent.parents if above not in seen]
            seen.update(parent.parents)

    @contextmanager
    def query(self) -> Iterator[str]:
        """SQL for the model's rows, whatever language the model is in."""
        if isinstance(self.node, Code) and self.node.language == "python":
            from sqlmill.run.python_models import call_model

            with self.connection.python_result(lambda session: call_model(self.scope, session)) as sql:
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
            run_statement(self.scope, None, self.connection.create_table_sql(table, sql, {}, temporary=True))
        with self.connection.discarding(table):
            yield table

    def keeps_history_unchanged(self, sql: str) -> bool:
        """--empty checks the SQL of a table that holds history, and leaves its rows alone."""
        if not self.is_spared:
            return False
        if header := self.config.get("sql_header"):
            self.connection.execute(header)
        self.connection.describe(sql)
        self.report("OK, unchanged under --empty")
        return True
