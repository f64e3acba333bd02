"""One node under --test-first: built beside its relation, and later put in its place."""

from __future__ import annotations

import re

from msgspec.structs import replace

from sqlmill.builtins.materializations.build import Build
from sqlmill.builtins.materializations.renames import declared_renames, rename_declared_columns
from sqlmill.context.macro_scope import NO_OVERRIDES, Macro, MacroScope, Overrides
from sqlmill.context.scope import Scope, scope_for
from sqlmill.engines.connection import Connection
from sqlmill.engines.relation import Relation
from sqlmill.engines.runs import UNTESTED
from sqlmill.errors import DataError
from sqlmill.graph.nodes import Built, Json, copied
from sqlmill.graph.results import Result
from sqlmill.parse.relation_configs import follow_relations
from sqlmill.run.attempt import Stopwatch
from sqlmill.run.guards import Guards
from sqlmill.run.partial_copies import PartialCopy, changes_only_its_keys
from sqlmill.run.row_hooks import changes_rows, guard_hooks
from sqlmill.run.runner import Runner
from sqlmill.run.source_tables import refuse_to_replace_own_source
from sqlmill.run.table_copies import checksum, copy_changes, copy_defaults

MATERIALIZATIONS = ("table", "view", "incremental", "materialized_view", "dynamic_table", "seed", "snapshot")
# One statement that can write no rows, with no Jinja but `this`.
_HARMLESS_HOOK = re.compile(
    r"\s*(?:grant|revoke|analyze|vacuum|comment|create (?:unique )?index)\b(?:[^;{]|\{\{ *this[\w.]* *\}\})*;?\s*", re.I
)
_TO_EXEMPT = "To publish it before its tests run, give it the config meta: {test_first: false}."


class Candidate:
    """Hooks that change the node's rows run on the candidate, so that the tests judge their work.

    Its other pre-hooks run before it is built, and its other post-hooks when it is published.
    """

    def __init__(
        self, node: Built, runner: Runner, staging_runner: Runner, staging: dict[str, Relation], needs_table: bool
    ) -> None:
        """`staging` is where `staging_runner` builds and reads nodes. A candidate is in it until it is published.

        `needs_table` says that the tests could not read a view in the place of a table.
        """
        self._needs_table = needs_table
        self._partial: PartialCopy | None = None
        self.node, self._runner, self._staging_runner, self._staging = node, runner, staging_runner, staging
        self._context, self._database = runner.context, runner.context.database
        self._target = self._context.relation_of(node)
        self._row_hooks: dict[str, list[Json]] = {}
        self._other_hooks: dict[str, list[Json]] = {}
        self._starts_history = False
        self._original_checksum: object = None  # of the table that the candidate began as a copy of

    def build(self, stopwatch: Stopwatch) -> Result:
        node = follow_relations(self._context, self.node)
        scope = scope_for(self._context, node)
        self._row_hooks, self._other_hooks = (
            {
                key: [hook for hook in copied(node.config[key]) if changes_rows(scope, hook) == wanted]
                for key in ("pre-hook", "post-hook")
            }
            for wanted in (True, False)
        )
        connection = scope.connection
        staged = self._staging[node.unique_id] = connection.staging_relation(self._target, UNTESTED)
        with self._runner.holding(node) as existing:
            pass  # another run may have made it since its schema was listed
        refreshing = scope.call("should_full_refresh") and not self._context.options.empty
        keeps_rows = node.materialized == "snapshot" or (node.materialized == "incremental" and not refreshing)
        self._starts_history = keeps_rows and existing is None
        if existing and not existing.is_table and node.materialized == "snapshot":
            raise DataError(f"{existing} is a {existing.type}, and a snapshot needs a table. Drop it first.")
        # Default privileges must not show the rows to those from whom the published ones are kept.
        revoke_sql = connection.catalog.revoke_defaults_sql(existing, staged) if existing else ""
        has_renames = keeps_rows and any(declared_renames(node).values())
        reads_copy = self._row_hooks["pre-hook"] or node.is_microbatch or has_renames
        config = follow_relations(self._staging_runner.context, self.node).config | self._row_hooks
        if existing and existing.is_table and (keeps_rows or self._row_hooks["pre-hook"]):
            # A config names the copy where, say, a predicate has a subquery on `this`.
            is_read = bool(reads_copy or self._row_hooks["post-hook"]) or str(staged.identifier) in str(config)
            self._copy(scope, existing, keeps_rows, is_read, revoke_sql)
        if hooks := self._other_hooks["pre-hook"]:
            run_hooks = guard_hooks(scope, scope.lookup("run_hooks"), self._target, [])
            run_hooks(hooks, inside_transaction=False)
            run_hooks(hooks, inside_transaction=True)
        if node.materialized == "dynamic_table":  # a table has the same rows at once, and no schedule
            config |= {"materialized": "table"}
        staged_node = replace(node, config=config | {"grants": {}, "persist_docs": {}})
        if revoke_sql:
            hook = {"sql": f"{{% raw %}}{revoke_sql}{{% endraw %}}", "transaction": True}
            staged_node.config["post-hook"] = [hook, *self._row_hooks["post-hook"]]
        for_sql = Overrides({} if reads_copy else {"this": self._target})
        partial = self._partial
        result = self._staging_runner.build(
            staged_node, stopwatch, for_sql, partial.overrides if partial else NO_OVERRIDES
        )
        if partial and partial.is_whole:
            self._partial = None
        elif partial:
            self._staging[node.unique_id] = view = partial.create_view(connection)
            self._database.added(view)
        result.node = node
        return result

    def _copy(self, scope: Scope, existing: Relation, keeps_rows: bool, is_read: bool, revoke_sql: str) -> None:
        """Start from the stored rows. `is_read` says that more than the materialization and the tests reads them."""
        connection, copy = scope.connection, self._staging[self.node.unique_id].replace(type="table")
        if policies := connection.catalog.policies(existing):
            raise DataError(
                f"{existing} cannot be tested as a copy, which would lack its {', '.join(policies)}, and any "
                f"rows or values that are hidden from this run. {_TO_EXEMPT}"
            )
        rows = f"select * from {connection.catalog.every_row(existing)}"
        if keeps_rows:
            self._original_checksum = checksum(connection, existing, of_versions=True)
            if not (is_read or self._needs_table) and changes_only_its_keys(scope):
                self._partial, rows = PartialCopy(existing, copy), scope.dialect.no_rows(rows)
        if self._partial or not connection.clone(existing, copy):
            connection.execute(connection.ddl.create_table(copy, rows, scope.settings) + revoke_sql)
        self._database.added(copy)
        if keeps_rows and connection.capabilities.has_transactions:
            copy_defaults(connection, existing, copy)

    @property
    def is_rebuilt(self) -> bool:
        """A view must name its published parents, and a seed keeps a table that fits, so both are built again."""
        kind = self.node.materialized
        is_fixed = kind == "materialized_view" and not self._target.replace(type=kind).can_be_renamed
        return kind in ("view", "seed", "dynamic_table") or is_fixed

    def publish(self, stopwatch: Stopwatch) -> Result:
        node, wrappers = follow_relations(self._context, self.node), {"run_hooks": self._watch_hooks}
        with self._runner.holding(node):
            if self.is_rebuilt:
                hooks = {"pre_hooks": self._row_hooks["pre-hook"]}
                scope = self._runner.materialize(node, None, Overrides(hooks, wrappers=wrappers))
            else:
                hooks = {"pre_hooks": [], "post_hooks": self._other_hooks["post-hook"]}
                compiled = self._context.outputs.compiled.get(node.unique_id)
                scope = scope_for(self._context, node, overrides=Overrides(hooks, wrappers=wrappers), compiled=compiled)
                self._replace_published(scope)
            self._runner.after_build(node, scope)
        return Result(node=self.node, status="success")

    def _watch_hooks(self, scope: MacroScope, run_hooks: Macro) -> Macro:
        """A procedure, or a macro's own query, can write the table where no hook's text shows it."""
        run_hooks = guard_hooks(
            scope, run_hooks, self._target, [*self._row_hooks["pre-hook"], *self._row_hooks["post-hook"]]
        )
        if self.node.materialized == "view":
            return run_hooks
        may_write = [hook for hook in self._other_hooks["post-hook"] if not _HARMLESS_HOOK.fullmatch(hook["sql"])]

        def watched(hooks: list[Json], inside_transaction: bool = True) -> str:
            before = None
            for hook in (hook for hook in hooks if hook.get("transaction", True) == inside_transaction):
                before = (before or checksum(scope.connection, self._target)) if hook in may_write else None
                run_hooks([hook], inside_transaction=inside_transaction)
                if before and checksum(scope.connection, self._target) != before:
                    raise DataError(
                        f"A hook wrote {self._target} behind its tests. {_TO_EXEMPT}\n{hook['sql'].strip()}"
                    )
            return ""

        return watched

    def _replace_published(self, scope: Scope) -> None:
        self._drop_view(scope.connection)
        connection, staged = scope.connection, self._staging[self.node.unique_id]
        if (kind := connection.catalog.kind_of(staged)) is None:
            raise DataError(f"{staged} was dropped before it could be published. Run again.")
        built = staged.replace(type=kind)
        scope.watcher = Guards(scope)
        with Build(scope, kind) as build:
            if build.existing is None or (self._original_checksum is None and not self._starts_history):
                if build.existing is not None:
                    refuse_to_replace_own_source(scope, build.target)
                connection.publish(build.existing, built, build.target)
                build.was_replaced = True
            else:
                self._carry_changes(scope, build.existing, built, build.target)
            build.report("PUBLISH")
        self._database.dropped(built)
        self._database.added(build.target)
        del self._staging[self.node.unique_id]

    def _carry_changes(self, scope: Scope, existing: Relation, built: Relation, target: Relation) -> None:
        connection = scope.connection
        connection.stop_writers(existing)
        if self._starts_history or checksum(connection, existing, of_versions=True) != self._original_checksum:
            raise DataError(f"Something else changed {target} while its new rows were tested. Run again.")
        if connection.capabilities.changes_rows_atomically:
            with connection.atomically():
                if self._partial:
                    self._partial.write_back(connection)
                else:
                    rename_declared_columns(connection, self.node, target)
                    copy_changes(connection, built, target)
            connection.drop(built)
            return
        grants = connection.catalog.grants(existing) if scope.engine.capabilities.has_grants else {}
        connection.publish(existing, built, target)
        for privilege, names in grants.items():
            connection.execute(connection.ddl.grant(target, privilege, list(map(connection.ddl.grantee, names))))

    def _drop_view(self, connection: Connection) -> None:
        """The tests are done with it, and the copy is what is left to publish or discard."""
        if self._partial and (view := self._partial.view):
            connection.drop(view)
            self._database.dropped(view)
            self._partial.view, self._staging[self.node.unique_id] = None, self._partial.copy

    def discard(self) -> None:
        if self.node.unique_id not in self._staging:
            return
        connection = scope_for(self._context, self.node).connection
        self._drop_view(connection)
        staged = self._staging[self.node.unique_id]
        if kind := connection.catalog.kind_of(staged):
            connection.drop(staged.replace(type=kind))
        self._database.dropped(staged)
        del self._staging[self.node.unique_id]
