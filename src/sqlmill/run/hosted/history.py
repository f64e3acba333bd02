"""The guards of an incremental model or a snapshot that a hosted adapter builds.

An adapter shows the table in which it has staged the new rows when it widens columns or follows a change of schema.
The rows are checked then. If it shows none, the node's query is checked just before the first write.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from sqlmill.builtins.incremental_sql import find_column, key_parts, qualify
from sqlmill.builtins.materializations.incremental import MERGING
from sqlmill.builtins.materializations.renames import (
    check_renames,
    confirm_renames,
    declared_renames,
    rename_declared_columns,
)
from sqlmill.context.macro_scope import Macro
from sqlmill.context.scope import Scope
from sqlmill.engines.capabilities import STRATEGIES
from sqlmill.engines.column import Column
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError, SqlmillError, TemplateError
from sqlmill.graph.nodes import Json
from sqlmill.run.hosted.guards import HostedGuards
from sqlmill.run.hosted.inserts import check_insert
from sqlmill.run.hosted.rows import NewRows
from sqlmill.run.hosted.snapshots import checked_staging_sql, checked_strategy
from sqlmill.sql.writes import writes
from sqlmill.workspace.macros import AnyMacro, TemplateMacro, UserMacro

_DEFAULT_STRATEGY = re.compile(
    r"""incremental_strategy['"](?:\)\s*or|,\s*(?:default\s*=)?)\s*['"](?!default)([\w+]+)"""
)
_STRATEGY_CHECK = re.compile(r"\b(\w*validate_get_incremental_strategy)\(")
_DROPPED_COLUMN = re.compile(r"""\bdrop\s+column\s+["`]?([^"`;]+?)["`]?\s+cascade\b""", re.I)
_WORKING_TABLE = re.compile(r"\s*create\s+table\s+([^\s(]+__dbt_(?!backup)[^\s(]+)", re.I)
_MATCHES_NULLS = re.compile(r"<=>|\bdistinct\s+from\b|\bis\s+null\b", re.I)


class _Refusal(TemplateError):
    """A macro has called raise_compiler_error."""


def _text_of(macro: AnyMacro) -> str:
    return macro.block.body if isinstance(macro, TemplateMacro) else ""


class HistoryGuards(HostedGuards):
    def __init__(self, scope: Scope, macro: AnyMacro) -> None:
        super().__init__(scope)
        self._macro, self._is_checked, self._is_in_hook = macro, False, False
        self._working_tables: list[str] = []
        self._parts, self._renamed = key_parts(self.node.config["unique_key"]), dict[str, str]()
        if self.strategy and self.node.config["incremental_strategy"] in (None, "default") and self._parts:
            self.strategy = self._default_strategy()

    def _dispatched(self, name: str) -> str:
        return _text_of(self.scope.workspace.macros.dispatch(name, "dbt", self.scope.package))

    def _default_strategy(self) -> str:
        """Adapters do not state it, but their macros show it."""
        if named := _DEFAULT_STRATEGY.search(_text_of(self._macro)):
            return named[1]
        merges = "get_incremental_merge_sql" in self._dispatched("get_incremental_default_sql")
        return "merge" if merges else "delete+insert"

    def _matches_nulls(self) -> bool:
        """Whether the adapter takes a null in a key for equal to another."""
        is_list = not isinstance(self.node.config["unique_key"], str)
        if self.strategy in MERGING and "<=>" in self._dispatched("get_merge_sql"):
            return True
        uses_equals = is_list if self.strategy is None else self.strategy in MERGING and not is_list
        return uses_equals and bool(_MATCHES_NULLS.search(self.scope.call("equals", "a", "b")))

    def _keeps_stored_rows(self) -> bool:
        """A batch with no key and no stored rows can only add, unless the adapter overwrites whole partitions."""
        if self.scope.batch is None or self._parts or self.node.config.get("partition_by") or not self._is_sql:
            return False
        return not (self.node.config.get("partitioned_by") or NewRows(self.scope).has_stored_batch())

    def _write(self, macro: AnyMacro) -> None:
        scope, batch = self.scope, self.scope.batch
        if batch or (self.strategy and self.extends):
            self._refuse_unknown_strategy()
        if batch and batch.replaces_table:
            self._refuse_what_later_batches_would()
        if batch and batch.catches_up and self._is_sql and NewRows(scope).lacks_stored_rows():
            scope.workspace.reporter.info(
                f"{self.node.name}: the query now gives fewer rows than are stored for the batch "
                f"{batch.span[0]:%Y-%m-%d %H:%M}, which was kept. To replace it, run it with --event-time-start and "
                "--event-time-end.",
                self.node,
            )
            scope.store_raw_result("main", "OK, kept as it is")
            return
        self.wrap("process_schema_changes", self._process_schema_changes)
        self.wrap("delete_overlapping_partitions", self._delete_partitions)
        self.wrap("diff_column_data_types", self._diff_column_data_types)
        self.wrap("alter_column_type", self._alter_column_type)
        self.wrap("get_merge_unique_key_match", self._match_key)
        self.wrap("strategy_dispatch", self._strategy_dispatch)
        self.wrap("snapshot_staging_table", partial(checked_staging_sql, scope))
        if self.extends and any(declared_renames(self.node).values()):
            self.connection.begin()
            self._renamed = rename_declared_columns(self.connection, self.node, self.target)
        try:
            super()._write(macro)
        except DataError:
            for name in () if self.connection.driver.in_transaction else self._working_tables:
                self.connection.attempt(f"drop table if exists {name}")  # some have a name that no later run knows
            raise

    @property
    def _is_sql(self) -> bool:
        return getattr(self.node, "language", "sql") == "sql"

    def _refuse_unknown_strategy(self) -> None:
        """An adapter may look at the strategy only after it has written, and dbt-dremio then forgets to stop."""
        strategy, macros = self.node.config["incremental_strategy"], self.scope.workspace.macros
        if strategy not in (*STRATEGIES, "insert_overwrite") or isinstance(self._macro, UserMacro):
            return
        checks = [macros.find(name, self.scope.package) for name in _STRATEGY_CHECK.findall(_text_of(self._macro))]
        if not checks or any(check is None or strategy in _text_of(check) for check in checks):
            return
        if strategy not in self.connection.ask("valid_incremental_strategies"):
            raise TemplateError(
                f"The adapter for {self.scope.engine.profile_type} has no incremental strategy '{strategy}'. "
                "Nothing was written."
            )

    def _refuse_what_later_batches_would(self) -> None:
        """The first batch only makes a table. Ask now what the strategy says to the config, and send nothing."""

        def stop(sql: str) -> None:
            raise SqlmillError("It would write.")

        def refuse(message: object, node: object = None) -> None:
            raise _Refusal(str(message))

        scope, table = self.scope, self.scope.lend(self.target.replace(type="table"))
        if self._parts or "raise_compiler_error" not in self._dispatched("get_incremental_microbatch_sql"):
            return
        arguments = {"target_relation": table, "temp_relation": table, "unique_key": None, "dest_columns": []}
        usual = scope.lookup("exceptions")
        scope.values["exceptions"], self.connection.before_sending = usual | {"raise_compiler_error": refuse}, stop
        try:
            scope.call("get_incremental_microbatch_sql", arguments)
        except SqlmillError as error:
            if isinstance(error, _Refusal):
                raise
        finally:
            scope.values["exceptions"], self.connection.before_sending = usual, None

    def _run_hooks(self, run_hooks: Macro, *args: object, **kwargs: object) -> object:
        self._is_in_hook = True
        try:
            return super()._run_hooks(run_hooks, *args, **kwargs)
        finally:
            self._is_in_hook = False

    def _before_sending(self, sql: str) -> None:
        super()._before_sending(sql)
        name = (self.target.identifier or "").lower()
        if self._is_in_hook or name not in sql.lower():
            return
        if self.extends and (made := _WORKING_TABLE.match(sql)):
            self._working_tables.append(made[1])
        is_deleting = self.connection.checks and re.search(r"\bdelete\s+from\b", sql, re.I)
        if not self._is_checked and any(w.name[-1].text.lower() == name for w in writes(sql, self.scope.dialect.name)):
            self._check(None)
        if not self.extends:
            return
        if self.strategy and self._is_sql:
            check_insert(NewRows(self.scope), sql, self.node.config["incremental_strategy"])
        if is_deleting and self.connection.checks:
            self.connection.checks.refuse_to_delete_from(self.target.render())
        for column in _DROPPED_COLUMN.findall(sql):
            self.views.drop_readers(self.target, column)

    @contextmanager
    def writing(self) -> Iterator[None]:
        if not self._is_checked:
            self._check(None)
        with super().writing():
            yield

    def calling(self, name: str, method: Callable[..., object], args: Sequence[Any], kwargs: Json) -> object:
        if name != "expand_target_column_types" or not self.extends:
            return super().calling(name, method, args, kwargs)
        staged = self.ours(args[0] if args else kwargs["from_relation"])

        def expand(stored: list[Column], incoming: list[Column]) -> None:
            # dbt takes text of any length for 256 characters, and would cut such a column to a "wider" size.
            sizes = ((find_column(stored, c.name), c.char_size) for c in incoming)
            if not any(old and old.is_string() and size and not old.char_size for old, size in sizes):
                method(*args, **kwargs)

        self._check(staged, expand)
        return ""

    def _process_schema_changes(
        self, macro: Macro, on_schema_change: str, source_relation: object, target_relation: object
    ) -> object:
        if self.extends and not self._is_checked:
            self._check(self.ours(source_relation))
        return macro(on_schema_change, source_relation, target_relation)

    def _delete_partitions(
        self, macro: Macro, target_relation: object, tmp_relation: object, partitioned_by: object
    ) -> object:
        """An adapter that deletes partitions' files looks at the new columns only afterwards, too late to stop."""
        if self.extends:
            self._check(staged := self.ours(tmp_relation))
            if self.node.config["on_schema_change"] == "fail":
                self.scope.call("process_schema_changes", "fail", tmp_relation, target_relation)
            if self.scope.batch:
                NewRows(self.scope, staged).check_partitions()
        return macro(target_relation, tmp_relation, partitioned_by)

    def _check(
        self, staged: Relation | None, expand: Callable[[list[Column], list[Column]], None] | None = None
    ) -> None:
        was_checked, self._is_checked = self._is_checked, True
        if staged is None and not self._is_sql:
            return
        rows = NewRows(self.scope, staged)
        if self.strategy and not was_checked:
            rows.check_batch(self.extends)
            if self._parts and self.strategy not in ("append", "insert_overwrite"):
                compares = self.extends and not self._matches_nulls()
                rows.check_keys(self._parts, self.strategy in MERGING, self.target.render() if compares else None)
        if not self.extends:
            return
        stored, incoming = rows.catalog.columns(self.target), rows.columns()
        on_change = self.node.config.get("on_schema_change") or "ignore"
        if self.strategy and not was_checked:
            self._check_columns(rows, stored, incoming, on_change)
        if expand:
            expand(stored, incoming)
            if any(column.char_size for column in stored):
                stored = rows.catalog.columns(self.target)
        if on_change != "fail":
            rows.fit(stored, incoming)

    def _check_columns(self, rows: NewRows, stored: list[Column], incoming: list[Column], on_change: str) -> None:
        confirm_renames(
            rows.build, self._renamed, f"select * from {rows.name}" if rows.staged else self.scope.lookup("sql")
        )
        if isinstance(self._macro, UserMacro):  # the columns that it adds itself were never the query's
            own = set(re.findall(r"\bas\s+\W?(\w+)", _text_of(self._macro).lower()))
            stored = [c for c in stored if c.name.lower() not in own or find_column(incoming, c.name)]
        check_renames(rows.build, stored, incoming)
        added, fold = [c.name for c in incoming if not find_column(stored, c.name)], self.scope.engine.fold_column
        if added and on_change == "ignore":
            rows.build.note(f"the new columns {', '.join(added)} are left out, as on_schema_change is 'ignore'.")
        for old in stored if on_change == "sync_all_columns" else ():
            new = find_column(incoming, old.name)
            if new and fold(new.name) != fold(old.name):
                raise DataError(
                    f"The adapter would drop the column {old.name}, with its values, and add {new.name}. "
                    "Spell it as the table does."
                )
            if new and not rows.staged and rows.narrows(old, new):
                raise DataError(
                    f"The adapter would change the column {old.name} from {old.sql_type} to {new.sql_type}, which may "
                    "change its stored values. Nothing was written. Cast the column in the query."
                )

    def _diff_column_data_types(self, macro: Macro, source_columns: object, target_columns: object) -> object:
        """A column never takes a narrower type."""
        changes = macro(source_columns, target_columns)
        if not changes or self.node.config["on_schema_change"] != "sync_all_columns":
            return changes
        rows, describe = NewRows(self.scope), self.scope.engine.column.from_description
        stored = rows.catalog.columns(self.target)
        pairs = ((each, find_column(stored, each["column_name"])) for each in changes)
        return [each for each, old in pairs if not (old and rows.narrows(old, describe(old.name, each["new_type"])))]

    def _match_key(self, macro: Macro, *sides: str) -> object:
        """dbt puts a side's name before the key, which serves only an expression's first column."""
        if re.fullmatch(r"[\w.\"`\[\]]+", sides[0]):
            return macro(*sides)
        stored, named = self.connection.catalog.columns(self.target), (side.partition(".") for side in sides)
        return macro(*(qualify(key, alias, stored) for alias, _, key in named))

    def _alter_column_type(self, macro: Macro, relation: object, column_name: str, new_column_type: str) -> object:
        """dbt's own way copies the column and drops the old one, with its indexes and constraints."""
        if not self.connection.checks or self.scope.follows("alter_column_type"):
            return macro(relation, column_name, new_column_type)
        self.views.drop_readers(self.ours(relation), column_name)
        self.connection.retype_column(self.ours(relation), self.scope.engine.column(column_name, ""), new_column_type)
        return ""

    def _strategy_dispatch(self, macro: Macro, name: str) -> Macro:
        choose = macro(name)

        def checked(*args: object, **kwargs: object) -> Json:
            rows, self._is_checked = NewRows(self.scope), True
            stored, incoming = (rows.catalog.columns(self.target), rows.columns()) if self.extends else ([], [])
            if stored:
                self._check_columns(rows, stored, incoming, "append_new_columns")
            return checked_strategy(rows, choose(*args, **kwargs), stored, incoming, self._matches_nulls())

        return checked
