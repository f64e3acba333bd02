"""Serves fakesnow on the given port, with stand-ins for what Snowflake has and it lacks."""

import re
import sys

import duckdb
import fakesnow.arrow
import fakesnow.server
import pyarrow
import uvicorn
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.transforms.show import SQL_CREATE_VIEW_SHOW_OBJECTS
from snowflake.connector.errors import ProgrammingError

STAND_INS = {
    r"create or replace temporary table": "create or replace table",  # it has none with a schema in the name
    r" clone (\S+)": r" as select * from \1",  # its clone forgets OR REPLACE
    r"select get_ddl\(.*": "select 'create or replace TABLE T (ID NUMBER(38,0))'",  # and it has no policies
    r"select policy_kind from .*": "select 1 where false",
    r"alter session (un)?set query_tag.*|use warehouse .*": "select 1",
}
COMMENTS = "_fs_global._fs_information_schema._fs_tables_ext"
NAME = "(ext_table_catalog, ext_table_schema, ext_table_name)"
execute = FakeSnowflakeCursor.execute


def execute_with_stand_ins(self, command, *args, **kwargs):
    for pattern, stand_in in STAND_INS.items():
        command = re.sub(pattern, stand_in, command)
    if made := re.search(r"create or replace [a-z ]*(?:table|view) (\w+)\.(\w+)\.(\w+)", command):
        # It keeps a comment when its relation is replaced.
        self._duck_conn.execute(f"delete from {COMMENTS} where {NAME} = (upper(?), upper(?), upper(?))", made.groups())
    try:
        return execute(self, command, *args, **kwargs)
    except duckdb.Error as error:  # as a fault of the server it would be tried again
        raise ProgrammingError(str(error), errno=100000, sqlstate="22000") from error


def timestamps_with_nulls(values, convert=fakesnow.arrow.timestamp_to_sf_struct):
    """It sends a null timestamp as 1970."""
    parts = convert(values)
    is_null = pyarrow.array(values.is_null().to_pylist(), pyarrow.bool_())
    return pyarrow.StructArray.from_arrays(parts.flatten(), fields=list(parts.type), mask=is_null)


class Sessions(dict):
    def __delitem__(self, token):
        self.pop(token).rollback()  # the end of a session rolls back its transaction


def with_master_token(content, respond=fakesnow.server.JSONResponse, **options):
    """Without one, the driver never ends its session."""
    if token := (content.get("data") or {}).get("token"):
        content["data"]["masterToken"] = token
    return respond(content, **options)


# Its SHOW OBJECTS gives no comments, though it keeps them.
comment = f"(select max(comment) from {COMMENTS} where {NAME} = (table_catalog, table_schema, table_name)) as comment"
fakesnow.server.shared_fs.duck_conn.execute(
    SQL_CREATE_VIEW_SHOW_OBJECTS.replace("view if not exists", "or replace view").replace("'' as comment", comment)
)
fakesnow.server.JSONResponse = with_master_token
fakesnow.arrow.timestamp_to_sf_struct = timestamps_with_nulls
fakesnow.server.sessions = Sessions()
FakeSnowflakeCursor.execute = execute_with_stand_ins
uvicorn.run(fakesnow.server.app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
