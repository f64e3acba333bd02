"""PostgreSQL, through psycopg 3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from sqlmill.engines.capabilities import MATERIALIZATIONS, Capabilities
from sqlmill.engines.column import Column
from sqlmill.engines.ddl import Ddl
from sqlmill.engines.dialect import Dialect, template
from sqlmill.engines.engine import Engine
from sqlmill.engines.profile import Profile, Public, Secret
from sqlmill.engines.relation import Relation
from sqlmill.errors import DatabaseError
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import Target


class PostgresProfile(Profile, frozen=True, kw_only=True):
    aliases = {"dbname": "database", "pass": "password"}
    ignored_keys = ("autocommit",)

    host: Public[str]
    user: Public[str]
    database: Public[str]
    schema: Public[str]
    password: Secret[str]
    role: Public[str | None] = None
    search_path: Public[str | None] = None
    sslmode: Public[str | None] = None
    sslcert: Public[str | None] = None
    sslkey: Public[str | None] = None
    sslrootcert: Public[str | None] = None
    port: Public[int] = 5432
    connect_timeout: Public[int] = 10
    keepalives_idle: Public[int] = 0
    application_name: Public[str] = "dbt"
    retries: Public[int] = 1


class PostgresRelation(Relation):
    max_name_length = 63

    def subquery(self, select: str, alias: str) -> str:
        """Before PostgreSQL 16 a subquery needs an alias, and the user may write a second. A join takes one or none."""
        return f"(({select}) {alias} cross join (select) _{alias})"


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
    name = "postgres"
    # json keeps its text as it was written, and jsonb has one text for each value.
    text_forms = {"json$": "cast(cast({value} as jsonb) as TEXT)"}
    any_value = template("min({expression})")  # any_value came with PostgreSQL 16
    snapshot_get_time = template("now()::timestamp without time zone")
    date_form = "to_date({}, 'YYYY-MM-DD')"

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

    def row_hash(self, columns: Sequence[tuple[str, str]]) -> str:
        return f"hashtextextended(cast(row({', '.join(name for name, _ in columns)}) as text), 0)"

    def row_version(self, columns: Sequence[tuple[str, str]]) -> str:
        # xmin is the transaction that wrote the row, which a foreign table does not know.
        is_foreign, writer = "tableoid in (select ftrelid from pg_foreign_table)", "hashtextextended(xmin::text, 0)"
        return f"case when {is_foreign} then {self.row_hash(columns)} else {writer} end"

    def least_distinct(self, value: str) -> str:
        # `distinct` sorts, and text sorts several times slower than its hash does.
        is_text = f"pg_typeof({value}) in ('text', 'varchar')"
        hashes = f"count(distinct hashtextextended(cast({value} as text), 0)) filter (where {is_text})"
        return f"({hashes} + count(distinct {value}) filter (where not {is_text}))"

    def evaluated_once(self, select: str) -> str:
        return f"{select} offset 0"  # which keeps the planner from copying a view's expressions to each use

    def decimal(self, precision: int | None, scale: int) -> str | None:
        return f"numeric({precision},{scale})" if precision and precision <= 1000 else "numeric"


def regclass(relation: Relation) -> str:
    """An expression for a relation's oid, which is null if there is no such relation."""
    return f"to_regclass({Postgres.dialect.text(relation.include(database=False).render())})"


class PostgresDdl(Ddl):
    copies_grants = False  # `PrivilegeTransfer` has left only those that should stay

    def table_head(self, relation: Relation, config: Json, temporary: bool = False) -> str:
        if config.get("unlogged") and not temporary:
            return f"create unlogged table {relation.render()}"
        return super().table_head(relation, config, temporary)

    def create_function(self, name: Relation, signature: Json, body: str, config: Json) -> str:
        parameters = ", ".join(
            f"{argument['name']} {argument['data_type']}"
            + ("" if argument.get("default_value") is None else f" default {argument['default_value']}")
            for argument in signature["arguments"]
        )
        promises = {"deterministic": "immutable", "stable": "stable", "non-deterministic": "volatile"}
        return (
            f"create or replace function {name.render()}({parameters}) returns {signature['returns']['data_type']}\n"
            f"{promises.get(config.get('volatility') or '', '')} language sql as {self.text(body)}"
        )


class Postgres(Engine):
    profile_type = "postgres"
    profile: PostgresProfile
    profile_class = PostgresProfile
    connection_class = "sqlmill.engines.postgres.connection:PostgresConnection"
    signals_class = "sqlmill.engines.postgres.signals:PostgresSignals"
    checks_class = "sqlmill.engines.postgres.checks:PostgresChecks"
    dialect, ddl, relation, column = PostgresDialect(), PostgresDdl, PostgresRelation, PostgresColumn
    capabilities = Capabilities(
        overloads_functions=True,
        combines_tests=True,
        has_read_only_mode=True,
        combines_tests_of_tables=True,
        renames_with_indexes=True,
        merges_batches=True,
        materializations=(*MATERIALIZATIONS, "materialized_view"),
        configs=("indexes", "unlogged"),
    )
    starter_profile = (
        "host: \"{{ env_var('PGHOST', 'localhost') }}\"",
        "port: \"{{ env_var('PGPORT', '5432') }}\"",
        "user: \"{{ env_var('PGUSER', 'postgres') }}\"",
        "password: \"{{ env_var('DBT_ENV_SECRET_PASSWORD') }}\"",
        "dbname: \"{{ env_var('PGDATABASE', 'postgres') }}\"",
        "schema: analytics",
    )
    config_aliases = {"dbname": "database"}

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.key_names: dict[str, dict[str, str]] = {}  # for each untested table, its keys' names once it is published

    def verify_database(self, relation: Relation) -> None:
        if relation.database and relation.database.strip('"').lower() != self.profile.database.lower():
            raise DatabaseError(f"PostgreSQL cannot reach the database '{relation.database}' from '{self.database}'.")

    def address(self) -> object:
        return self.profile.host, self.profile.port, self.database

    def fold(self, name: str, quoted: bool) -> str:
        folded = name if quoted else name.lower()
        limit = self.relation.max_name_length
        return folded if len(folded) < limit // 4 else folded.encode()[:limit].decode(errors="ignore")
