"""`adapter`: the database as macros see it. While parsing it answers as if the database were empty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sqlmill.context.constraints import column_definitions, table_constraints
from sqlmill.context.records import Member
from sqlmill.context.results import AttributeDict, adapter_response, agate_table
from sqlmill.engines.relation import Relation as RelationType
from sqlmill.errors import TemplateError
from sqlmill.graph.nodes import Json, copied
from sqlmill.project.project import DEFAULT_PATHS

if TYPE_CHECKING:
    import agate

    from sqlmill.context.macro_scope import Macro, MacroScope
    from sqlmill.engines.column import Column as ColumnType


_SETTINGS_TREES = (
    *("models", "seeds", "snapshots", "sources", "analyses", "functions", "data_tests", "unit_tests"),
    *("exposures", "metrics", "semantic-models", "saved-queries", "flags"),
)


def check_snapshot_columns(stored: Sequence[ColumnType], names: Mapping[str, str], marks_deleted: bool) -> None:
    """`names` are those of the columns that a snapshot adds, by their usual names."""
    present = {column.name.lower() for column in stored}
    needed = [name for key, name in names.items() if key != "dbt_is_deleted" or marks_deleted]
    if absent := [name for name in needed if name.strip('"`').lower() not in present]:
        raise TemplateError(
            f"The snapshot's table lacks the columns {', '.join(absent)}. "
            "Add them to the table, or mend snapshot_meta_column_names."
        )


class _Relations:
    """`adapter.Relation`, whose `create` follows the project's quoting."""

    def __init__(self, scope: MacroScope) -> None:
        self._kind, self._quoting = scope.engine.relation, scope.workspace.quoting._asdict()

    def create(self, *args: Any, **kwargs: Any) -> RelationType:
        kwargs["quote_policy"] = {**self._quoting, **(kwargs.get("quote_policy") or {})}
        return self._kind.create(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return getattr(self._kind, name)


class Adapter:
    missing_member = "sqlmill's adapter has no '{1}'."

    def __init__(self, scope: MacroScope) -> None:
        self._scope, self._engine, self._live = scope, scope.engine, scope.execute

    def type(self) -> str:
        return self._engine.profile_type

    def dispatch(self, macro_name: str, macro_namespace: str | None = None, packages: object = None) -> Macro:
        if packages is not None or not isinstance(macro_namespace or "", str):
            raise TemplateError("adapter.dispatch takes one package's name as macro_namespace, not a list.")
        scope = self._scope
        return scope.bind(scope.workspace.macros.dispatch(macro_name, macro_namespace or None, scope.package))

    @property
    def Relation(self) -> _Relations:
        return _Relations(self._scope)

    @property
    def Column(self) -> object:
        return self._engine.column

    @property
    def config(self) -> AttributeDict:
        scope = self._scope
        scope.mark_unrepeatable()
        context, target = scope.run, self._engine.target
        project = context.workspace.project
        defaults: Json = {key: list(paths) for key, paths in DEFAULT_PATHS.items()}
        defaults |= {"packages-install-path": "dbt_packages", "version": None, "config-version": 2, "dispatch": []}
        defaults |= {key: {} for key in _SETTINGS_TREES} | {"clean-targets": ["target"], "query-comment": None}
        return AttributeDict(
            {key.replace("-", "_"): value for key, value in copied(defaults | project.settings).items()},
            project_name=project.name,
            project_root=str(project.root),
            target_path=str(context.workspace.target_dir),
            project_target_path=str(context.workspace.target_dir),
            log_path=str(context.workspace.log_dir),
            dependencies={
                name: AttributeDict(
                    project_name=name, version=each.settings.get("version"), project_root=str(each.root)
                )
                for name, each in context.workspace.packages.items()
            },
            target_name=target.name,
            profile_name=target.profile_name,
            threads=target.threads,
            credentials=AttributeDict(copied(context.workspace.target_fields)),
            quoting=context.workspace.quoting._asdict(),
            cli_vars=context.workspace.arguments["vars"],
            vars={"to_dict": lambda: project.vars | context.workspace.arguments["vars"], "vars": project.vars},
            args=AttributeDict(context.workspace.arguments),
        )

    @property
    def behavior(self) -> Json:
        return {
            name: {"no_warn": value} if value else {} for name, value in self._scope.workspace.project.flags.items()
        }

    def quote(self, identifier: str) -> str:
        # Unlike the names that sqlmill writes itself, this keeps inner quotes, as packages expect.
        mark = self._engine.relation.quote_character
        return f"{mark}{identifier}{mark}"

    def quote_as_configured(self, identifier: str, quote_key: str) -> str:
        return self.quote(identifier) if self._scope.workspace.quoting._asdict().get(quote_key) else identifier

    def quote_seed_column(self, column: str, quote_config: bool | None) -> str:
        return self._engine.seed_column(column, quote_config)

    def convert_type(self, agate_table: agate.Table, col_idx: int) -> str:
        kinds = {
            "Boolean": "boolean",
            "Date": "date",
            "DateTime": "timestamp",
            "Number": "integer",
            "Integer": "integer",
        }
        kind = kinds.get(type(agate_table.column_types[col_idx]).__name__, "text")
        if kind == "integer" and any(value and value % 1 for value in agate_table.columns[col_idx]):
            kind = "float"
        return self._engine.dialect.seed_type(kind, 0, 0)

    def verify_database(self, database: str) -> str:
        if self._live:
            self.list_relations_without_caching(self._engine.relation(database, self._engine.schema))
        return ""

    def execute(
        self, sql: str, auto_begin: bool = False, fetch: bool = False, limit: int | None = None
    ) -> tuple[AttributeDict, agate.Table]:
        if not self._live:
            return AttributeDict(_message=""), agate_table([], [])
        connection = self._scope.connection
        if auto_begin:
            connection.begin()
        response = connection.execute(self._scope.with_fixtures(str(sql)), limit if fetch else 0)
        return adapter_response(response), agate_table(response.columns if fetch else [], response.rows)

    def add_query(
        self, sql: str, auto_begin: bool = True, bindings: Sequence[object] = (), abridge_sql_log: bool = False
    ) -> tuple[None, AttributeDict]:
        if bindings:
            parts = str(sql).split("%s" if "%s" in sql else "?")
            values = ["null" if value is None else self._engine.dialect.text(value) for value in bindings]
            sql = "".join(part + value for part, value in zip(parts, [*values, ""], strict=True))
        return None, self.execute(sql, auto_begin)[0]

    def commit(self) -> str:
        if self._live:
            self._scope.watcher.commit(self._scope.connection)
        return ""

    commit_if_has_connection = commit

    def get_relation(
        self, database: object, schema: object, identifier: object, needs_information: bool = False
    ) -> RelationType | None:
        if not self._live or not identifier:
            return None
        for fixture in self._scope.overrides.fixtures:
            if fixture.identifier == identifier:
                return fixture
        names = [
            str(name).strip(self._engine.relation.quote_character) if name else None
            for name in (database, schema, identifier)
        ]
        found = self._scope.run.database.find(self.Relation.create(names[0] or self._engine.database, *names[1:]))
        return found and found.replace(type=found.type and Member(found.type))

    def already_exists(self, schema: str, name: str) -> bool:
        return self.get_relation(None, schema, name) is not None

    def list_relations(self, database: str | None, schema: str | None) -> list[RelationType]:
        return self._scope.run.database.relations(self.Relation.create(database, schema)) if self._live else []

    def list_relations_without_caching(self, schema_relation: RelationType) -> list[RelationType]:
        if self._live:
            self._scope.run.database.forget(schema_relation)
        return self.list_relations(schema_relation.database, schema_relation.schema)

    def list_schemas(self, database: str) -> list[str]:
        return self._scope.connection.catalog.list_schemas(str(database).strip('"')) if self._live else []

    def check_schema_exists(self, database: str, schema: str) -> bool:
        return schema.lower() in map(str.lower, self.list_schemas(database))

    def get_columns_in_relation(self, relation: RelationType) -> Sequence[ColumnType]:
        return self._scope.call("get_columns_in_relation", relation) if self._live else []

    def get_column_schema_from_query(self, sql: str) -> Sequence[ColumnType]:
        return self._scope.connection.catalog.describe(self._scope.with_fixtures(str(sql))) if self._live else []

    def get_missing_columns(self, from_relation: RelationType, to_relation: RelationType) -> list[ColumnType]:
        present = {column.name for column in self.get_columns_in_relation(to_relation)}
        return [column for column in self.get_columns_in_relation(from_relation) if column.name not in present]

    def expand_target_column_types(self, from_relation: RelationType, to_relation: RelationType) -> str:
        incoming = {column.name: column for column in self.get_columns_in_relation(from_relation)}
        for stored in self.get_columns_in_relation(to_relation):
            new = incoming.get(stored.name)
            if new and new.is_string() and stored.char_size and (new.char_size or float("inf")) > stored.char_size:
                self._scope.connection.retype_column(to_relation, stored, new.sql_type)
        return ""

    def create_schema(self, relation: RelationType) -> str:
        return self._change("create_schema", relation.without_identifier(), forget=relation) if self._live else ""

    def drop_schema(self, relation: RelationType) -> str:
        return self._change("drop_schema", relation.without_identifier(), forget=relation) if self._live else ""

    def drop_relation(self, relation: RelationType) -> str:
        self.cache_dropped(relation)
        return self._change("drop_relation", relation)

    def truncate_relation(self, relation: RelationType) -> str:
        return self._change("truncate_relation", relation)

    def rename_relation(self, from_relation: RelationType, to_relation: RelationType) -> str:
        self._change("rename_relation", from_relation, to_relation)
        return self.cache_renamed(from_relation, to_relation)

    def _change(self, macro: str, *relations: Any, forget: RelationType | None = None) -> str:
        if self._live:
            self._scope.call(macro, *relations)
            if forget is not None:
                self._scope.run.database.forget(forget)
        return ""

    def cache_added(self, relation: RelationType) -> str:
        if self._live:
            self._scope.run.database.added(relation)
        return ""

    def cache_dropped(self, relation: RelationType) -> str:
        if self._live:
            self._scope.run.database.dropped(relation)
        return ""

    def cache_renamed(self, from_relation: RelationType, to_relation: RelationType) -> str:
        if self._live:
            self.cache_dropped(from_relation)
            self.cache_added(to_relation.replace(type=from_relation.type or to_relation.type or "table"))
        return ""

    def external_root(self) -> str:
        return str(self._scope.workspace.target_fields.get("external_root", "."))

    def get_seed_file_path(self, model: Json) -> str:
        return str(self._scope.workspace.packages[model["package_name"]].root / model["original_file_path"])

    def location_exists(self, location: str) -> bool:
        reading = self._engine.dialect.limit(f"select 1 from {self._engine.dialect.text(location)}", 0)
        return self._live and self._scope.connection.attempt(reading) is not None

    def valid_incremental_strategies(self) -> list[str]:
        return list(self._engine.capabilities.strategies)

    def get_incremental_strategy_macro(self, model_context: object, strategy: str) -> Macro:
        strategy = strategy or "default"
        macro: Macro = self._scope.lookup(f"get_incremental_{strategy.replace('+', '_')}_sql")
        is_built_in = strategy in ("append", "delete+insert", "merge", "insert_overwrite", "microbatch")
        if not callable(macro) or (is_built_in and strategy not in self._engine.capabilities.strategies):
            choices = ", ".join(self._engine.capabilities.strategies)
            raise TemplateError(
                f"The incremental strategy '{strategy}' is not valid here. {self._engine.profile_type} has: {choices}."
            )
        return macro

    def get_hard_deletes_behavior(self, config: Json) -> str:
        if config.get("invalidate_hard_deletes") is not None and config.get("hard_deletes"):
            raise TemplateError("Set hard_deletes or invalidate_hard_deletes, not both.")
        return str(config.get("hard_deletes") or ("invalidate" if config.get("invalidate_hard_deletes") else "ignore"))

    def valid_snapshot_target(self, relation: RelationType, column_names: Mapping[str, str] | None = None) -> str:
        return self.assert_valid_snapshot_target_given_strategy(relation, column_names, {})

    def assert_valid_snapshot_target_given_strategy(
        self, relation: RelationType, column_names: Mapping[str, str] | None, strategy: Json
    ) -> str:
        if self._live:
            names = column_names or self._scope.call("get_snapshot_table_column_names")
            marks_deleted = strategy.get("hard_deletes") == "new_record"
            check_snapshot_columns(self.get_columns_in_relation(relation), names, marks_deleted)
        return ""

    def standardize_grants_dict(self, grants_table: agate.Table) -> dict[str, list[str]]:
        grants: dict[str, list[str]] = {}
        for row in grants_table:
            grants.setdefault(row["privilege_type"], []).append(row["grantee"])
        return grants

    def render_raw_columns_constraints(self, raw_columns: dict[str, Json]) -> list[str]:
        return column_definitions(self._scope, raw_columns)

    def render_raw_model_constraints(self, raw_constraints: list[Json]) -> list[str]:
        return table_constraints(self._scope, raw_constraints)
