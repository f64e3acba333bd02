"""DuckDB, embedded."""

from __future__ import annotations

import os
import re
import threading
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Self

from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Dialect, Sql
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.errors import ProjectError, closest
from sqlmill.graph.nodes import Json, Source
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

PUBLIC_KEYS = ("config_options", "extensions", "extension_repositories", "attach", "disable_transactions")
# They run Python from dbt-duckdb's own package, which sqlmill does not have.
REFUSED_KEYS = ("plugins", "filesystems", "module_paths", "remote", "flights", "use_credential_provider")
KEYS = (
    *PUBLIC_KEYS,
    *REFUSED_KEYS,
    "path",
    "database",
    "schema",
    "settings",
    "secrets",
    "external_root",
    "retries",
)
_PATH_KEY = re.compile(r"path|file|location|database|^db|ur[il]$|dsn", re.I)
_PATH_VALUE = re.compile(r"\.(duckdb|ddb|db)$|^(md|motherduck|ducklake):", re.I)
_CREDENTIAL = re.compile(r"secret|token|passw|key|connection_string", re.I)
_CREDENTIAL_IN_PATH = re.compile(r"(?:password|token)=([^\s&;]+)|://[^:/@\s]+:([^@\s]+)@", re.I)


class DuckDBRelation(Relation):
    subquery_needs_alias = False


class DuckDBColumn(Column):
    @classmethod
    def from_description(cls, name: str, raw_data_type: str) -> Self:
        column = super().from_description(name, raw_data_type)
        column.dtype = raw_data_type  # DuckDB's information_schema keeps the size in the type's name
        return column

    def is_numeric(self) -> bool:
        return self.dtype.lower().partition("(")[0] in self.DECIMALS and not self.dtype.endswith("]")


class DuckDBDialect(Dialect):
    def any_value(self, expression: Sql) -> str:
        return f"arbitrary({expression})"

    def listagg(
        self, measure: Sql, delimiter_text: Sql = "','", order_by_clause: Sql = None, limit_num: Sql = None
    ) -> str:
        if limit_num:
            values = f"array_agg({measure} {order_by_clause or ''})"
            return f"list_aggregate(({values})[1:{limit_num}], 'string_agg', {delimiter_text})"
        return super().listagg(measure, delimiter_text, order_by_clause)

    def dateadd(self, datepart: Sql, interval: Sql, from_date_or_timestamp: Sql) -> str:
        return f"({from_date_or_timestamp} + cast({interval} as bigint) * interval 1 {datepart})"

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        if str(datepart).lower() == "week":  # date_diff counts whole weeks, and dbt counts Sundays
            first, second = (f"date_trunc('week', ({day})::date + 1)" for day in (first_date, second_date))
            return f"(date_diff('day', {first}, {second}) // 7)"
        return f"date_diff('{datepart}', ({first_date})::timestamp, ({second_date})::timestamp)"

    def exact_type(self, declared: str) -> str:
        name = declared.strip().lower()
        if name.startswith(("varchar", "char")) and "[" not in name:
            return "varchar"  # a length is accepted and ignored
        return {"numeric": "decimal(18,3)", "decimal": "decimal(18,3)", "float": "real"}.get(name, declared)

    def try_cast(self, value: str, sql_type: str) -> str:
        return f"try_cast({value} as {sql_type})"


class DuckDB(Engine):
    name = "duckdb"
    dialect = DuckDBDialect()
    relation = DuckDBRelation
    column = DuckDBColumn
    starter_profile = ("path: dev.duckdb",)
    materializations = (*Engine.materializations, "external", "table_function")
    own_materializations = ("view", "table", "incremental")
    has_grants = False
    runs_python = True
    configs = ("indexes", "location", "format", "options", "delimiter", "parameters", "external_location")
    refused_configs = (
        *("plugin", "glue_register", "partitioned_by", "merge_clauses", "merge_on_using_columns"),
        *("merge_update_condition", "merge_insert_condition", "merge_update_set_expressions"),
    )

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.settings = self.read_settings(KEYS, ())
        if refused := [key for key in REFUSED_KEYS if self.settings.get(key)]:
            raise target.error(f"sqlmill does not support '{refused[0]}' on DuckDB.")
        if not self.settings.get("path"):
            self._refuse_lost_path()
            if not self.settings.get("attach"):
                self.remark = "The target has no 'path', so its tables are in memory and go when this command ends."
        self.path = str(self.settings.get("path") or ":memory:")
        stem = PurePath(self.path.partition("?")[0].removeprefix("md:")).name.lstrip(".").partition(".")[0]
        self.database = self.settings.get("database") or ("memory" if self.path == ":memory:" else stem)
        self.schema = str(self.settings.get("schema") or "main")
        self.added_indexes: dict[tuple[str, ...], dict[str, str]] | None = None  # as the run first found them
        self._shared: Any = None
        self._opening = threading.Lock()

    def _refuse_lost_path(self) -> None:
        """A profile that meant to name a file would build in memory, and keep nothing."""
        hint = "For a database in memory, set path: ':memory:'."
        if "path" in self.settings:
            raise self.target.error(f"'path' is empty, so nothing that is built would be kept. {hint}")
        nested = [
            (key, value) for each in self.settings.values() if isinstance(each, dict) for key, value in each.items()
        ]
        for key, value in (*self.settings.items(), *(pair for pair in nested if pair[0] == "path")):
            is_like_path = key not in KEYS and (_PATH_KEY.search(str(key)) or closest(str(key), ["path"], 0.7))
            if isinstance(value, str) and value != ":memory:" and (is_like_path or _PATH_VALUE.search(value)):
                raise self.target.error(
                    f"the target has no 'path', so nothing that is built would be kept. Put the value of '{key}' "
                    f"under 'path', beside 'type'. {hint}"
                )

    def public_settings(self) -> Json:
        public = {key: self._without_credentials(self.settings.get(key)) for key in ("path", *PUBLIC_KEYS)}
        public["settings"] = self._without_credentials(self.settings.get("settings") or {})
        return public | {"path": public["path"] or self.path, "external_root": self.external_root}

    def _without_credentials(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._without_credentials(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._without_credentials(item) for item in value]
        for secret in self.secrets() if isinstance(value, str) else ():
            value = value.replace(secret, "*****")
        return value

    @property
    def external_root(self) -> str:
        return str(self.settings.get("external_root") or ".")

    def secrets(self) -> list[str]:
        holders = [self.settings.get("settings"), self.settings.get("config_options")]
        holders += self.settings.get("secrets") or []
        values = [
            value
            for holder in filter(None, holders)
            for key, value in holder.items()
            if _CREDENTIAL.search(key) and isinstance(value, str)
        ]
        paths = [self.path, *(str(entry.get("path")) for entry in self.settings.get("attach") or [])]
        return values + [found[1] or found[2] for path in paths for found in _CREDENTIAL_IN_PATH.finditer(path)]

    def place(self) -> str:
        return self.path if re.match(r":memory:|\w\w+:", self.path) else os.path.realpath(os.path.expanduser(self.path))

    def fold(self, name: str, quoted: bool) -> str:
        return name.lower()

    def external_source(self, source: Source) -> str | None:
        fields = {**source.source_meta, **source.meta, **source.config}
        location = fields.get("external_location")
        if not location:
            return None
        fields |= {"name": source.name, "identifier": source.identifier}
        fields |= {"schema": source.schema, "database": source.database}
        style = fields.get("formatter", "newstyle")
        try:
            if style == "template":
                from string import Template

                location = Template(location).substitute(fields)
            else:
                location = location % fields if style == "oldstyle" else location.format_map(fields)
        except (KeyError, ValueError, IndexError) as error:
            hint = "For braces that are part of the SQL, set `formatter: oldstyle`."
            raise ProjectError(f"external_location of '{source.name}' cannot be filled in: {error}. {hint}") from None
        return str(location) if "(" in location or location.startswith("'") else self.dialect.text(location)

    def connect(self) -> Connection:
        from sqlmill.engines.duckdb.connection import DuckDBConnection, open_database

        with self._opening:
            if self._shared is None:
                self._shared = open_database(self.path, self.settings, self.dialect, self.read_only)
            return DuckDBConnection(self, self._shared.cursor(), self.settings, self.external_root)

    def close(self) -> None:
        if self._shared is not None:
            self._shared.close()
            self._shared = None
