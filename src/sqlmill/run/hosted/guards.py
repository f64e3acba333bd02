"""The guards around any materialization on a hosted adapter."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any

from sqlmill.context.hosted import hosted_connection
from sqlmill.context.macro_scope import Macro
from sqlmill.context.results import open_seed
from sqlmill.context.scope import Scope
from sqlmill.engines.checks import Replacement
from sqlmill.engines.connection import Connection
from sqlmill.engines.extras import extra_among
from sqlmill.engines.hosted.views import DependentViews
from sqlmill.engines.relation import Relation
from sqlmill.errors import DataError, TemplateError
from sqlmill.events import COMMITTING
from sqlmill.graph.nodes import Json, Seed
from sqlmill.run.guards import Guards, call_materialization
from sqlmill.run.partial_builds import PartialBuilds
from sqlmill.run.row_hooks import is_written_by
from sqlmill.workspace.macros import AnyMacro, UserMacro


class HostedGuards(Guards):
    can_only_add = False

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        connection = hosted_connection(scope)
        assert connection is not None
        self.connection, self._extra = connection, extra_among(scope.engine.dispatch_prefixes)
        self._backup: Relation | None = None  # the name that the old relation has been given
        self._replacement: Replacement | None = None
        self._is_in_place = False
        self._headers: list[str] = []  # those of a seed that hold a percent sign, as SQL writes them

    def ours(self, relation: object) -> Relation:
        own = self.scope.engine.from_templates(relation)
        assert isinstance(own, Relation)
        return own

    def wrap(self, name: str, wrapper: Callable[..., object]) -> None:
        """The materialization calls `wrapper` in place of a macro, which it is given first."""
        self.scope.values[name] = partial(wrapper, self.scope.lookup(name))

    @cached_property
    def views(self) -> DependentViews:
        context = self.scope.run

        def is_built_later(view: Relation) -> bool:
            builder = context.workspace.builders.get(context.database.key(view))
            return builder is not None and builder.unique_id in context.selected and not context.staging

        return self.connection.dependent_views(is_built_later)

    def _write(self, macro: AnyMacro) -> None:
        self._add_safe_configs()
        connection, config = self.connection, self.scope.lookup("config")
        self._refuse_unknown_kind(macro)
        self._refuse_unmarked_gaps()
        self.wrap("run_hooks", self._run_hooks)
        self.wrap("apply_grants", self._apply_grants)
        reading = self._reading_seed() if isinstance(self.node, Seed) else nullcontext()
        with reading, self.views if self.existing else nullcontext():
            prepared = connection.ask("pre_model_hook", config)
            connection.before_sending = self._before_sending
            try:
                call_materialization(self.scope, macro)
                self.commit(connection)
            finally:
                connection.before_sending = None
                connection.ask("post_model_hook", config, prepared)
        if built := self.scope.run.database.find(self.target):
            is_kept = self.extends or (isinstance(self.node, Seed) and self.existing and not self._is_in_place)
            self.written(built, is_new=not is_kept)

    def _can_put_back(self, macro: AnyMacro) -> bool:
        is_kept = self._extra is not None and self.node.materialized in self._extra.keeps_backups
        return is_kept and not isinstance(macro, UserMacro)

    def _before_sending(self, sql: str) -> None:
        """Under --test-first, a materialization that works out its table's name for itself would publish at once."""
        if self.node.unique_id not in self.scope.run.staging:
            return
        if is_written_by(self.scope, published := self.scope.workspace.relation_of(self.node), sql):
            raise DataError(
                f"The adapter would write {published} before its tests have run. To allow that, give it the config "
                "meta: {test_first: false}."
            )

    def _refuse_unknown_kind(self, macro: AnyMacro) -> None:
        """dbt's own materializations of these need a type that the adapter's relations may lack."""
        kind = self.scope.settings["materialized"]
        if kind not in ("materialized_view", "function") or isinstance(macro, UserMacro):
            return
        if not self.connection.engine.plugin.has_relation_type(kind):
            adapter, words = self.scope.engine.profile_type, kind.replace("_", " ")
            raise TemplateError(f"The adapter for {adapter} has no {words}s. Nothing was written.")

    def _refuse_unmarked_gaps(self) -> None:
        """A relation that lacks rows says so in its comment, which not every adapter can write."""
        scope, options = self.scope, self.scope.workspace.options
        if not (options.empty or options.sample) or self.extends:
            return
        can_comment = self.connection.engine.project.implements("alter_relation_comment")
        if not can_comment and (reader := PartialBuilds(scope.run).history_at_risk(self.node)):
            raise DataError(
                f"The adapter cannot mark {self.node.name} as lacking rows, so a later run of {reader.name} would "
                "take them for deleted. Nothing was written. Use --empty and --sample in a schema of their own."
            )

    def _add_safe_configs(self) -> None:
        settings, extra = self.scope.settings, self._extra
        for key, entries in extra.safe_configs.get(self.node.resource_type, {}).items() if extra else ():
            settings[key] = {**entries, **(settings.get(key) or {})}

    def _only_check_sql(self) -> None:
        if getattr(self.node, "language", "sql") == "sql":
            if header := self.node.config.get("sql_header"):
                self.connection.execute(header)
            self.connection.catalog.describe(self.scope.lookup("sql"))
        self.scope.store_raw_result("main", f"OK, unchanged under {self.unchanged_under}", "OK")

    @contextmanager
    def _reading_seed(self) -> Iterator[None]:
        from sqlmill.run.hosted.seeds import after_empty_row, exact_types, fits, seed_table

        scope, existing = self.scope, self.existing
        assert isinstance(self.node, Seed)
        with open_seed(scope.run, self.node) as seed:
            for note in seed.notes:
                scope.workspace.reporter.info(f"{self.node.name}: {note}", self.node)
            table = seed_table(scope, seed)
            self._headers = [self.target.quoted(name) for name in table.column_names if "%" in name]
            scope.settings.update(column_types=exact_types(scope, seed, table), delimiter=",")
            # Some adapters load the file themselves, and must get the one that has been checked.
            scope.lookup("model").update(root_path=str(seed.csv_path.parent), original_file_path=seed.csv_path.name)
            scope.values["load_agate_table"] = lambda: table
            if self._extra and self._extra.skips_first_seed_row and table.rows:
                self.wrap("load_csv_rows", lambda load, model, rows: load(model, after_empty_row(rows)))
            if existing and existing.is_table and not fits(scope, table, existing):
                scope.values["should_full_refresh"] = lambda: True
            yield

    def calling(self, name: str, method: Callable[..., object], args: Sequence[Any], kwargs: Json) -> object:
        if name == "add_query" and kwargs.get("bindings") and args:
            for header in self._headers if "%s" in args[0] else ():  # the client would take its % for a parameter
                args = (args[0].replace(header, header.replace("%", "%%")), *args[1:])
        if name == "drop_relation" and list(args) == [None]:  # as dbt-synapse does for a materialized view
            raise TemplateError(
                f"The adapter's materialization '{self.node.materialized}' drops a relation that does not exist, "
                "and so fails under dbt too."
            )
        if self.existing is None or name not in ("rename_relation", "drop_relation"):
            return method(*args, **kwargs)
        key = self.scope.engine.key
        named = [*args, *(kwargs[each] for each in ("relation", "from_relation", "to_relation") if each in kwargs)]
        old, new = self.ours(named[0]), self.ours(named[-1])
        if key(old) == key(self.target) and not self._is_in_place:
            self._backup, checks = new, self.connection.checks
            self._replacement = checks.replacing(old) if checks else None
            self.views.before_rename(old)
        if name == "drop_relation":
            self.views.before_drop(old)
        answer = method(*args, **kwargs)
        if name == "rename_relation" and key(new) == key(self.target) and self._backup:
            self.views.after_rename(self._backup, new)
            self._in_place()
        return answer

    def _in_place(self) -> None:
        if self._backup and not self._is_in_place and "main" in self.scope.results:
            self._is_in_place = True
            if self._replacement:
                self._replacement.in_place(self.target)

    def _run_hooks(self, run_hooks: Macro, *args: object, **kwargs: object) -> object:
        self._in_place()
        return run_hooks(*args, **kwargs)

    _apply_grants = _run_hooks

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.existing and not self.connection.capabilities.has_transactions:
            self._mark(COMMITTING)  # the adapter may begin a transaction that its database does not keep
        with super().writing():
            yield

    def commit(self, connection: Connection) -> None:
        if self._is_in_place and (replacement := self._replacement):
            self._replacement = None
            replacement.finish(self.target)
        if not (self.scope.batch and self.scope.batch.shares_transaction):
            super().commit(connection)
