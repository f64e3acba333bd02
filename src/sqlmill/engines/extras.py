"""The vendors' dbt adapters that sqlmill has an extra for. Any other adapter is hosted too, once it is installed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Extra(NamedTuple):
    requirement: str  # as in pyproject.toml
    dialect: str  # sqlglot's
    starter_profile: tuple[str, ...]  # the lines that `init` writes under the target
    ignores_case: bool = False  # even in a quoted name, where sqlglot does not know so
    # Entries of configs, by a node's resource type, without which the adapter would store wrong values.
    safe_configs: Mapping[str, Mapping[str, Mapping[str, object]]] = {}
    skips_first_seed_row: bool = False  # under those configs
    corrects_snapshots: bool = True  # the adapter's snapshots take a correlated subquery as a version's start
    # The materializations that keep the old table as NAME__dbt_backup while post-hooks run, with no rollback.
    keeps_backups: tuple[str, ...] = ()
    # For a seed's times with fractions, and its dates and times that 32 bits counted from 1970 cannot hold.
    wide_time_types: Mapping[str, str] = {}


def _asked(key: str, variable: str) -> str:
    return f"{key}: \"{{{{ env_var('{variable}') }}}}\""


_HOST, _USER, _DATABASE = _asked("host", "DBT_HOST"), _asked("user", "DBT_USER"), _asked("database", "DBT_DATABASE")
_PASSWORD, _SCHEMA = _asked("password", "DBT_ENV_SECRET_PASSWORD"), "schema: analytics"
# dbt-clickhouse sends a seed as CSV. It indents the first line, and a null that is alone on its line is "".
_EXACT_CSV = {
    "input_format_csv_trim_whitespaces": 0,
    "input_format_csv_skip_first_lines": 1,
    "format_csv_null_representation": "'\"\"'",
}

EXTRAS = {
    "redshift": Extra("dbt-redshift>=1.11", "redshift", (_HOST, "port: 5439", _USER, _PASSWORD, _DATABASE, _SCHEMA)),
    "databricks": Extra(
        "dbt-databricks>=1.12",
        "databricks",
        (
            _HOST,
            _asked("http_path", "DBT_HTTP_PATH"),
            _asked("token", "DBT_ENV_SECRET_TOKEN"),
            _asked("catalog", "DBT_CATALOG"),
            _SCHEMA,
            "connection_parameters: {enable_telemetry: false}",
        ),
    ),
    "athena": Extra(
        "dbt-athena>=1.11",
        "athena",
        (
            _asked("region_name", "AWS_REGION"),
            _asked("s3_staging_dir", "DBT_S3_STAGING_DIR"),
            "database: awsdatacatalog",
            _SCHEMA,
        ),
    ),
    "glue": Extra(
        "dbt-glue>=1.12",
        "spark",
        (
            _asked("region", "AWS_REGION"),
            _asked("role_arn", "DBT_ROLE_ARN"),
            _asked("location", "DBT_S3_LOCATION"),
            "workers: 2",
            "worker_type: G.1X",
            _SCHEMA,
        ),
    ),
    "fabric": Extra("dbt-fabric>=1.12", "fabric", (_HOST, "authentication: CLI", _DATABASE, _SCHEMA)),
    "synapse": Extra(
        "dbt-synapse>=1.8.5",
        "tsql",
        ("driver: ODBC Driver 18 for SQL Server", _HOST, "authentication: CLI", _DATABASE, _SCHEMA),
    ),
    "sqlserver": Extra(
        "dbt-sqlserver[mssql]>=1.12", "tsql", ("backend: mssql-python", _HOST, _USER, _PASSWORD, _DATABASE, _SCHEMA)
    ),
    "dremio": Extra(
        "dbt-dremio>=1.11",
        "dremio",
        (
            _asked("software_host", "DBT_HOST"),
            _USER,
            _asked("pat", "DBT_ENV_SECRET_TOKEN"),
            _asked("object_storage_source", "DBT_SOURCE"),
            "object_storage_path: analytics",
            _asked("dremio_space", "DBT_SPACE"),
            "dremio_space_folder: analytics",
        ),
        ignores_case=True,
    ),
    "hive": Extra(
        "dbt-hive>=1.11.2",
        "hive",
        (_HOST, "auth_type: ldap", _USER, _PASSWORD, "http_path: cliservice", _SCHEMA, "usage_tracking: false"),
    ),
    "clickhouse": Extra(
        "dbt-clickhouse>=1.10",
        "clickhouse",
        (_HOST, "secure: true", _USER, _PASSWORD, _SCHEMA),
        safe_configs={
            "seed": {"query_settings": _EXACT_CSV},
            # By default an outer join fills in zeros, so a snapshot would find no deleted rows and miss some new ones.
            "snapshot": {"query_settings": {"join_use_nulls": 1}},
        },
        skips_first_seed_row=True,
        corrects_snapshots=False,
        keeps_backups=("table", "incremental"),
        wide_time_types={"date": "Date32", "timestamp": "DateTime64(6)", "timestamptz": "DateTime64(6, 'UTC')"},
    ),
}


def extra_among(types: Iterable[str]) -> Extra | None:
    """That of an adapter, or else of one that it is built on."""
    return next((EXTRAS[each] for each in types if each in EXTRAS), None)
