"""Fabric, Synapse and SQL Server: their T-SQL runs on DuckDB, behind the `connect` of mssql-python or pyodbc."""

import datetime
import re

import sqlglot
from engines.vendors import kinds
from engines.vendors.recording import Answer, Connection, OnDuckDB
from engines.vendors.tsql_batch import Batch
from sqlglot import exp

# The catalog views that the adapters read. An object's id is its name.
SYS = r"""
create schema sys;
create macro schema_id(name) as name;
create macro object_name(id) as split_part(id, '.', 2);
create macro db_name() as 'trial';
create view sys.database_principals as select 'dbo' as name, 1 as principal_id;
create view sys.schemas as select schema_name as name, name as schema_id, 1 as principal_id
    from duckdb_schemas() where database_name = 'trial';
create view sys.objects as select table_name as name, table_schema as schema_id, schema_id || '.' || name as object_id,
    1 as principal_id, if(table_type = 'VIEW', 'V', 'U') as type, table_type as type_desc from information_schema.tables;
create macro id_of(name) as regexp_extract(regexp_replace(name, '[]["]', '', 'g'), '\w+\.\w+$');
create macro object_id(wanted) as (select any_value(object_id) from sys.objects where object_id = id_of(wanted)),
    (wanted, kind) as (select any_value(object_id) from sys.objects where object_id = id_of(wanted) and type = kind);
create view sys.tables as from sys.objects where type = 'U';
create view sys.views as from sys.objects where type = 'V';
create view sys.columns as select table_schema || '.' || table_name as object_id, column_name as name,
    ordinal_position as column_id, replace(replace(lower(data_type), 'integer', 'int'), 'timestamp', 'datetime2') as user_type_id,
    user_type_id as system_type_id, if(data_type = 'VARCHAR', 8000, 8) as max_length, 0 as precision, 0 as scale,
    is_nullable = 'YES' as is_nullable, null as collation_name, false as is_identity from information_schema.columns;
create table sys.extended_properties (class int, major_id text, minor_id int, name text, value text);
create view sys.standard_columns as
    select * replace (replace(data_type, 'TIMESTAMP', 'datetime2') as data_type) from information_schema.columns;
create view sys.types as select distinct user_type_id as name, user_type_id, system_type_id from sys.columns;
"""
NAME = r"""[\["]?(\w+)[\]"]?"""


def rename(recorder, old, new):
    schema, name = re.findall(r"\w+", old)[-2:]
    ((kind,),) = recorder.run(f"select type from sys.objects where object_id = '{schema}.{name}'").rows
    return recorder.run(f"alter {'view' if kind == 'V' else 'table'} {schema}.{name} rename to {new}")


class Odbc(Connection):
    def type_code(self, kind):
        return int if "INT" in kind else datetime.datetime if "TIMESTAMP" in kind else str


class TSql(OnDuckDB):
    dialect = "tsql"
    time_type = "datetime2(6)"
    output = {"host": "127.0.0.1", "database": "trial", "user": "tester", "password": "unused"}
    rules = (
        (r"use |set |begin tran|commit|rollback|exec .*sp_\w+applock|create [\w ]*index |drop index", ""),
        (rf"exec sp_rename '(.*?)', '{NAME}'", rename),
        (r"select object_definition", "select null as definition, 1 as has_changed"),
        (r"select is_hidden, .* from sys.dm_exec_describe", "select 0, null, null, 1, 'The query must be run.'"),
        (rf"rename object (\S+) to {NAME}", rename),
        (r"select 1 where (?:@@trancount|exists \( select \* from sys.indexes)", "select 1 where false"),
        (r"select .* (?:from|join) sys.(sql_expression_dependencies|indexes|index_columns|masked_columns|database_permissions)", "select 1 as name where false"),
    )  # fmt: skip
    edits = (
        (r" with \((nolock|tablock)\)| option \(label = '[^']*'\)| collate database_default", ""),
        (r"with ?\( ?distribution[^)]*\)", ""),
        (r"\(max\)| union all select top 0 .*", ""),
        (r"schema_name\(", "("),
        (r"sysdatetimeoffset", "sysdatetime"),
        (r"objectpropertyex\(.*?'\)", "0"),
        (r"^create or alter", "create or replace"),
        (r" as clone of", " as select * from"),
        (r"^delete (\w+) from", "delete from"),
        (
            r"^update (\w+) (set .*?) from (\S+) as \1 inner join (.*?) on (.*?) where",
            r"update \3 as \1 \2 from \4 where \5 and",
        ),
        (r"'' ?\) \+ '\|' \+", "'') || '|' ||"),
    )

    def __init__(self, port):
        super().__init__(port)
        self.run(SYS)

    def answer(self, sql, parameters=()):
        if re.search(r"\blimit \d|\bsubstr\(", sql, re.I):
            raise sqlglot.ParseError("T-SQL has no LIMIT or SUBSTR.")
        if re.search(r"create or alter function", sql, re.I):
            return Answer()
        one = super().answer
        return Batch(sql, lambda statement: one(statement, parameters)).answer or Answer()

    def adapted(self, tree):
        """Refuses what sqlglot would read, but T-SQL does not have."""
        if any(query.this.args.get("with_") for query in tree.find_all(exp.Subquery)):
            raise sqlglot.ParseError("T-SQL has no WITH inside a subquery.")
        if tree.find(exp.Boolean):
            raise sqlglot.ParseError("T-SQL has no TRUE or FALSE.")
        for conversion in list(tree.find_all(exp.Convert)):
            if isinstance(conversion.expression, exp.MD5):  # DuckDB's gives hexadecimal text already
                conversion.replace(conversion.expression)
        return tree

    def install(self):
        import mssql_python

        mssql_python.connect = lambda *_, **__: Odbc(self, lambda text: mssql_python.ProgrammingError(text, text))


class Fabric(TSql):
    output = TSql.output | {"authentication": "ActiveDirectoryPassword"}
    refuses = kinds.NO_PYTHON | kinds.NO_OVERWRITE | kinds.NO_MATERIALIZED_VIEW
    files = kinds.function("@n * 2") | kinds.once(
        "insert_by_period",
        "{{ config(timestamp_field='changed_at', start_date='2024-01-01', stop_date='2024-01-03') }}"
        "select id, changed_at from {{ ref('staged') }} where __PERIOD_FILTER__",
    )


class SqlServer(TSql):
    output = TSql.output | {"backend": "mssql-python"}
    refuses = Fabric.refuses
    files = kinds.function("@n * 2")


class Synapse(TSql):
    output = Fabric.output | {"driver": "ODBC Driver 18 for SQL Server"}
    refuses = Fabric.refuses | kinds.NO_FUNCTION | {"a_materialized_view": "fails under dbt too"}
    dbt_fails = ("empty",)  # it writes LIMIT
    edits = (*TSql.edits, (r"information_schema\.columns", "sys.standard_columns"))

    def install(self):
        import pyodbc

        pyodbc.connect = lambda *_, **__: Odbc(self, pyodbc.ProgrammingError)
