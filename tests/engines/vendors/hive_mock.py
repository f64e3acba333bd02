"""Hive again, for what Spark's own tables cannot do: its SQL runs on DuckDB, behind the `connect` of impyla."""

import impala.dbapi
from engines.vendors import kinds
from engines.vendors.recording import Connection, text_answer
from engines.vendors.spark_sql import SparkSql, describe
from impala.error import HiveServer2Error


class Cursor(Connection):
    def execute(self, sql, parameters=None, configuration=None):
        return super().execute(sql, parameters)


def listing(recorder, kind, schema):
    names = [(name,) for name, is_view in recorder.tables(schema).items() if is_view or kind == "tables"]
    return text_answer("tab_name", names)


def describe_formatted(recorder, relation):
    answer = describe(recorder, relation)
    answer.rows += [("# Detailed Table Information", None, None), ("Owner:", "tester", None)]
    return answer


def drop(recorder, kind, relation):
    """Hive passes over a relation of another kind."""
    schema, _, name = relation.rpartition(".")
    is_view = recorder.tables(schema or "analytics").get(name)
    return recorder.run(f"drop {kind} {schema or 'analytics'}.{name}" if is_view == (kind == "view") else "")


class HiveMock(SparkSql):
    dialect = "hive"
    output = {"type": "hive", "host": "127.0.0.1", "usage_tracking": False}
    settings = """
        models: {trial: {keyed: {+incremental_strategy: merge}}}
        snapshots: {+file_format: delta, +tags: once}
    """
    # The adapter builds a snapshot only as a Delta table, and then never knows it for one.
    built_again = "by_time by_value"
    own_rows = {name: [["1", "Ada", "now"], ["2", "Bo", "now"]] for name in built_again.split()}
    refuses = kinds.NO_PYTHON | {"replaced": "Invalid incremental strategy"}
    refuses |= dict.fromkeys(built_again.split(), "in another format than 'delta'")
    files = kinds.once("materialized_view") | kinds.by_partitions("partition_by='changed_on'")
    bad_partitions = kinds.BAD_PARTITIONS
    edits = (
        (r"^create temporary table ", "create table analytics."),
        (r"^create materialized view", "create view"),
        (r" partitioned by \(.*?\)| stored as \w+| row format .*", ""),
    )
    rules = (
        (r"select version\(\)", "select '3.1.3'"),
        (r"show databases", "select schema_name from duckdb_schemas() where database_name = 'trial'"),
        (r"show (tables|views) in (\w+)", listing),
        (r"show tblproperties", "select 1 as key, 1 as value where false"),
        (r"describe formatted (\S+)", describe_formatted),
        (r"drop materialized view ", ""),
        (r"drop (table|view) if exists (\S+)", drop),
        *SparkSql.rules,
    )

    def install(self):
        impala.dbapi.connect = lambda **_: Cursor(self, HiveServer2Error)
