"""Apache Spark, in a session of this process or over Spark Connect."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlmill.engines.column import Column
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Policy, Relation
from sqlmill.engines.spark.dialect import SparkDialect
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

CONNECT_METHODS = ("spark-connect", "connect", "sc")
REFUSED_METHODS = ("thrift", "http", "odbc")
PUBLIC_KEYS = ("host", "port", "cluster", "endpoint", "organization", "method")
KEYS = (
    *PUBLIC_KEYS,
    *("database", "schema", "user", "auth", "token", "password", "use_ssl", "server_side_parameters"),
    *("connect_retries", "connect_timeout", "retry_all", "query_timeout", "query_retries", "poll_interval"),
    *("driver", "kerberos_service_name", "connection_string_suffix"),
)


class SparkRelation(Relation):
    quote_character = "`"
    default_quoting = Policy(False, False, False)
    default_inclusion = Policy(database=False)
    subquery_needs_alias = False
    max_name_length = 128  # the Hive metastore's
    # As in dbt, only a relation from the database's listing knows its format. It is read when a macro asks.
    read_provider: Callable[[], str] | None = None

    def _is_stored_as(self, provider: str) -> bool:
        return self.read_provider is not None and self.read_provider() == provider

    is_delta = property(lambda self: self._is_stored_as("delta"))
    is_iceberg = property(lambda self: self._is_stored_as("iceberg"))
    is_hudi = property(lambda self: self._is_stored_as("hudi"))


class SparkColumn(Column):
    quote_character = "`"
    TYPE_LABELS = {"TEXT": "STRING"}
    STRINGS = ("string", "varchar", "char")

    def literal(self, value: Any) -> str:
        return f"cast({value} as {self.data_type})"

    @classmethod
    def string_type(cls, size: int) -> str:
        return f"varchar({size})"


class Spark(Engine):
    name = "spark"
    dialect = SparkDialect()
    relation = SparkRelation
    column = SparkColumn
    requirement = "sqlmill[spark]"
    starter_profile = ("method: session", "schema: analytics")
    default_strategy = "merge"
    strategies = (*Engine.strategies, "insert_overwrite")
    own_materializations = (*Engine.materializations, "snapshot")
    constraints = ()
    has_grants = False
    configs = ("file_format", "partition_by", "clustered_by", "buckets", "location_root", "options", "tblproperties")
    bare_functions = frozenset({"user", "current_user", "session_user", "current_date", "current_timestamp"})

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        settings = self.settings = self.read_settings(KEYS, ("method", "schema"))
        if settings["method"] in REFUSED_METHODS:
            raise target.error(
                f"sqlmill does not reach Spark by '{settings['method']}'. Set 'method' to spark-connect or session."
            )
        self.is_remote = self.read_choice(settings, "method", ("session", *CONNECT_METHODS)) != "session"
        self.require(settings, ["host"] if self.is_remote else [], "Spark Connect")
        self.read_numbers(settings, "port", "connect_retries", "connect_timeout")
        self.read_switches(settings, "use_ssl")
        self.database, self.schema = None, str(settings["schema"])
        if settings.get("database") not in (None, self.schema):
            raise target.error("Spark has no level above the schema, so 'database' must be left out or equal it.")
        self._session: Any = None
        self._opening = threading.Lock()
        self.overwriting = threading.RLock()  # held while the session lets a new table take over a folder

    def public_settings(self) -> Json:
        return {key: self.settings.get(key) for key in PUBLIC_KEYS}

    def secrets(self) -> list[str]:
        parameters = self.settings.get("server_side_parameters") or {}
        words = ("secret", "password", "token", "access.key", "account.key", "credential")
        values = [value for key, value in parameters.items() if any(word in key.lower() for word in words)]
        return [str(value) for value in (self.settings.get("token"), self.settings.get("password"), *values) if value]

    def place(self) -> object:
        return (self.settings["host"], self.settings.get("port")) if self.is_remote else None

    def fold(self, name: str, quoted: bool) -> str:
        return name.lower()

    def connect(self) -> Connection:
        from sqlmill.engines.spark.connection import SparkConnection
        from sqlmill.engines.spark.session import open_session

        # Threads share a session, so that each sees the others' writes and what hooks have set up.
        with self._opening:
            if self._session is None:
                self._session = open_session(self.settings, self.is_remote)
        return SparkConnection(self, self._session)

    def close(self) -> None:
        if self._session is not None and self.is_remote:  # a local session may be the caller's own
            self._session.stop()
        self._session = None
