"""The guards around a materialization, whether it is built in or a project's own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlmill.builtins.incremental_sql import key_parts
from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.incremental import MERGING, strategy_of
from sqlmill.builtins.materializations.renames import (
    check_renames,
    confirm_renames,
    declared_renames,
    rename_declared_columns,
)
from sqlmill.builtins.statements import is_refresh
from sqlmill.context.results import open_seed
from sqlmill.context.scope import Scope
from sqlmill.context.watcher import Watcher
from sqlmill.engines.connection import Connection
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, DataError, SqlmillError, TemplateError
from sqlmill.events import COMMITTED, COMMITTING, REFUSED, Note
from sqlmill.graph.nodes import Model, Seed
from sqlmill.run.partial_builds import PartialBuilds
from sqlmill.run.row_hooks import changes_rows
from sqlmill.run.source_tables import (
    refuse_to_replace_own_file,
    refuse_to_replace_own_source,
    refuse_to_replace_raw_table,
)
from sqlmill.wording import suggested
from sqlmill.workspace.macros import AnyMacro, UserMacro


def call_materialization(scope: Scope, macro: AnyMacro) -> None:
    try:
        made = scope.bind(macro)()
    except SqlmillError as error:
        error.called_at = None
        raise
    for each in made.get("relations", []) if isinstance(made, Mapping) else []:
        relation = scope.engine.from_templates(each)
        assert isinstance(relation, Relation)
        scope.run.database.added(relation if relation.type else relation.replace(type="table"))


class Guards(Watcher):
    """What every materialization gets. As `scope.watcher`, it is told of each step."""

    can_only_add = True  # the materialization heeds `only_adds`

    def __init__(self, scope: Scope) -> None:
        assert scope.node is not None
        self.scope, self.node, self.target = scope, scope.node, scope.run.relation_of(scope.node)
        self.existing = scope.run.database.find(self.target)
        self.has_history = self.node.keeps_history and self.existing is not None and self.existing.is_table
        self.strategy = strategy_of(scope) if self.node.materialized == "incremental" else None
        self.extends = self.has_history and not (self.strategy and is_refresh(scope))
        self.unchanged_under: str | None = None  # the flag under which the stored rows are left alone

    def around(self, macro: AnyMacro) -> None:
        self._check_contract()
        self._check_sources()
        if self.has_history and self.scope.workspace.options.empty:
            self.unchanged_under = "--empty"
        elif self.extends:
            self._allow_for_missing_rows()
        if self.unchanged_under:
            self._only_check_sql()
        elif self.existing and self.node.config["post-hook"] and self._can_put_back(macro):
            from sqlmill.run.putting_back import putting_back

            with putting_back(self.scope, self.target, self._was_put_back):
                self._write(macro)
        else:
            self._write(macro)

    def _can_put_back(self, macro: AnyMacro) -> bool:
        return self.scope.engine.capabilities.puts_back and not isinstance(macro, UserMacro)

    def _was_put_back(self) -> None:
        self.has_committed = False
        self._mark(REFUSED)

    def _write(self, macro: AnyMacro) -> None:
        call_materialization(self.scope, macro)

    def _check_contract(self) -> None:
        config = self.node.config
        if self.strategy and config["contract"]["enforced"] and config["on_schema_change"] in ("ignore", None):
            raise TemplateError(
                "With on_schema_change 'ignore', which is the default, the table would not follow changes to its "
                "contract. Set on_schema_change to 'append_new_columns' or 'fail'."
            )

    def _check_sources(self) -> None:
        scope, node = self.scope, self.node
        if node.materialized == "external" and (location := node.config.get("location")):
            refuse_to_replace_own_file(scope, location)
        if not (sources := scope.workspace.sources_at(scope.workspace.relation_of(node))):
            return
        is_kept = (
            self.extends or (self.has_history and scope.workspace.options.empty) or "function" in node.materialized
        )
        is_replaced = self.existing and not is_kept and not scope.connection.skips_existing(self.existing)
        if is_replaced or (node.keeps_history and set(node.parents) & set(sources)):
            refuse_to_replace_own_source(scope, self.target)
        if isinstance(node, Seed):
            with open_seed(scope.run, node) as seed:
                refuse_to_replace_raw_table(scope, node, [column.name for column in seed.columns])
        elif isinstance(node, Model) and node.language == "sql":
            refuse_to_replace_raw_table(scope, node, scope.lookup("sql") or "")

    def python_ran(self, sql: str) -> None:
        refuse_to_replace_raw_table(self.scope, self.node, sql)

    def _allow_for_missing_rows(self) -> None:
        scope, config = self.scope, self.node.config
        if (missing := PartialBuilds(scope.run).missing_from_inputs(self.node)) is None:
            return
        has_row_hooks = any(changes_rows(scope, hook) for hook in self.node.hooks)
        is_keyed = self.strategy in ("delete+insert", "merge")  # without a key, these only add
        removes = bool(key_parts(config["unique_key"])) if is_keyed else self.strategy != "append"
        if not (removes or has_row_hooks):
            return
        if not scope.connection.has_rows(f"select 1 from {scope.connection.catalog.every_row(self.target)}"):
            return
        if parent := missing.parent:
            command = suggested("build", "--select", f"+{parent.name}")
            raise DataError(
                f"The {parent.resource_type} {parent.name} was last built under {missing.flag}, so stored rows would "
                f"be lost or changed to match it. Build it whole first: {command}"
            )
        self.only_adds = True
        if has_row_hooks or not self._keeps_stored_rows():
            self.unchanged_under = missing.flag

    def _keeps_stored_rows(self) -> bool:
        """Whether the materialization, told that it only adds, leaves them as they are."""
        return self.can_only_add and self.strategy in (None, "append", "microbatch", "delete+insert", "merge")

    def _only_check_sql(self) -> None:
        scope = self.scope
        if self.strategy and self.can_only_add:
            scope.adapter.get_incremental_strategy_macro(None, self.strategy)
        scope.values |= {"pre_hooks": [], "post_hooks": []}  # they would not see the parents' rows, and may delete
        with Build(scope, "table") as build, build.query() as sql:
            if header := build.config.get("sql_header"):
                build.connection.execute(header)
            build.connection.catalog.describe(sql)
            build.report(f"OK, unchanged under {self.unchanged_under}")

    @contextmanager
    def writing(self) -> Iterator[None]:
        driver = self.scope.connection.driver
        if is_own_commit := self.existing and not driver.in_transaction:  # it may outlive this process
            self._mark(COMMITTING)
        try:
            yield
        except DatabaseError:
            if is_own_commit and not driver.cancelled:
                self._mark(REFUSED)
            raise

    def written(self, relation: Relation, is_new: bool) -> None:
        if not self.unchanged_under:
            PartialBuilds(self.scope.run).record(self.node, relation, is_new)

    def commit(self, connection: Connection) -> None:
        has_written = "main" in self.scope.results and not self.unchanged_under
        if has_written and connection.driver.in_transaction:
            self._before_commit()
        connection.commit()
        if has_written:
            self.has_committed = True
            self._after_commit()

    def _before_commit(self) -> None:
        self._mark(COMMITTING)

    def _after_commit(self) -> None:
        self._mark(COMMITTED)

    def _mark(self, step: str) -> None:
        """Tell the journal, so that a retry does not append the same rows again."""
        if self.strategy in (None, "microbatch", "insert_overwrite") or self.node.unique_id in self.scope.run.staging:
            return
        if self.strategy == "append" or not self.node.config["unique_key"]:
            self.scope.workspace.reporter.emit(Note("debug", f"{step}: {self.node.unique_id}", step, self.node))


class KeyGuards(Guards):
    """For a project's own SQL that changes stored rows: it must not leave a unique key repeated."""

    can_only_add = False

    def _write(self, macro: AnyMacro) -> None:
        self._keys_were_checked = False
        self._old_duplicates = self._duplicates() if self.has_history else 0
        call_materialization(self.scope, macro)
        if not (self._keys_were_checked or self.scope.connection.driver.in_transaction):
            self._check_keys("They are stored, as the materialization has committed them.")

    def _before_commit(self) -> None:
        self._check_keys("The transaction was rolled back.")
        super()._before_commit()

    def _duplicates(self) -> int:
        """How many rows repeat a key that must be unique. In a snapshot, only current versions count."""
        config, current = self.node.config, "true"
        is_snapshot, key = self.node.materialized == "snapshot", ", ".join(key_parts(config.get("unique_key")))
        if not (key and (is_snapshot or self.strategy in MERGING)):
            return 0
        if is_snapshot:
            end = self.scope.call("get_snapshot_table_column_names")["dbt_valid_to"]
            open_end = config.get("dbt_valid_to_current")
            current = f"{end} is null or {end} = {open_end}" if open_end else f"{end} is null"
        counts = f"select count(*) - 1 as dbt_extra from {self.target} where {current} group by {key}"
        answer = self.scope.connection.attempt(f"select sum(dbt_extra) from ({counts}) as found")
        return int(answer.rows[0][0] or 0) if answer else 0

    def _check_keys(self, outcome: str) -> None:
        self._keys_were_checked = True
        if (new := self._duplicates() - self._old_duplicates) > 0:
            key = ", ".join(key_parts(self.node.config["unique_key"]))
            raise DataError(f"The materialization wrote duplicate keys: {new} more of the rows repeat {key}. {outcome}")


class CustomGuards(KeyGuards):
    """Also asks the database what a built-in materialization learns from its staged rows."""

    def _write(self, macro: AnyMacro) -> None:
        assert isinstance(macro, UserMacro)
        scope, connection = self.scope, self.scope.connection
        self._text = macro.block.body
        if self.extends and any(declared_renames(self.node).values()):
            connection.begin()
        self._renamed = rename_declared_columns(connection, self.node, self.target) if self.extends else {}
        if not self.node.config["pre-hook"]:
            self._check_renames()
        super()._write(macro)
        if built := scope.run.database.find(self.target):
            self.written(built, is_new=self.node.keeps_history and not self.extends)
        self.commit(connection)
        self._mark(COMMITTED)

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.node.config["pre-hook"]:  # a hook may rename the column, or make what the query reads
            self._check_renames()
        with super().writing():
            yield

    def _after_commit(self) -> None:
        """It may commit more than once, so its rows are surely stored only when it returns."""

    def _check_renames(self) -> None:
        scope, catalog, sql = self.scope, self.scope.connection.catalog, self.scope.lookup("sql")
        if not self.extends or scope.connection.attempt(scope.dialect.first_rows(sql, 0)) is None:
            return  # the materialization reports a mistake in the query
        build, incoming = Build(scope, "table"), catalog.describe(sql)
        confirm_renames(build, self._renamed, sql)
        # The columns that the materialization itself adds were never the query's.
        own = set(re.findall(r"\bas\s+\W?(\w+)", self._text.lower())) - {column.name.lower() for column in incoming}
        stored = [column for column in catalog.columns(self.target) if column.name.lower() not in own]
        check_renames(build, stored, incoming, stops=self.node.config.get("on_schema_change") != "fail")
