"""Trino and Starburst, through the `trino` client."""

from __future__ import annotations

from typing import Literal

from sqlmill.engines.capabilities import MATERIALIZATIONS, Capabilities
from sqlmill.engines.column import Column
from sqlmill.engines.engine import Engine
from sqlmill.engines.profile import Profile, Public, Secret, values_under
from sqlmill.engines.relation import Relation
from sqlmill.engines.trino.dialect import TrinoDdl, TrinoDialect
from sqlmill.graph.nodes import Json

Method = Literal["none", "ldap", "kerberos", "gssapi", "jwt", "certificate", "oauth", "oauth_console"]
# The keys that each way to sign in needs.
_NEEDED_KEYS = {
    **dict.fromkeys(("none", "kerberos", "gssapi"), ("user",)),
    "ldap": ("user", "password"),
    "jwt": ("jwt_token",),
    "certificate": ("client_certificate", "client_private_key"),
}


class TrinoProfile(Profile, frozen=True, kw_only=True):
    aliases = {"catalog": "database"}
    ignored_keys = ("suppress_cert_warning",)

    host: Public[str]
    port: Public[int]
    database: Public[str]
    schema: str
    method: Public[Method] = "none"
    user: Public[str | None] = None
    cert: Public[object] = None  # a file of authorities, or a switch
    prepared_statements_enabled: Public[object] = None
    password: Secret[str | None] = None
    jwt_token: Secret[str | None] = None
    impersonation_user: str | None = None
    client_certificate: str | None = None
    client_private_key: str | None = None
    keytab: str | None = None
    krb5_config: str | None = None
    principal: str | None = None
    service_name: str | None = None
    hostname_override: str | None = None
    mutual_authentication: str = "false"
    force_preemptive: bool | None = None
    sanitize_mutual_error_response: bool | None = None
    delegate: bool | None = None
    http_scheme: str = "http"
    http_headers: Json | None = None
    session_properties: Json = {}
    client_tags: list[str] | None = None
    roles: object = None  # one name, or one for each catalog
    retries: int = 3
    timezone: str | None = None

    def __post_init__(self) -> None:
        self.require(_NEEDED_KEYS.get(self.method, ()), f"the method '{self.method}'")

    def credentials(self) -> list[str]:
        return super().credentials() + values_under(self.http_headers, "auth|token|key")


class TrinoRelation(Relation):
    subquery_needs_alias = False
    max_name_length = 128  # the Hive metastore's


class TrinoColumn(Column):
    TYPE_LABELS = {"STRING": "VARCHAR", "TEXT": "VARCHAR", "FLOAT": "DOUBLE"}
    STRINGS = ("varchar", "char")
    SIZED_STRING, UNSIZED_LENGTH, LITERAL = "varchar({size})", 2_147_483_646, "cast({value} as {type})"


class Trino(Engine):
    profile_type = "trino"
    profile: TrinoProfile
    profile_class = TrinoProfile
    connection_class = "sqlmill.engines.trino.connection:TrinoConnection"
    dialect, ddl, relation, column = TrinoDialect(), TrinoDdl, TrinoRelation, TrinoColumn
    capabilities = Capabilities(
        has_transactions=False,
        changes_rows_atomically=False,
        takes_scripts=False,
        subqueries_keep_order=False,
        lists_in_parallel=True,
        constraints=("not_null", "custom"),
        default_strategy="merge",
        materializations=(*MATERIALIZATIONS, "materialized_view"),
        own_materializations=(*MATERIALIZATIONS, "materialized_view", "snapshot"),
        configs=(
            *("properties", "on_table_exists", "view_security", "views_enabled", "grace_period"),
            *("file_format", "table_format", "client_tags", "http_headers"),
        ),
        refused_configs=("catalog_name",),
    )
    ignores_case = True
    requirement = "sqlmill[trino]"
    starter_profile = ("host: localhost", "port: 8080", "user: analyst", "catalog: iceberg", "schema: analytics")
    config_aliases = {"catalog": "database"}
    has_answered = False
    cannot_replace: frozenset[str] = frozenset()  # the catalogs that have refused CREATE OR REPLACE TABLE

    def address(self) -> object:
        return self.profile.host, self.profile.port
