"""Databricks: its SQL runs on DuckDB, behind the `connect` of databricks-sql-connector."""

import json
from unittest import mock

import databricks.sql
from databricks.sdk.service import compute
from dbt.adapters.databricks.credentials import DatabricksCredentialManager
from engines.vendors import kinds
from engines.vendors.recording import Connection, text_answer
from engines.vendors.spark_sql import SparkSql, describe, unquoted

METRICS = "\nversion: 0.1\nsource: {{ ref('doubled') }}\nmeasures: [{name: total, expr: sum(twice)}]"


class Session(Connection):
    query_id = "1"
    connection = property(lambda self: self)

    def get_session_id_hex(self):
        return "session"


def list_tables(recorder, schema):
    rows = [
        (name, "view", None, "tester", None) if is_view else (name, "table", "delta", "tester", "managed")
        for name, is_view in recorder.tables(schema).items()
    ]
    return text_answer("table_name table_type file_format table_owner databricks_table_type", rows)


def describe_as_json(recorder, relation):
    columns = [{"name": name, "type": {"name": kind}} for name, kind in recorder.columns(unquoted(relation))]
    return text_answer("json_metadata", [(json.dumps({"columns": columns}),)])


def describe_extended(recorder, relation):
    answer = describe(recorder, relation)
    answer.rows += [("", "", ""), ("# Detailed Table Information", "", ""), ("Provider", "delta", "")]
    return answer


def show_extended(recorder, schema):
    def information(name):
        return "".join(f" |-- {c}: {kind} (nullable = true)\n" for c, kind in recorder.columns(f"{schema}.{name}"))

    rows = [(schema, name, False, information(name)) for name in recorder.tables(schema)]
    return text_answer("database tableName isTemporary information", rows)


def replace_where(recorder, relation, condition, source):
    recorder.answer(f"delete from {relation} where {condition}")
    return recorder.answer(f"insert into {relation} by name select * from {source}")


def replace_on(recorder, relation, stored, condition, query, new):
    recorder.answer(
        f"delete from {relation} as {stored} where exists (select 1 from {query} as {new} where {condition})"
    )
    return recorder.answer(f"insert into {relation} by name select * from {query}")


class Databricks(SparkSql):
    dialect = "databricks"
    output = {"host": "127.0.0.1", "http_path": "/sql/1.0/warehouses/trial", "token": "unused", "catalog": "trial"}
    settings = "models: {trial: {whole: {+grants: {select: [reader]}, +persist_docs: {relation: true, columns: true}}}}"
    files = kinds.function("n * 2") | kinds.python_model("materialized='table', cluster_id='trial'")
    files |= kinds.once("materialized_view") | kinds.once("streaming_table") | kinds.once("metric_view", METRICS)
    edits = (
        (r"^create (or \w+ )?(materialized view|streaming table) (\S+) \(.*?\)", r"create view \3"),
        (r" shallow clone", " as select * from"),
    )
    rules = (
        (r"create or replace function|grant |comment on|alter table \S+ (change|alter) column .* comment", ""),
        (r"create or replace view (\S+) with metrics ", ""),
        (r"show grants", "select 1 as Principal where false"),
        (r"show schemas", "select schema_name as databaseName from duckdb_schemas() where database_name = 'trial'"),
        (r"select table_name, if\(table_type .* table_schema = '(\w+)'", list_tables),
        (r"select .* from \S*information_schema|show tblproperties", "select 1 as key, 1 as value where false"),
        (r"describe table extended (\S+) as json", describe_as_json),
        (r"describe extended (\S+)", describe_extended),
        (r"show table extended in \S+\.`(\w+)`", show_extended),
        (r"insert into (\S+) by name replace where (.*) table (\S+)$", replace_where),
        (r"insert into table (\S+) as (\w+) replace on (\(.*?\)) (\(.*\)) as (\w+)$", replace_on),
        *SparkSql.rules,
    )

    def install(self):
        databricks.sql.connect = lambda **_: Session(self, databricks.sql.ServerOperationError)
        DatabricksCredentialManager.api_client = workspace = mock.MagicMock()
        workspace.clusters.get.return_value.state = compute.State.RUNNING
        commands = workspace.command_execution
        commands.execute.side_effect = lambda command, **_: self.run_python(command) or mock.DEFAULT
        commands.command_status.return_value = compute.CommandStatusResponse(status=compute.CommandStatus.FINISHED)
