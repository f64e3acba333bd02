"""PostgreSQL, through psycopg 3."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from sqlmill.engines.column import Column
from sqlmill.engines.dialect import Dialect, Sql
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

DEFAULTS: Json = {
    **dict.fromkeys(("host", "user", "database", "schema", "role", "search_path")),
    **dict.fromkeys(("sslmode", "sslcert", "sslkey", "sslrootcert")),
    "port": 5432,
    "connect_timeout": 10,
    "keepalives_idle": 0,
    "application_name": "dbt",
    "retries": 1,
}


class PostgresRelation(Relation):
    max_name_length = 63


class PostgresColumn(Column):
    # dbt-postgres has names of its own for these in a contract's report.
    CONTRACT_TYPES: ClassVar[dict[str, str]] = {
        "TIMESTAMP WITHOUT TIME ZONE": "DATETIME",
        "TIMESTAMP WITH TIME ZONE": "DATETIMETZ",
        "NUMERIC": "DECIMAL",
        "TEXT[]": "STRINGARRAY",
        "CHARACTER VARYING[]": "STRINGARRAY",
        "INTEGER[]": "INTEGERARRAY",
    }

    @property
    def contract_type(self) -> str:
        return self.CONTRACT_TYPES.get(super().contract_type, super().contract_type)


class PostgresDialect(Dialect):
    def any_value(self, expression: Sql) -> str:
        return f"min({expression})"  # any_value came with PostgreSQL 16

    def text(self, value: object) -> str:
        literal = super().text(value)
        # An escape string reads the same whatever standard_conforming_strings is.
        return "E" + literal.replace("\\", "\\\\") if "\\" in literal else literal

    def keys_match(self, stored: str, incoming: str, sql_type: str | None) -> str:
        # `is not distinct from` cannot be hashed. Arrays can, and they compare nulls as equal.
        exact = self.equals(stored, incoming)
        if sql_type is None:
            return exact
        return f"(array[cast({stored} as {sql_type})] = array[cast({incoming} as {sql_type})] and {exact})"

    def as_text(self, value: str, sql_type: str) -> str:
        # json keeps its text as it was written, and jsonb has one text for each value.
        return super().as_text(self.cast(value, "jsonb") if sql_type.lower() == "json" else value, sql_type)

    def decimal(self, precision: int | None, scale: int) -> str | None:
        return f"numeric({precision},{scale})" if precision and precision <= 1000 else "numeric"


class Postgres(Engine):
    name = "postgres"
    merges_batches = True
    dialect = PostgresDialect()
    relation = PostgresRelation
    column = PostgresColumn
    starter_profile = (
        "host: \"{{ env_var('PGHOST', 'localhost') }}\"",
        "port: \"{{ env_var('PGPORT', '5432') }}\"",
        "user: \"{{ env_var('PGUSER', 'postgres') }}\"",
        "password: \"{{ env_var('DBT_ENV_SECRET_PASSWORD') }}\"",
        "dbname: \"{{ env_var('PGDATABASE', 'postgres') }}\"",
        "schema: analytics",
    )
    materializations = (*Engine.materializations, "materialized_view")
    configs = ("indexes", "unlogged")
    config_aliases = {"dbname": "database"}

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.key_names: dict[str, dict[str, str]] = {}  # for each untested table, its keys' names once it is published
        required = ("host", "user", "database", "schema", "password")
        aliases = {"dbname": "database", "pass": "password"}
        self.settings = DEFAULTS | self.read_settings([*DEFAULTS, "password", "autocommit"], required, **aliases)
        self.read_numbers(self.settings, "port", "connect_timeout", "keepalives_idle", "retries")
        self.database, self.schema = str(self.settings["database"]), str(self.settings["schema"])

    def public_settings(self) -> Json:
        return {key: self.settings[key] for key in DEFAULTS} | {"dbname": self.database}

    def secrets(self) -> list[str]:
        return [str(self.settings["password"])]

    def place(self) -> object:
        return self.settings["host"], self.settings["port"], self.database

    def fold(self, name: str, quoted: bool) -> str:
        folded = name if quoted else name.lower()
        limit = self.relation.max_name_length
        return folded if len(folded) < limit // 4 else folded.encode()[:limit].decode(errors="ignore")

    def connect(self) -> Connection:
        from sqlmill.engines.postgres.connection import PostgresConnection

        return PostgresConnection(self, self.settings)
