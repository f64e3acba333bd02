"""DuckDB, embedded."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import PurePath
from typing import Self

from msgspec import structs

from sqlmill.engines.capabilities import MATERIALIZATIONS, Capabilities
from sqlmill.engines.column import Column
from sqlmill.engines.ddl import Ddl
from sqlmill.engines.dialect import DATEADD, Dialect, Sql, operand, template
from sqlmill.engines.engine import Engine
from sqlmill.engines.profile import Profile, Public
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError, ProjectError, closest
from sqlmill.graph.nodes import Json, Source
from sqlmill.project.profile import ADAPTER_ADVICE, Target

# They run Python from dbt-duckdb's own package.
_ADAPTERS_KEYS = ("plugins", "remote", "flights", "use_credential_provider")
_ADD_NO_SYNTAX = {
    *("avro", "aws", "azure", "delta", "ducklake", "excel", "fts", "httpfs", "iceberg", "icu", "inet", "json"),
    *(
        "mysql",
        "mysql_scanner",
        "parquet",
        "postgres",
        "postgres_scanner",
        "spatial",
        "sqlite",
        "sqlite_scanner",
        "vss",
    ),
}
_PATH_KEY = re.compile(r"path|file|location|database|^db|ur[il]$|dsn", re.I)
_PATH_VALUE = re.compile(r"\.(duckdb|ddb|db)$|^(md|motherduck|ducklake):", re.I)
# `hash` gives one number to some different values of other types: 0 and -1 as hugeints, or a month and 30 days.
_HASHED_EXACTLY = re.compile(r"BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|DATE|TIMESTAMP[\w ]*|DECIMAL\(1?[0-8],\d+\)")
_CREDENTIAL = re.compile(r"secret|token|passw|key|connection_string", re.I)
_CREDENTIAL_IN_PATH = re.compile(r"(?:password|token)=([^\s&;]+)|://[^:/@\s]+:([^@\s]+)@", re.I)


class DuckDBProfile(Profile, frozen=True, kw_only=True):
    ignored_keys = (*_ADAPTERS_KEYS, "retries")

    path: Public[str] = ":memory:"
    database: str | None = None
    schema: str = "main"
    config_options: Public[Json | None] = None
    extensions: Public[list[str | Json] | None] = None
    extension_repositories: Public[object] = None
    attach: Public[list[Json] | None] = None
    disable_transactions: Public[bool | None] = None
    settings: Public[Json] = {}
    external_root: Public[str] = "."
    secrets: list[Json] = []
    filesystems: list[Json] = []
    module_paths: list[str] = []

    def public_settings(self) -> Json:
        return {key: self._masked(value) for key, value in super().public_settings().items()}

    def _masked(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self._masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        for secret in self.credentials() if isinstance(value, str) else ():
            value = str(value).replace(secret, "*****")
        return value

    def credentials(self) -> list[str]:
        inner = [each for options in self.filesystems for each in options.values() if isinstance(each, dict)]
        mappings = self.settings, self.config_options or {}, *self.secrets, *self.filesystems, *inner
        pairs = [pair for each in mappings for pair in each.items()]
        values = [value for key, value in pairs if _CREDENTIAL.search(key) and isinstance(value, str)]
        paths = [self.path, *(str(entry.get("path")) for entry in self.attach or [])]
        return values + [found[1] or found[2] for path in paths for found in _CREDENTIAL_IN_PATH.finditer(path)]


class DuckDBRelation(Relation):
    subquery_needs_alias = False


class DuckDBColumn(Column):
    @classmethod
    def from_description(cls, name: str, raw_data_type: str) -> Self:
        column = super().from_description(name, raw_data_type)
        column.dtype = raw_data_type  # DuckDB's information_schema keeps the size in the type's name
        return column

    @property
    def fields(self) -> list[Self]:
        if not self.is_struct():
            return []
        import duckdb

        return [self.from_description(name, str(kind)) for name, kind in duckdb.sqltype(self.dtype).children]

    def flatten(self) -> list[Self]:
        inner = [leaf for field in self.fields for leaf in field.flatten()]
        return [self.from_description(f"{self.name}.{leaf.name}", leaf.dtype) for leaf in inner] or [self]

    def is_numeric(self) -> bool:
        return self.dtype.lower().partition("(")[0] in self.DECIMALS and not self.dtype.endswith("]")


def _exactly(column: str, kind: str) -> str:
    if kind == "VARCHAR":
        return f"encode({column})"  # which has no collation
    if kind in ("DOUBLE", "FLOAT"):
        return f"{column}, signbit({column})"
    return column if _HASHED_EXACTLY.fullmatch(kind) else f"encode(cast({column} as varchar))"


class DuckDBDialect(Dialect):
    name = "duckdb"
    exact_types = {"numeric": "decimal(18,3)", "decimal": "decimal(18,3)", "float": "real"}
    listagg_forms = (
        Dialect.listagg_forms[0],
        "list_aggr((array_agg({value} {order}))[1:{limit}], 'string_agg', {delimiter})",
    )
    any_value = template("arbitrary({expression})")
    dateadd = template("({from_date_or_timestamp} + cast({interval} as bigint) * interval 1 {datepart})", DATEADD)
    safe_cast = template("try_cast({field} as {type})")
    # As in dbt-duckdb, a part that is not there is null. DuckDB's own split_part gives an empty text.
    split_part = template("string_split({string_text}, {delimiter_text})[{part_number}]")
    current_timestamp_in_utc_backcompat = template("(now() at time zone 'utc')::timestamp")
    date = template("make_date({year}, {month}, {day})")

    def datediff(self, first_date: Sql, second_date: Sql, datepart: Sql) -> str:
        if str(datepart).lower() == "week":  # date_diff counts whole weeks, and dbt counts Sundays
            first, second = (f"date_trunc('week', ({day})::date + 1)" for day in (first_date, second_date))
            return f"(date_diff('day', {first}, {second}) // 7)"
        return f"(date_diff('{datepart}', {operand(first_date)}::timestamp, {operand(second_date)}::timestamp))"

    def row_hash(self, columns: Sequence[tuple[str, str]]) -> str:
        return f"hash(hash({', '.join(_exactly(name, kind.upper()) for name, kind in columns)}))"

    def exact_type(self, declared: str) -> str:
        name = declared.strip().lower()
        if name.startswith(("varchar", "char")) and "[" not in name:
            return "varchar"  # a length is accepted and ignored
        return super().exact_type(declared)


class DuckDBDdl(Ddl):
    def after_columns(self, relation: Relation, temporary: bool = False) -> str:
        inner, step = "create_table_options", "duckdb__get_create_table_options"
        return self.clause(inner if self.follows(inner) and not temporary else step, "", relation, temporary)

    def referenced_name(self, relation: Relation) -> str:
        return relation.include(database=False).render()

    def create_function(self, name: Relation, signature: Json, body: str, config: Json) -> str:
        parameters = ", ".join(
            argument["name"] + ("" if argument.get("default_value") is None else f" := {argument['default_value']}")
            for argument in signature["arguments"]
        )
        returns = signature["returns"]
        result = f"cast((\n{body}\n) as {returns['data_type']})" if returns else f"table (\n{body}\n)"
        return f"create or replace macro {name.render()}({parameters}) as {result}"


class DuckDB(Engine):
    profile_type = "duckdb"
    profile: DuckDBProfile
    profile_class = DuckDBProfile
    connection_class = "sqlmill.engines.duckdb.connection:DuckDBConnection"
    signals_class = "sqlmill.engines.duckdb.signals:DuckDBSignals"
    dialect, ddl, relation, column = DuckDBDialect(), DuckDBDdl, DuckDBRelation, DuckDBColumn
    capabilities = Capabilities(
        combines_tests=True,
        has_read_only_mode=True,
        has_grants=False,
        runs_python=True,
        materializations=(*MATERIALIZATIONS, "external", "table_function"),
        own_materializations=MATERIALIZATIONS,
        configs=("indexes", "location", "format", "options", "delimiter", "parameters", "external_location"),
        refused_configs=(
            *("plugin", "glue_register", "partitioned_by", "merge_clauses", "merge_on_using_columns"),
            *("merge_update_condition", "merge_insert_condition", "merge_update_set_expressions", "catalog_name"),
            "table_properties",
        ),
    )
    ignores_case = True
    starter_profile = ("path: dev.duckdb",)
    added_indexes: dict[tuple[str, ...], dict[str, str]] | None = None  # as the run first found them

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        remarks = [
            f"The target's '{key}' has no effect.{ADAPTER_ADVICE}" for key in _ADAPTERS_KEYS if target.settings.get(key)
        ]
        if not (target.settings.get("path") or target.settings.get("remote")):
            self._refuse_lost_path(target.settings)
            if not self.profile.attach:
                remarks.append("The target has no 'path', so its tables are in memory and go when this command ends.")
        self.remark = "\n".join(remarks)
        path = self.profile.path
        stem = PurePath(path.partition("?")[0].removeprefix("md:")).name.lstrip(".").partition(".")[0]
        self.database = self.database or ("memory" if path == ":memory:" else stem)
        self.schema = self.schema or "main"
        self.profile = structs.replace(self.profile, external_root=self.profile.external_root or ".")
        self.capabilities = structs.replace(self.capabilities, has_transactions=not self.profile.disable_transactions)

    def _refuse_lost_path(self, settings: Json) -> None:
        """Refuse a profile that meant to name a file, since it would build in memory and keep nothing."""
        hint = "For a database in memory, set path: ':memory:'."
        if "path" in settings:
            raise self.target.error(f"'path' is empty, so nothing that is built would be kept. {hint}")
        nested = [(key, value) for each in settings.values() if isinstance(each, dict) for key, value in each.items()]
        for key, value in (*settings.items(), *(pair for pair in nested if pair[0] == "path")):
            is_like_path = key not in self.profile.known_keys() and (
                _PATH_KEY.search(str(key)) or closest(str(key), ["path"], 0.7)
            )
            if isinstance(value, str) and value != ":memory:" and (is_like_path or _PATH_VALUE.search(value)):
                raise self.target.error(
                    f"the target has no 'path', so nothing that is built would be kept. Put the value of '{key}' "
                    f"under 'path', beside 'type'. {hint}"
                )

    def address(self) -> str:
        path = self.profile.path
        return path if re.match(r":memory:|\w\w+:", path) else os.path.realpath(os.path.expanduser(path))

    def offline_parser(self) -> Callable[[str], DatabaseError | None] | None:
        """MotherDuck and some extensions add syntax, which DuckDB's own parser would refuse."""
        profile = self.profile
        names = {each if isinstance(each, str) else each.get("name") for each in profile.extensions or ()}
        paths = [profile.path, *(str(entry.get("path")) for entry in profile.attach or ())]
        if names - _ADD_NO_SYNTAX or any(path.startswith(("md:", "motherduck:")) for path in paths):
            return None
        parser: Callable[[str], DatabaseError | None] = import_module("sqlmill.engines.duckdb.syntax").syntax_error
        return parser

    def check_source(self, source: Source) -> None:
        if self.target.settings.get("plugins") and (name := (source.meta | source.config).get("plugin")):
            raise ProjectError(f"The source '{source.name}' is loaded by the plugin '{name}'.{ADAPTER_ADVICE}")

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
