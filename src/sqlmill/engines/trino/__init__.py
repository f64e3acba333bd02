"""Trino and Starburst, through the `trino` client."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlmill.engines.column import Column
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.engines.trino.dialect import TrinoDialect
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

# Each way to sign in, with the keys that it needs.
METHODS = {
    "none": ("user",),
    "ldap": ("user", "password"),
    "kerberos": ("user",),
    "gssapi": ("user",),
    "jwt": ("jwt_token",),
    "certificate": ("client_certificate", "client_private_key"),
    "oauth": (),
    "oauth_console": (),
}
PUBLIC_KEYS = ("method", "host", "port", "user", "cert", "prepared_statements_enabled")
KEYS = (
    *PUBLIC_KEYS,
    *("database", "schema", "password", "impersonation_user", "jwt_token", "client_certificate", "client_private_key"),
    *("keytab", "krb5_config", "principal", "service_name", "hostname_override", "mutual_authentication"),
    *("force_preemptive", "sanitize_mutual_error_response", "delegate", "suppress_cert_warning"),
    *("http_scheme", "http_headers", "session_properties", "client_tags", "roles", "retries", "timezone"),
)


class TrinoRelation(Relation):
    subquery_needs_alias = False
    max_name_length = 128  # the Hive metastore's


class TrinoColumn(Column):
    TYPE_LABELS = {"STRING": "VARCHAR", "TEXT": "VARCHAR", "FLOAT": "DOUBLE"}
    STRINGS = ("varchar", "char")

    def literal(self, value: Any) -> str:
        return f"cast({value} as {self.data_type})"

    def string_size(self) -> int:
        return 2_147_483_646 if self.is_string() and self.char_size is None else super().string_size()

    @classmethod
    def string_type(cls, size: int) -> str:
        return f"varchar({size})"


class Trino(Engine):
    name = "trino"
    dialect = TrinoDialect()
    relation = TrinoRelation
    column = TrinoColumn
    requirement = "sqlmill[trino]"
    starter_profile = ("host: localhost", "port: 8080", "user: analyst", "catalog: iceberg", "schema: analytics")
    default_strategy = "merge"
    materializations = (*Engine.materializations, "materialized_view")
    own_materializations = (*materializations, "snapshot")
    constraints = ("not_null", "custom")
    configs = (
        *("properties", "on_table_exists", "view_security", "views_enabled", "grace_period"),
        *("file_format", "table_format", "client_tags", "http_headers"),
    )
    refused_configs = ("catalog_name",)
    config_aliases = {"catalog": "database"}
    bare_functions = Engine.bare_functions - {"user", "session_user", "current_role"} | {"current_path"}

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        given = self.read_settings(KEYS, ("host", "port", "database", "schema"), catalog="database")
        settings: Json = {"method": "none", "retries": 3}
        settings |= {key: value for key, value in given.items() if value is not None}
        self.settings, self._has_answered = settings, False
        settings["method"] = self.read_choice(settings, "method", METHODS)
        self.require(settings, METHODS[settings["method"]], f"the method '{settings['method']}'")
        self.read_numbers(settings, "port", "retries")
        self.read_switches(settings, "force_preemptive", "sanitize_mutual_error_response", "delegate")
        self.database, self.schema = str(settings["database"]), str(settings["schema"])
        self.cannot_replace: set[str] = set()  # the catalogs that have refused CREATE OR REPLACE TABLE

    def public_settings(self) -> Json:
        return {key: self.settings.get(key) for key in PUBLIC_KEYS} | {"catalog": self.database}

    def secrets(self) -> list[str]:
        headers = self.settings.get("http_headers") or {}
        values = [value for key, value in headers.items() if any(w in key.lower() for w in ("auth", "token", "key"))]
        return [
            str(value) for value in (self.settings.get("password"), self.settings.get("jwt_token"), *values) if value
        ]

    def place(self) -> object:
        return self.settings["host"], self.settings["port"]

    def fold(self, name: str, quoted: bool) -> str:
        return name.lower()

    @cached_property
    def authentication(self) -> Any:
        """One for all connections, so that a browser opens once."""
        from sqlmill.engines.trino.signing_in import authentication

        return authentication(self.settings)

    def connect(self) -> Connection:
        from sqlmill.engines.trino.connection import TrinoConnection

        connection = TrinoConnection(self)
        if not self._has_answered:  # the client is silent until it is used, and a server that is down is one error
            connection.send("values 1", None)
            self._has_answered = True
        return connection
