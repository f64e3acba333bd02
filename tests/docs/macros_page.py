"""Writes docs/reference/macros.md from the table of built-ins. Run it with `make reference`."""

import inspect
from pathlib import Path

from sqlmill.builtins.table import MODULES, TABLE, Dispatcher

PAGE = Path(__file__).parents[2] / "docs/reference/macros.md"
INTRO = """\
<!-- Made by `make reference` from src/sqlmill/builtins/table.py. Do not edit it by hand. -->
# Built-in macros

Call one as `{{ name(...) }}` or `{{ dbt.name(...) }}`. The names and arguments are dbt's.

To replace one, define a macro of the same name in your project. Where "Dispatch" says yes, you can instead define
`default__name`, or `postgres__name` for one engine. That also replaces `dbt.name`, and your macro can call the original as
`dbt.default__name`. Other built-ins that use the macro then use yours.
"""
HEADINGS = {
    "cross_database": "SQL for any database",
    "data_tests": "Data tests",
    "names": "Names of relations",
    "statements": "Running SQL",
    "relations": "Relations and columns",
    "replacing": "Replacing a relation",
    "materialized_views": "Materialized views",
    "functions": "Functions",
    "catalog": "The catalog",
    "seed_steps": "Steps of a seed",
    "fixtures": "Unit tests",
    "snapshot_steps": "Steps of a snapshot",
    "adapters.postgres": "PostgreSQL only",
    "python_scripts": "The script of a Python model",
    "adapters.duckdb.relations": "DuckDB only: tables and files",
    "adapters.duckdb.merges": "DuckDB only: merges",
    "adapters.duckdb.catalog": "DuckDB only: the catalog",
    "adapters.snowflake.query_tags": "Snowflake only: query tags",
    "adapters.snowflake.relations": "Snowflake only: relations",
    "adapters.snowflake.catalog": "Snowflake only: the catalog",
    "adapters.snowflake.strategies": "Snowflake only: incremental strategies",
    "adapters.snowflake.dynamic_tables": "Snowflake only: dynamic tables",
    "adapters.snowflake.functions": "Snowflake only: functions",
    "adapters.snowflake.iceberg": "Snowflake only: Iceberg tables",
    "adapters.snowflake.interactive_tables": "Snowflake only: interactive tables",
    "adapters.bigquery.catalog": "BigQuery only: the catalog",
    "adapters.bigquery.python_scripts": "BigQuery only: Python models",
    "adapters.bigquery.relations": "BigQuery only: relations",
    "adapters.bigquery.strategies": "BigQuery only: incremental strategies",
    "adapters.bigquery.ingestion_time": "BigQuery only: partitions by ingestion time",
    "adapters.bigquery.views": "BigQuery only: views",
    "adapters.bigquery.functions": "BigQuery only: functions",
    "adapters.trino": "Trino only",
    "adapters.spark": "Spark only",
    "side_effects": "Grants, comments and indexes",
    "contracts": "Contracts",
    "incremental_sql": "Incremental strategies",
    "snapshot_strategies": "Snapshot strategies",
    "materializations.models": "External models",
    "materializations.incremental": "Schema changes",
}


def row(name, definition, dispatches):
    _, *parameters = inspect.signature(definition).parameters.values()
    shown = [p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parameters if p.name != "caller"]
    return f"| `{name}({', '.join(shown)})` | {'yes' if dispatches else 'no'} |\n"


def page():
    rows = {}
    for name, entry in sorted(TABLE.items()):
        if not name.startswith(("default__", "materialization_")):
            dispatches = isinstance(entry, Dispatcher)
            default = entry.default if dispatches else entry
            rows[default.module] = rows.get(default.module, "") + row(name, default.definition, dispatches)
    text = INTRO
    for module in (each.name for each in MODULES if each.name in rows):
        text += f"\n## {HEADINGS[module]}\n\n| Macro | Dispatch |\n|---|---|\n{rows[module]}"
    kinds = ", ".join(f"`{kind}`" for module in MODULES for kind in module.materializations.split())
    return (
        f"{text}\n## Materializations\n\n{kinds}.\n\nReplace one with a `{{% materialization %}}` block of its name. "
        "[The guards](../safety.md#custom-materializations) hold around\nyours too. "
        "[Engines](../engines.md) says which engine has which.\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
