"""Google BigQuery, through google-cloud-bigquery."""

from __future__ import annotations

import threading
from copy import copy
from typing import TYPE_CHECKING, Any, Self, cast

from sqlmill.engines.bigquery.dialect import BigQueryDialect, backticked
from sqlmill.engines.bigquery.structs import with_structs
from sqlmill.engines.column import Column
from sqlmill.engines.engine import Engine
from sqlmill.engines.relation import Relation
from sqlmill.graph.nodes import Json
from sqlmill.project.profile import Target

if TYPE_CHECKING:
    from sqlmill.engines.connection import Connection

# Each way to sign in, with the keys that it needs.
METHODS = {
    "oauth": (),
    "oauth-secrets": (),
    "service-account": ("keyfile",),
    "service-account-json": ("keyfile_json",),
}
NUMBERS = (
    *("maximum_bytes_billed", "job_retries", "job_retry_deadline_seconds"),
    *("job_creation_timeout_seconds", "job_execution_timeout_seconds"),
)
PUBLIC_KEYS = (
    *NUMBERS,
    *("method", "execution_project", "location", "priority", "impersonate_service_account", "reservation"),
    *("job_link_info_level_log", "compute_region", "dataproc_cluster_name", "gcs_bucket"),
)
KEYS = (
    *PUBLIC_KEYS,
    *("database", "schema", "quota_project", "api_endpoint", "scopes", "dataproc_batch", "submission_method"),
    *("keyfile", "keyfile_json", "token", "refresh_token", "client_id", "client_secret", "token_uri"),
)
ALIASES = {
    "project": "database",
    "dataset": "schema",
    "retries": "job_retries",
    "dataproc_region": "compute_region",
    "timeout_seconds": "job_execution_timeout_seconds",
}


class BigQueryRelation(Relation):
    quote_character = "`"
    subquery_needs_alias = False
    max_name_length = 1024

    @classmethod
    def quoted(cls, name: str) -> str:
        return backticked(name)

    @property
    def project(self) -> str | None:
        return self.database

    @property
    def dataset(self) -> str | None:
        return self.schema

    def information_schema(self, view_name: str | None = None) -> Self:
        name = f"INFORMATION_SCHEMA.{view_name}" if view_name else "INFORMATION_SCHEMA"
        inside = self.replace(identifier=view_name if view_name == "__TABLES__" else name, type="view")
        is_in_dataset = (view_name or "").upper() not in ("", "SCHEMATA", "SCHEMATA_OPTIONS")
        return inside.quote(identifier=False).include(schema=is_in_dataset, identifier=True)


class BigQueryColumn(Column):
    quote_character = "`"
    TYPE_LABELS = {"TEXT": "STRING", "FLOAT": "FLOAT64", "INTEGER": "INT64"}
    DECIMALS = ("numeric", "bignumeric")
    mode = "NULLABLE"
    fields: tuple[BigQueryColumn, ...] = ()

    @classmethod
    def from_description(cls, name: str, raw_data_type: str) -> Self:
        column = super().from_description(name, raw_data_type)
        if column.is_numeric() and column.numeric_precision is None:
            is_big = column.dtype.lower() == "bignumeric"
            column.numeric_precision, column.numeric_scale = (76, 38) if is_big else (38, 9)
        return column

    @property
    def quoted(self) -> str:
        return backticked(self.column)

    @property
    def data_type(self) -> str:
        """Without a size, which a cast does not take. `dtype` is that of one element, and RECORD for a struct."""
        members = ", ".join(f"{field.quoted} {field.data_type}" for field in self.fields)
        element = f"STRUCT<{members}>" if self.fields else self.dtype
        return f"ARRAY<{element}>" if self.mode == "REPEATED" else element

    expanded_data_type = data_type

    def is_string(self) -> bool:
        return self.mode != "REPEATED" and super().is_string()

    def is_integer(self) -> bool:
        return self.mode != "REPEATED" and super().is_integer()

    def is_float(self) -> bool:
        return self.mode != "REPEATED" and super().is_float()

    def is_numeric(self) -> bool:
        return self.mode != "REPEATED" and super().is_numeric()

    def literal(self, value: Any) -> str:
        return f"cast({value} as {self.data_type})"

    def flatten(self) -> list[Self]:
        leaves = [leaf for field in self.fields for leaf in field.flatten()]
        named = [cast("Self", copy(leaf)) for leaf in leaves]
        for leaf in named:
            leaf.column = f"{self.name}.{leaf.name}"
        return named or [self]

    @classmethod
    def string_type(cls, size: int) -> str:
        return "string"

    @classmethod
    def numeric_type(cls, dtype: str, precision: Any, scale: Any) -> str:
        return dtype


class BigQuery(Engine):
    name = "bigquery"
    dialect = BigQueryDialect()
    relation = BigQueryRelation
    column = BigQueryColumn
    requirement = "sqlmill[bigquery]"
    starter_profile = ("method: oauth", "project: \"{{ env_var('GOOGLE_CLOUD_PROJECT') }}\"", "dataset: analytics")
    default_strategy = "merge"
    strategies = (*Engine.strategies, "insert_overwrite")
    own_materializations = Engine.materializations
    constraints = ("not_null", "primary_key", "foreign_key", "custom")
    configs = (
        *("partition_by", "partitions", "require_partition_filter", "partition_expiration_days", "cluster_by"),
        *("labels", "labels_from_meta", "hours_to_expiration", "kms_key_name", "job_execution_timeout_seconds"),
        *("maximum_bytes_billed", "reservation", "enable_change_history"),
    )
    refused_configs = ("grant_access_to", "catalog_name", "resource_tags")
    config_aliases = {
        "project": "database",
        "dataset": "schema",
        "target_project": "target_database",
        "target_dataset": "target_schema",
    }
    bare_functions = frozenset({"current_date", "current_time", "current_datetime", "current_timestamp"})

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        settings = self.settings = {"job_retries": 1} | self.read_settings(KEYS, ("method", "schema"), **ALIASES)
        method = settings["method"] = self.read_choice(settings, "method", METHODS)
        self.require(settings, METHODS[method], f"the method '{method}'")
        if method == "oauth-secrets" and not settings.get("token"):
            self.require(
                settings, ("refresh_token", "client_id", "client_secret", "token_uri"), f"the method '{method}'"
            )
        self.read_numbers(settings, *NUMBERS)
        if settings.get("priority"):
            settings["priority"] = self.read_choice(settings, "priority", ("interactive", "batch"))
        self._client: Any = None
        self._opening = threading.Lock()
        self.schema = str(settings["schema"])
        self.database = str(settings.get("database") or self._default_project())

    def _default_project(self) -> str:
        """Only gcloud's own sign-in comes with a project."""
        if self.settings["method"] == "oauth":
            with self.needing_driver():
                from sqlmill.engines.bigquery.signing_in import default_project

            if project := default_project():
                return project
        raise self.target.error("'project' is required for bigquery.")

    def public_settings(self) -> Json:
        fields = {key: self.settings.get(key) for key in PUBLIC_KEYS} | {
            "database": self.database,
            "schema": self.schema,
        }
        fields["execution_project"] = fields["execution_project"] or self.database
        return fields | {alias: fields[key] for alias, key in ALIASES.items()}

    def secrets(self) -> list[str]:
        keyfile = self.settings.get("keyfile_json")
        values = [self.settings.get(key) for key in ("token", "refresh_token", "client_secret")]
        values += (
            [keyfile.get("private_key"), keyfile.get("private_key_id")] if isinstance(keyfile, dict) else [keyfile]
        )
        return [str(value) for value in values if value]

    def place(self) -> object:
        return self.settings.get("api_endpoint")

    def fold(self, name: str, quoted: bool) -> str:
        return name

    def fold_column(self, stored: str) -> str:
        return stored.lower()

    def contract_columns(self, documented: dict[str, Json]) -> dict[str, Json]:
        return with_structs(documented)

    def connect(self) -> Connection:
        from sqlmill.engines.bigquery.connection import BigQueryConnection
        from sqlmill.engines.bigquery.signing_in import open_client

        with self._opening:
            if self._client is None:
                self._client = open_client(self.settings, str(self.database), self.target.threads)
        return BigQueryConnection(self, self._client)

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None
