"""What stands in for each vendor's service, behind the driver that its dbt adapter uses."""

from importlib import import_module

RECORDERS = {
    "redshift": "redshift:Redshift",
    "databricks": "databricks:Databricks",
    "athena": "aws:Athena",
    "glue": "aws:Glue",
    "fabric": "tsql:Fabric",
    "synapse": "tsql:Synapse",
    "sqlserver": "tsql:SqlServer",
    "dremio": "dremio:Dremio",
    "hive": "hive:Hive",
    "hive-mock": "hive_mock:HiveMock",
    "clickhouse": "clickhouse:ClickHouse",
}


def recorder_class(vendor):
    module, name = RECORDERS[vendor].split(":")
    return getattr(import_module(f"{__name__}.{module}"), name)
