"""Snowflake, through snowflake-connector-python."""

from __future__ import annotations

import re
import threading
from typing import TYPE_CHECKING, Self

from sqlmill.engines.column import Column
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Policy, Relation
from sqlmill.engines.snowflake.dialect import SnowflakeDialect
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

PUBLIC_KEYS = (
    *("account", "user", "warehouse", "role", "authenticator", "query_tag", "client_session_keep_alive"),
    *("host", "port", "protocol", "proxy_host", "proxy_port", "connect_retries", "connect_timeout"),
    *("oauth_client_id", "insecure_mode", "reuse_connections", "retry_on_database_errors", "retry_all"),
    *("s3_stage_vpce_dns_name", "platform_detection_timeout_seconds"),
    *("workload_identity_provider", "workload_identity_entra_resource"),
)
SECRET_KEYS = ("password", "private_key", "private_key_passphrase", "token", "oauth_client_secret")
KEYS = (*PUBLIC_KEYS, *SECRET_KEYS, "database", "schema", "private_key_path")
_COLLATED = re.compile(r"([\w ()]+?) collate '([^']*)'", re.I)
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")


class SnowflakeRelation(Relation):
    default_quoting = Policy(False, False, False)
    subquery_needs_alias = False


class SnowflakeColumn(Column):
    DECIMALS = ("number", "numeric", "decimal")
    FLOATS = (*Column.FLOATS, "decfloat")
    SINGLES = ()  # https://docs.snowflake.com/en/sql-reference/data-types-numeric#float-float4-float8
    collation: str | None = None

    @classmethod
    def from_description(cls, name: str, raw_data_type: str) -> Self:
        collated = _COLLATED.fullmatch(raw_data_type)
        column = super().from_description(name, collated[1] if collated else raw_data_type)
        column.collation = collated[2] if collated else None
        return column

    def with_collation(self, sql_type: str) -> str:
        return f"{sql_type} collate '{self.collation}'" if self.collation else sql_type

    @property
    def expanded_data_type(self) -> str:
        return self.with_collation(self.data_type)

    def string_size(self) -> int:
        return 16_777_216 if self.is_string() and self.char_size is None else super().string_size()


class Snowflake(Engine):
    name = "snowflake"
    dialect = SnowflakeDialect()
    relation = SnowflakeRelation
    column = SnowflakeColumn
    requirement = "sqlmill[snowflake]"
    starter_profile = (
        "account: \"{{ env_var('SNOWFLAKE_ACCOUNT') }}\"",
        "user: \"{{ env_var('SNOWFLAKE_USER') }}\"",
        "authenticator: externalbrowser",
        "warehouse: compute_wh",
        "database: analytics",
        "schema: analytics",
    )
    default_strategy = "merge"
    strategies = (*Engine.strategies, "insert_overwrite")
    own_materializations = (*Engine.materializations, "snapshot", "seed", "test")
    constraints = ("not_null", "unique", "primary_key", "foreign_key", "custom")
    configs = (
        *("transient", "cluster_by", "automatic_clustering", "copy_grants", "secure", "query_tag"),
        *("snowflake_warehouse", "row_access_policy", "table_tag", "tmp_relation_type", "overwrite_columns"),
    )
    refused_configs = ("table_format", "catalog", "catalog_name", "external_volume", "copy_tags")
    bare_functions = Engine.bare_functions - {
        "user",
        "session_user",
        "current_role",
        "current_schema",
        "current_catalog",
    }

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        settings = self.settings = self.read_settings(KEYS, ("account", "database", "schema"), username="user")
        self.read_numbers(settings, "port", "proxy_port", "connect_retries", "connect_timeout")
        self.read_switches(settings, "client_session_keep_alive", "insecure_mode", "retry_all")
        self.read_switches(settings, "retry_on_database_errors")
        if settings.get("private_key") and settings.get("private_key_path"):
            raise target.error("Set 'private_key' or 'private_key_path', not both.")
        if settings.get("oauth_client_id") or settings.get("oauth_client_secret"):
            self.require(settings, ("oauth_client_id", "oauth_client_secret", "token"), "OAuth with a refresh token")
        settings["account"] = str(settings["account"]).replace("_", "-")  # it becomes part of a host's name
        self.database, self.schema = str(settings["database"]), str(settings["schema"])
        self._signing_in = threading.Lock()

    def public_settings(self) -> Json:
        return {key: self.settings.get(key) for key in PUBLIC_KEYS}

    def secrets(self) -> list[str]:
        return [str(self.settings[key]) for key in SECRET_KEYS if self.settings.get(key)]

    def place(self) -> object:
        return str(self.settings["account"]).lower(), self.settings.get("host")

    def fold(self, name: str, quoted: bool) -> str:
        if quoted:
            return name
        return name[1:-1] if name.startswith('"') else name.upper()

    def seed_column(self, header: str, quote: bool | None) -> str:
        # The same column as dbt's unquoted one, and a reserved word or a space is no trouble.
        return self.relation.quoted(header.upper() if not quote and _PLAIN_NAME.fullmatch(header) else header)

    def connect(self) -> Connection:
        from sqlmill.engines.snowflake.connection import SnowflakeConnection
        from sqlmill.engines.snowflake.signing_in import open_connection

        with self._signing_in:  # one at a time, so that the others find the token that a browser or a phone gave
            return SnowflakeConnection(self, open_connection(self.settings))
