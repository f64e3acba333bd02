"""Snowflake, through snowflake-connector-python."""

from __future__ import annotations

import re

from msgspec import structs

from sqlmill.engines.capabilities import MATERIALIZATIONS, STRATEGIES, Capabilities
from sqlmill.engines.engine import Engine
from sqlmill.engines.profile import Profile, Public, Secret
from sqlmill.engines.relation import PARTS, Policy, Relation
from sqlmill.engines.snowflake.dialect import SnowflakeColumn, SnowflakeDdl, SnowflakeDialect
from sqlmill.graph.nodes import Json

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")


class SnowflakeProfile(Profile, frozen=True, kw_only=True):
    aliases = {"username": "user"}

    account: Public[str]
    database: str
    schema: str
    user: Public[str | None] = None
    warehouse: Public[str | None] = None
    role: Public[str | None] = None
    authenticator: Public[str | None] = None
    query_tag: Public[str | None] = None
    client_session_keep_alive: Public[bool | None] = None
    host: Public[str | None] = None
    port: Public[int | None] = None
    protocol: Public[str | None] = None
    proxy_host: Public[str | None] = None
    proxy_port: Public[int | None] = None
    connect_retries: Public[int | None] = None
    connect_timeout: Public[int | None] = None
    oauth_client_id: Public[str | None] = None
    insecure_mode: Public[bool | None] = None
    reuse_connections: Public[object] = None
    retry_on_database_errors: Public[bool | None] = None
    retry_all: Public[bool | None] = None
    s3_stage_vpce_dns_name: Public[str | None] = None
    platform_detection_timeout_seconds: Public[float | None] = None
    workload_identity_provider: Public[str | None] = None
    workload_identity_entra_resource: Public[str | None] = None
    password: Secret[str | None] = None
    private_key: Secret[str | None] = None
    private_key_path: str | None = None
    private_key_passphrase: Secret[str | None] = None
    token: Secret[str | None] = None
    oauth_client_secret: Secret[str | None] = None

    def __post_init__(self) -> None:
        if self.private_key and self.private_key_path:
            raise ValueError("Set 'private_key' or 'private_key_path', not both.")
        if self.oauth_client_id or self.oauth_client_secret:
            self.require(("oauth_client_id", "oauth_client_secret", "token"), "OAuth with a refresh token")
        structs.force_setattr(self, "account", self.account.replace("_", "-"))  # it becomes part of a host's name


class SnowflakeRelation(Relation):
    default_quoting = Policy(False, False, False)
    subquery_needs_alias = False
    DynamicTable, InteractiveTable = "dynamic_table", "interactive_table"
    table_format, is_iceberg_format = "DEFAULT", False

    @property
    def is_interactive_table(self) -> bool:
        return self.type == self.InteractiveTable

    @property
    def is_dynamic_table(self) -> bool:
        return self.type == self.DynamicTable

    @property
    def can_be_renamed(self) -> bool:
        return self.is_table or self.is_view or self.is_dynamic_table or self.is_interactive_table

    @classmethod
    def from_config(cls, model: Json) -> object:
        from sqlmill.engines.snowflake.dynamic import DynamicTable, InteractiveTable

        config = model["config"]
        return (InteractiveTable if config.get("materialized") == cls.InteractiveTable else DynamicTable).of(config)

    def needs_to_drop(self, old_relation: Relation | None) -> bool:
        """Whether CREATE OR REPLACE TABLE cannot take the place of what is there."""
        return old_relation is not None and not old_relation.is_table

    def get_ddl_prefix_for_create(self, config: Json, temporary: bool) -> str:
        return "temporary" if temporary else "transient" if config.get("transient", True) else ""

    def get_ddl_prefix_for_alter(self) -> str:
        return ""

    def as_case_sensitive(self) -> Relation:
        parts = zip(PARTS, self.path, self.quote_policy, strict=True)
        return self.replace(**{key: part if quoted or not part else part.upper() for key, part, quoted in parts})


class Snowflake(Engine):
    profile_type = "snowflake"
    profile: SnowflakeProfile
    profile_class = SnowflakeProfile
    connection_class = "sqlmill.engines.snowflake.connection:SnowflakeConnection"
    adapter_class = "sqlmill.builtins.adapters.snowflake.adapter:SnowflakeAdapter"
    dialect, ddl, relation, column = SnowflakeDialect(), SnowflakeDdl, SnowflakeRelation, SnowflakeColumn
    capabilities = Capabilities(
        has_transactions=False,
        takes_scripts=False,
        bills_queries=True,
        clones_tables=True,
        overwrites_rows=True,
        strips_leading_comments=True,
        constraints=("not_null", "unique", "primary_key", "foreign_key", "custom"),
        default_strategy="merge",
        strategies=(*STRATEGIES, "insert_overwrite"),
        materializations=(*MATERIALIZATIONS, "dynamic_table", "interactive_table"),
        own_materializations=(*MATERIALIZATIONS, "dynamic_table", "interactive_table", "snapshot", "seed", "test"),
        configs=(
            *("transient", "cluster_by", "automatic_clustering", "copy_grants", "secure", "query_tag"),
            *("snowflake_warehouse", "row_access_policy", "table_tag", "tmp_relation_type", "overwrite_columns"),
            *("copy_tags", "target_lag", "scheduler", "refresh_mode", "initialize", "immutable_where"),
            *("refresh_warehouse", "snowflake_initialization_warehouse"),
        ),
        refused_configs=("table_format", "catalog", "catalog_name", "external_volume"),
    )
    requirement = "sqlmill[snowflake]"
    starter_profile = (
        "account: \"{{ env_var('SNOWFLAKE_ACCOUNT') }}\"",
        "user: \"{{ env_var('SNOWFLAKE_USER') }}\"",
        "authenticator: externalbrowser",
        "warehouse: compute_wh",
        "database: analytics",
        "schema: analytics",
    )

    def address(self) -> object:
        return self.profile.account.lower(), self.profile.host

    def fold(self, name: str, quoted: bool) -> str:
        if quoted:
            return name
        return name[1:-1] if name.startswith('"') else name.upper()

    def seed_column(self, header: str, quote: bool | None) -> str:
        # The same column as dbt's unquoted one, and a reserved word or a space is no trouble.
        return self.relation.quoted(header.upper() if not quote and _PLAIN_NAME.fullmatch(header) else header)
