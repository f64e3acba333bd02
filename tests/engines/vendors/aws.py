"""Athena and Glue: their SQL runs on DuckDB, behind boto3. Glue's catalog is a view of DuckDB's."""

import ast
import csv
import json
import os
import re
import uuid

import botocore.client
import botocore.session
import duckdb
from engines.vendors import kinds
from engines.vendors.recording import OnDuckDB
from engines.vendors.spark_sql import SparkSql

ENVIRONMENT = {"AWS_ACCESS_KEY_ID": "unused", "AWS_SECRET_ACCESS_KEY": "unused", "AWS_EC2_METADATA_DISABLED": "true"}
READS = re.compile(r"Get|List|Head")


class Aws(OnDuckDB):
    """Each of boto3's calls goes to the method of its name. Those that may write are recorded."""

    def install(self):
        os.environ |= ENVIRONMENT
        self.results, clients, create = [], {}, botocore.session.Session.create_client

        def shared_client(session, service, *arguments, **settings):
            """Making a client takes longer than anything else here."""
            return clients.get(service) or clients.setdefault(service, create(session, service, *arguments, **settings))

        botocore.session.Session.create_client = shared_client
        botocore.client.BaseClient._make_api_call = lambda *arguments: self._call(*arguments)

    def _call(self, client, operation, arguments):
        method = getattr(self, botocore.xform_name(operation))
        if not READS.match(operation) and operation not in (
            "StartQueryExecution",
            "RunStatement",
            "StartCalculationExecution",
        ):
            named = {key: value for key, value in arguments.items() if isinstance(value, str)}
            self.record(f"{operation} {named}")
        try:
            with self._lock:
                return method(**arguments) or {}
        except duckdb.CatalogException as error:
            missing = {"Error": {"Code": "EntityNotFoundException", "Message": str(error)}}
            raise client.exceptions.from_code("EntityNotFoundException")(missing, operation) from error

    def keep(self, result):
        self.results.append(result)
        return len(self.results) - 1

    def get_caller_identity(self):
        return {"Account": "000000000000"}

    def get_databases(self, **_):
        names = self.run("select schema_name from duckdb_schemas() where database_name = 'trial'").rows
        return {"DatabaseList": [{"Name": name} for (name,) in names]}

    def get_tables(self, DatabaseName, **_):
        return {"TableList": [self.get_table(DatabaseName, name)["Table"] for name in self.tables(DatabaseName)]}

    def get_table(self, DatabaseName, Name, **_):
        columns = [{"Name": name, "Type": kind} for name, kind in self.columns(f"{DatabaseName}.{Name}")]
        is_view = self.tables(DatabaseName)[Name]
        table = {
            "Name": Name,
            "DatabaseName": DatabaseName,
            "TableType": "VIRTUAL_VIEW" if is_view else "EXTERNAL_TABLE",
            "Parameters": {} if is_view or (DatabaseName, Name) in self.plain_tables else {"table_type": "ICEBERG"},
            "StorageDescriptor": {"Columns": columns, "Location": f"s3://trial/{DatabaseName}/{Name}"},
        }
        return {"Table": table}

    def delete_table(self, DatabaseName, Name, **_):
        self.run(f"drop {'view' if self.tables(DatabaseName).get(Name) else 'table'} {DatabaseName}.{Name}")

    plain_tables = ()


def external_table(recorder, relation, columns):
    """A seed's text, from the file that was last put on S3."""
    recorder.run(f"create table {relation.replace('`', '')} ({columns.replace('`', '')})")
    rows = list(csv.reader(recorder.uploaded.splitlines()))[1:]
    recorder.duckdb.executemany(
        f"insert into {relation.replace('`', '')} values ({', '.join('?' * len(rows[0]))})", rows
    )
    return recorder.run("")


class Athena(Aws):
    dialect = "athena"
    time_type = "timestamp(6)"
    output = {
        "region_name": "us-east-1",
        "database": "awsdatacatalog",
        "s3_staging_dir": "s3://trial/staging/",
        "spark_work_group": "trial",
    }
    files = kinds.python_model("materialized='table', table_type='hive'") | kinds.INCREMENTAL["in_batches"]
    files |= kinds.by_partitions("table_type='hive', partitioned_by=['changed_on']")
    bad_partitions = kinds.BAD_PARTITIONS
    settings = """
        models: {+table_type: iceberg, trial: {keyed: {+incremental_strategy: merge}}}
        snapshots: {+table_type: iceberg}
    """
    refuses = kinds.NO_MATERIALIZED_VIEW | dict.fromkeys(("replaced", "overwritten"), "Invalid incremental strategy")
    plain_tables = (("analytics", "people"), ("analytics", "in_python"), ("analytics", "batched"))
    rules = (
        (r"create external table (\S+) \((.*?)\) row format", external_table),
        (r"alter table \S+ set tblproperties", ""),
    )
    edits = ((r"[\"`]awsdatacatalog[\"`]\.", ""), ("`", '"'))

    def start_query_execution(self, QueryString, **_):
        try:
            result = self.send(QueryString)
        except Exception as error:
            result = error
        return {"QueryExecutionId": str(self.keep(result))}

    def get_query_execution(self, QueryExecutionId):
        result = self.results[int(QueryExecutionId)]
        state = "FAILED" if isinstance(result, Exception) else "SUCCEEDED"
        return {"QueryExecution": {"Status": {"State": state, "StateChangeReason": str(result)}}}

    def get_query_results(self, QueryExecutionId):
        answer = self.results[int(QueryExecutionId)]
        columns = [
            {"Name": name, "Type": kind.lower().removesuffix(" with time zone")} for name, kind in answer.columns
        ]
        rows = [
            {"Data": [{} if v is None else {"VarCharValue": str(v).removesuffix("+00:00")} for v in row]}
            for row in answer.rows
        ]
        return {"ResultSet": {"ResultSetMetadata": {"ColumnInfo": columns}, "Rows": [{}, *rows]}}

    def start_session(self, **_):
        return {"SessionId": str(uuid.uuid4()), "State": "IDLE"}

    def start_calculation_execution(self, CodeBlock, **_):
        self.run_python(CodeBlock)
        return {"CalculationExecutionId": "calculation"}

    def get_calculation_execution(self, **_):
        return {"Status": {"State": "COMPLETED"}, "Result": {}}

    def put_object(self, Body, **_):
        self.uploaded = Body.read().decode()

    def get_partitions(self, DatabaseName, TableName, Expression, **_):
        days = self.run(f"select distinct changed_on from {DatabaseName}.{TableName} where {Expression}").rows
        place = f"s3://trial/{DatabaseName}/{TableName}"
        return {
            "Partitions": [
                {"Values": [str(day)], "StorageDescriptor": {"Location": f"{place}/{day}"}} for (day,) in days
            ]
        }

    def batch_delete_partition(self, DatabaseName, TableName, PartitionsToDelete, **_):
        for each in PartitionsToDelete:
            self.run(f"delete from {DatabaseName}.{TableName} where changed_on = '{each['Values'][0]}'")

    def list_objects_v2(self, **_):
        return {}

    list_objects = list_objects_v2

    def get_table_versions(self, **_):
        return {"TableVersions": []}


class Glue(Aws, SparkSql):
    dialect = "spark"
    output = {
        "role_arn": "arn:aws:iam::000000000000:role/trial",
        "region": "us-east-1",
        "workers": 2,
        "worker_type": "G.1X",
        "location": "s3://trial/",
        "glue_session_reuse": True,
        "enable_spark_seed_casting": True,
    }
    settings = """
        models: {+file_format: iceberg, trial: {keyed: {+incremental_strategy: merge}, batched: {+enabled: false}}}
        snapshots: {+file_format: iceberg}
    """
    dbt_fails = ("freshness", "clone")  # a session gives times as text, and only Delta has clones
    lacks = ("batched",)
    refuses = kinds.NO_MATERIALIZED_VIEW | {"replaced": "Invalid incremental strategy"}
    refuses |= {"in_batches": "has no incremental strategy 'microbatch'"}
    files = kinds.python_model("materialized='python_model'")
    edits = ((r"glue_catalog\.", ""),)
    plain_tables = (("analytics", "people"),)

    def get_session(self, Id):
        return {"Session": {"Id": Id, "Status": "READY"}}

    def create_database(self, DatabaseInput):
        self.run(f"create schema {DatabaseInput['Name']}")

    def batch_grant_permissions(self, **_):
        pass

    def run_statement(self, Code, **_):
        try:
            answer = self._python(Code)
            described = [{"name": name, "type": kind} for name, kind in answer.columns]
            result = {"results": [{"data": row} for row in answer.records()], "description": described}
            output = {"Status": "ok", "Data": {"TextPlain": json.dumps(result, default=str)}}
        except Exception as error:
            output = {
                "Status": "error",
                "ErrorValue": f"{'TABLE_OR_VIEW_NOT_FOUND ' * isinstance(error, duckdb.CatalogException)}{error}",
            }
        return {"Id": self.keep(output)}

    def get_statement(self, Id, **_):
        return {"Statement": {"State": "AVAILABLE", "Output": self.results[Id]}}

    def _python(self, code):
        """A session takes Python. Most of it wraps SQL, and a seed is a list of rows."""
        answer = self.run("")
        if code.startswith("SqlWrapper2.execute("):
            for sql in ast.parse(code).body[0].value.args[0].value.split("dbt_next_query"):
                answer = self.send(sql)
        elif found := re.search(r"csv = (\[.*?\])\n.*selectExpr\((.*?)\)\n.*table_name = '(.*?)'", code, re.S):
            self.record(code)
            rows, casts, table = ast.literal_eval(found[1]), ast.literal_eval(found[2]), found[3]
            self.run(
                f"create or replace table {table} as select {', '.join(casts)} from (select unnest(?, recursive := true))",
                [rows],
            )
        elif "def model(" in code:
            self.run_python(code)
        elif "expire_snapshots" in code:
            self.record(code)
        elif "class SqlWrapper2" not in code and not code.startswith("spark.sql('use "):
            raise NotImplementedError(code)
        return answer
